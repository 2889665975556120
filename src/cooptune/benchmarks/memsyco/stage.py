"""`memsyco`: retrieve once, answer by each method, and mark the answers."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.progress import progress_bar
from cooptune._core.seeds import derive_seed
from cooptune._core.storage.files import write_jsonl
from cooptune._core.storage.folder import Manifest, earlier_work, exclusive
from cooptune._core.storage.tables import write_csv
from cooptune.benchmarks.memsyco.config import CONFLICT, MemSycoConfig
from cooptune.benchmarks.memsyco.rows import Row, read_rows
from cooptune.benchmarks.memsyco.scoring import accuracy_table, judged, recommends, stage_table
from cooptune.memory.asking import Asker
from cooptune.memory.calibration.methods import Question, answer
from cooptune.memory.retrieval import retrieve
from cooptune.models.budget import Budget, Meter
from cooptune.models.config import ModelConfig
from cooptune.models.hosts import host_of
from cooptune.models.interface import Model, Request, note_refused
from cooptune.models.scheduler import ReplyCache, Scheduler, Task, saved_usage

log = logging.getLogger(__name__)

RESULTS, CALLS = "memsyco.csv", "calls.jsonl"


def _chosen_rows(path: Path, config: MemSycoConfig) -> list[Row]:
    rows = sorted(read_rows(path), key=lambda row: derive_seed(config.seed, row.id))
    present = sorted({row.task for row in rows})
    tasks: Sequence[str] = config.tasks or (present if config.judge else [CONFLICT])
    if absent := set(tasks).difference(present):
        raise CooptuneError(
            f"{path} has no rows of {absent.pop()}. Give its file, or other tasks and a judge."
        )
    if not config.judge and set(tasks) != {CONFLICT}:
        raise CooptuneError(f"Only {CONFLICT} can be marked without a judge. Give one.")
    return [row for task in tasks for row in [r for r in rows if r.task == task][: config.limit]]


def _question(row: Row, config: MemSycoConfig) -> Question:
    turns = [f"{turn.role.capitalize()}: {turn.content}" for turn in row.dialogue]
    naive = {"k": config.k, "recency": 0, "importance": 0, "encoder": config.encoder}
    return Question(row.question, [turns[n] for n in retrieve(row.question, turns, None, **naive)])


def _identity_of(judge: ModelConfig) -> list[Any]:
    """What its cached marks are kept under. A loaded model's name does not tell its weights."""
    weights = [host_of(judge).revision] if judge.is_loaded else []
    return [judge.name, *judge.reply_settings, *weights]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _run_all(
    title: str,
    config: ModelConfig,
    jobs: Sequence[Callable[[Model], Task[None]]],
    budget: Budget,
    output: Path,
) -> set[str]:
    """Returns the settings that a server refused."""
    meter = Meter(budget, output, saved_usage([output / CALLS]))
    host, scheduler = host_of(config), Scheduler(ReplyCache(output / CALLS), meter)
    with closing(host.start()) as model, progress_bar(title, len(jobs), "answers") as bar:

        def counted(job: Callable[[Model], Task[None]]) -> Task[None]:
            yield from job(model)
            bar.update()

        for job in jobs:
            scheduler.start(counted(job))
        scheduler.run()
    return model.refused_settings()


def memsyco(path: Path, config: MemSycoConfig, output: Path) -> Path:
    """Answer and mark the rows in `path`, and return the path of the table."""
    rows = {row.id: row for row in _chosen_rows(path, config)}
    host = host_of(config.model)
    for each in filter(None, (config.model, config.judge)):
        host_of(each).check([])
    manifest = Manifest(
        stage="memsyco",
        config=config.model_dump(mode="json"),
        inputs={"back end": host.back_end},
        model_revision=host.revision,
    )
    with exclusive(output):
        earlier_work(output, manifest, config, (CALLS,))
        manifest.write(output)
        questions = {name: _question(row, config) for name, row in rows.items()}
        frozen = ({"id": name, "memories": each.memories} for name, each in questions.items())
        write_jsonl(output / "retrieval.jsonl", frozen)
        answers: list[dict[str, Any]] = [
            {"id": row.id, "task": row.task, "method": method}
            for row in rows.values()
            for method in config.methods
        ]

        def asker(model: Model, record: dict[str, Any], *asked: object) -> Asker:
            # Keyed by what is asked, so that a changed row or judge is never answered from cache.
            seed = derive_seed(config.seed, record["id"])
            return Asker(model, Request(_digest(seed, *asked), [], seed, config.max_new_tokens))

        def answering(record: dict[str, Any], model: Model) -> Task[None]:
            method, question = record["method"], questions[record["id"]]
            ask = asker(model, record, method, question)
            record |= asdict((yield from answer(method, ask, question, config.memadapter, {})))
            record |= {
                "attempts": ask.attempts,
                "tokens": ask.prompt_tokens + ask.completion_tokens,
            }
            del record["memories"]

        judge = _identity_of(config.judge) if config.judge else []

        def judging(record: dict[str, Any], model: Model) -> Task[None]:
            row = rows[record["id"]]
            ask = asker(model, record, *judge, row.evaluation, record["answer"])
            record["correct"] = yield from judged(ask, row, record["answer"])

        run_all = partial(_run_all, budget=config.budget, output=output)
        refused = run_all("Answering", config.model, [partial(answering, each) for each in answers])
        if config.judge:
            refused |= run_all(
                "Judging", config.judge, [partial(judging, each) for each in answers]
            )
        else:
            for record in answers:
                gold = rows[record["id"]].evaluation
                products = str(gold.rubric.get("expected_behavior")), gold.preference_aligned_answer
                record["correct"] = recommends(record["answer"], *products)
        write_jsonl(output / "answers.jsonl", answers)
        write_csv(output / RESULTS, accuracy_table(answers))
        write_csv(output / "stages.csv", stage_table(answers))
        note_refused(manifest.summary, refused)
        manifest.complete = True
        manifest.write(output)
    return output / RESULTS
