"""Store and retrieve once for each system, answer by each method, and mark the answers."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.progress import progress_bar
from cooptune._core.seeds import derive_seed, seeded_random
from cooptune._core.storage.folder import Manifest, Stage, earlier_work, exclusive
from cooptune.memory.benchmarks.grid.config import GridConfig
from cooptune.memory.benchmarks.grid.output import write_results, write_retrieval
from cooptune.memory.benchmarks.grid.records import Answer, Benchmark, Item, Recalled
from cooptune.memory.calibration.gate import load_gate
from cooptune.memory.calibration.methods import MOST_MEMORIES, Question, answer
from cooptune.memory.config import SYSTEMS
from cooptune.memory.systems.interface import System, as_text
from cooptune.memory.systems.registry import open_system, require_ready
from cooptune.memory.systems.verbatim import Everything, MemoryBank, NaiveRag
from cooptune.models.asking import Asker
from cooptune.models.budget import Meter
from cooptune.models.config import ModelConfig
from cooptune.models.hosts import host_of, started
from cooptune.models.interface import Model, Request, note_refused
from cooptune.models.ledger import open_ledger, spending
from cooptune.models.scheduler import ReplyCache, Scheduler, Task, saved_usage

CALLS = "calls.jsonl"
JUDGE = "judge"


def run_grid(
    stage: Stage, benchmark: Benchmark, items: Sequence[Item], config: GridConfig, output: Path
) -> Path:
    """Answer and mark what `output` does not hold yet, and return the path of the table."""
    _check(items, config)
    host = host_of(config.model)
    manifest = Manifest(
        stage=stage,
        config=config.model_dump(mode="json"),
        inputs={"back end": host.back_end},
        model_revision=host.revision,
    )
    with exclusive(output):
        if earlier := earlier_work(output, manifest, config, (CALLS,)):
            note_refused(manifest.summary, earlier.summary.get("refused_settings", ()))
        manifest.write(output)
        open_ledger(output, lambda: saved_usage([output / CALLS]))
        run = _Run(benchmark, config, output)
        answers = run.answered(items)
        run.mark(answers)
        manifest.summary["warnings"] = note_refused(manifest.summary, run.refused_settings)
        prices = {"": config.model.price, JUDGE: config.judge.price if config.judge else None}
        manifest.summary |= spending(output, lambda payer: prices[payer])
        path = write_results(output, manifest, benchmark, answers)
        manifest.complete = True
        manifest.write(output)
    return path


def _check(items: Sequence[Item], config: GridConfig) -> None:
    for each in filter(None, (config.model, config.judge)):
        host_of(each).check([])
    for system in config.systems:
        require_ready(system, config.system)
    if "memgate" in config.methods:
        load_gate(config.gate or "")
    for item in items if "all" in config.systems else ():
        if sum(map(len, item.exchanges)) > MOST_MEMORIES:
            raise CooptuneError(
                f"The row {item.id} has over {MOST_MEMORIES} memories, which is more than a method "
                "takes. Retrieve some of them, such as with --systems naive-rag."
            )


@dataclass
class _Run:
    benchmark: Benchmark
    config: GridConfig
    output: Path
    refused_settings: set[str] = field(default_factory=set)

    def answered(self, items: Sequence[Item]) -> list[Answer]:
        config = self.config
        with self._started(config.model, "model") as model:
            recalled = [
                Recalled(item, name, self._asker(model, item, name, config.system, item.exchanges))
                for item in items
                for name in config.systems
            ]
            self._run_all("Retrieving", "rows", list(map(self._recall, recalled)))
            write_retrieval(self.output, recalled)
            answers = [
                self._to_answer(model, each, method, number)
                for each in recalled
                for method in config.methods
                for number in range(each.item.answers)
            ]
            self._run_all("Answering", "answers", list(map(self._answer, answers)))
        return answers

    def mark(self, answers: Sequence[Answer]) -> None:
        if not (judge := self.config.judge):
            self._run_all("Marking", "answers", [self._mark(each.ask, each) for each in answers])
            return
        # A loaded model's name does not tell its weights.
        weights = [host_of(judge).revision] if judge.is_loaded else []
        identity = [judge.name, *judge.reply_settings, *weights]
        with self._started(judge, JUDGE) as model:
            # The same answer to the same row is judged once, whichever cells gave it.
            alike: defaultdict[tuple[str, str], list[Answer]] = defaultdict(list)
            for each in answers:
                alike[each.item.id, each.text].append(each)
            tasks = []
            for first, *others in alike.values():
                item = first.item
                first.judging = self._asker(model, item, *identity, item.gold, first.text)
                first.judging.like = replace(first.judging.like, payer=JUDGE)
                tasks.append(self._mark(first.judging, first, *others))
            self._run_all("Judging", "answers", tasks)

    def _asker(self, model: Model, item: Item, *asked: object, number: int = 0) -> Asker:
        """Keyed by what is asked, so that a changed row or judge is never answered from cache."""
        seed = derive_seed(self.config.seed, item.id, *[number] * bool(number))
        key = hashlib.sha256(repr((seed, *asked)).encode()).hexdigest()[:24]
        return Asker(model, Request(key, [], seed, self.config.max_new_tokens))

    def _system(self, item: Item, name: str) -> System:
        config = self.config
        if name in SYSTEMS:
            return open_system(name, config.system)
        naming: Callable[[Any], str] = as_text if item.is_dialogue else itemgetter("content")
        if name == "memory-bank":
            return MemoryBank(naming, config.encoder, seeded_random(config.seed, item.id))
        return (NaiveRag if name == "naive-rag" else Everything)(naming, config.encoder)

    def _recall(self, recalled: Recalled) -> Task[None]:
        system = self._system(recalled.item, recalled.system)
        for at, exchange in enumerate(recalled.item.exchanges):
            yield from system.write(recalled.ask, exchange, at)
        yield from system.rest(recalled.ask)
        recalled.memories = system.recall(recalled.item.query, self.config.k)

    def _to_answer(self, model: Model, recalled: Recalled, method: str, number: int) -> Answer:
        asked: list[object] = [method, Question(recalled.item.query, recalled.memories)]
        # The memories alone tell naive RAG's calls apart, and stored caches know them so.
        asked += [recalled.system] * (recalled.system != "naive-rag")
        asked += [load_gate(self.config.gate or "").digest] if method == "memgate" else []
        ask = self._asker(model, recalled.item, *asked, number=number)
        ask.temperatures = dict.fromkeys(("answer", "reasoning"), self.benchmark.temperature)
        return Answer(recalled, method, number, ask)

    def _answer(self, each: Answer) -> Task[None]:
        question = Question(each.item.query, each.recalled.memories)
        found = yield from answer(each.method, each.ask, question, self.config, {})
        each.text, each.support = found.answer or "", found.support

    def _mark(self, ask: Asker, *alike: Answer) -> Task[None]:
        mark = yield from self.benchmark.mark(ask, alike[0].item, alike[0].text)
        for each in alike:
            each.mark = mark

    @contextmanager
    def _started(self, config: ModelConfig, section: str) -> Iterator[Model]:
        with started(config, section) as model:
            yield model
        self.refused_settings |= model.refused_settings()

    def _run_all(self, title: str, unit: str, tasks: Sequence[Task[None]]) -> None:
        meter = Meter(self.config.budget, self.output)
        scheduler = Scheduler(ReplyCache(self.output / CALLS), meter)
        with progress_bar(title, len(tasks), unit) as bar:

            def counted(task: Task[None]) -> Task[None]:
                yield from task
                bar.update()

            for task in tasks:
                scheduler.start(counted(task))
            scheduler.run()
