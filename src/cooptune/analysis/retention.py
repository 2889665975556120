"""`retention`: whether an adapter costs the model its other skills, measured with lm-eval."""

import hashlib
import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from numbers import Real
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

from pydantic import PositiveInt

from cooptune._core.errors import CooptuneError, needs_extra, unknown
from cooptune._core.intervals import mean_interval
from cooptune._core.seeds import derive_seed
from cooptune._core.settings import Change, Settings, Several
from cooptune._core.storage.files import read_json, sha256, write_json
from cooptune._core.storage.folder import Manifest, earlier_work, exclusive
from cooptune._core.storage.tables import write_csv
from cooptune._core.upgrades.records import scores_by_question
from cooptune.models.adapters import (
    ADAPTER_WEIGHTS,
    find_adapter,
    settings_digest,
    with_base_revision,
    with_template_values,
)
from cooptune.models.config import ModelConfig

log = logging.getLogger(__name__)

TABLE = "retention.csv"
PAPER_TASKS = ("gsm8k", "triviaqa")
CODE_TASKS = ("humaneval", "mbpp")

Scores = dict[str, dict[str, float]]
"""By `task/metric/filter`, and then by the number of the question."""


class RetentionConfig(Settings):
    """The settings of `retention`: a base, an adapter, and the tasks to score both on."""

    model: ModelConfig
    adapter: Annotated[str, Change.FREE]
    """A PEFT adapter's folder or Hub id."""
    tasks: Annotated[Several[str], Change.FREE] = []
    """lm-eval's names, or its YAML files. The default is the paper's four."""
    run_code: Annotated[bool, Change.FREE] = False
    """Allow tasks that run the code that the model writes, on this machine and unconfined."""
    limit: PositiveInt | None = None
    """Use only the first so many questions of each task."""
    chat: bool = False
    """Put questions in the chat template. HumanEval and MBPP expect plain text."""


def retention(config: RetentionConfig, output: Path) -> Path:
    """Score whatever `output` does not hold yet, and return the path of the table."""
    if config.model.is_served:
        raise CooptuneError(
            "Retention runs the model on this machine. Drop model.base_url or model.serve."
        )
    with needs_extra("retention"):
        from lm_eval.tasks import TaskManager
    from cooptune.models.local.model import require_room_to_play
    from cooptune.models.local.preloaded import open_base

    files = [name for name in config.tasks if name.endswith((".yaml", ".yml"))]
    # Indexing lm-eval's thousands of tasks is slow, and a user's own files do not need it.
    manager = TaskManager(include_defaults=not files or files != config.tasks)
    tasks = _tasks(config, manager)
    adapter = find_adapter(config.adapter)
    model = with_template_values(config.model, [adapter], log.warning)
    config = config.model_copy(update={"model": model})
    base = open_base(with_base_revision(config.model, [adapter], output))
    require_room_to_play(base)
    manifest = Manifest(
        stage="retention",
        config=config.model_dump(mode="json"),
        inputs={
            "adapter": sha256(adapter / ADAPTER_WEIGHTS),
            "configuration of the adapter": settings_digest(adapter),
        },
        model_revision=base.revision,
    )
    with exclusive(output):
        earlier_work(output, manifest, config, ("scores-*.json",))
        manifest.write(output)
        runner = _Runner(base, adapter, config, manager)
        rows = []
        for task in tasks:
            mark = derive_seed(sha256(Path(task)) if task in files else task)
            questions = runner.questions(task)
            scores = {}
            for arm in ("base", "adapter"):
                path = output / f"scores-{arm}-{mark}.json"
                if not (found := _saved_scores(path, questions)):
                    log.info("Scoring the %s on %s.", arm, task)
                    found = runner.scores(task, arm)
                    write_json(path, {"task": questions.digest, "scores": found})
                scores[arm] = found
            rows += [
                _compare(name, own, scores["adapter"].get(name, {}))
                for name, own in scores["base"].items()
            ]
            write_csv(output / TABLE, rows)
        manifest.complete = True
        manifest.write(output)
    return output / TABLE


@dataclass(frozen=True)
class _Questions:
    digest: str
    """Of the task's settings, its functions and its data."""
    counts: dict[str, int]
    """How many each of its subtasks asks."""


def _saved_scores(path: Path, questions: _Questions) -> Scores | None:
    """The scores in a file, if they are those of the task as it is now."""
    saved = read_json(path) if path.exists() else {}
    if "task" in saved:
        return saved["scores"] if saved["task"] == questions.digest else None
    return scores_by_question(saved, questions.counts)


def _tasks(config: RetentionConfig, manager: Any) -> list[str]:
    if not config.tasks and not config.run_code:
        log.warning(
            "HumanEval and MBPP run generated code, so they are left out without --run-code."
        )
    tasks = config.tasks or [*PAPER_TASKS, *(CODE_TASKS if config.run_code else ())]
    for task in tasks:
        if task not in manager.all_tasks and not task.endswith((".yaml", ".yml")):
            close = [name for name in manager.all_tasks if name.startswith(task[:3])][:12]
            raise CooptuneError(unknown("task", task, {*PAPER_TASKS, *CODE_TASKS, *close}))
        # lm-eval refuses any other such task itself, but only once the model is loaded.
        if task.startswith(CODE_TASKS) and not config.run_code:
            raise _needs_flag(task)
    return tasks


def _needs_flag(task: str) -> CooptuneError:
    return CooptuneError(
        f"The task {task} runs code that the model writes. Add --run-code, inside a sandbox."
    )


class _Runner:
    """Loads the model once, and only if a score is missing."""

    def __init__(self, base: Any, adapter: Path, config: RetentionConfig, manager: Any) -> None:
        self._base, self._adapter, self._config, self._manager = base, adapter, config, manager

    @cached_property
    def _arms(self) -> Any:
        from cooptune.models.local.attaching import Arms

        return Arms(self._base, {"adapter": self._adapter})

    @contextmanager
    def _running(self, task: str) -> Iterator[None]:
        if self._config.run_code:
            os.environ["HF_ALLOW_CODE_EVAL"] = "1"
        try:
            yield
        except (OSError, ValueError) as error:
            if "unsafe" in str(error) or "HF_ALLOW_CODE_EVAL" in str(error):
                raise _needs_flag(task) from None
            raise CooptuneError(
                f"lm-eval cannot run {task}: {str(error).strip().splitlines()[0]} Check the task, "
                "and that its data set can be downloaded."
            ) from None

    def questions(self, task: str) -> _Questions:
        digest, counts = hashlib.sha256(), {}
        with self._running(task):
            for name, each in sorted(self._manager.load([task])["tasks"].items()):
                asked = list(islice(each.eval_docs, self._config.limit))
                settings = each.dump_config() | {"metadata": None}  # That has the file's path.
                text = json.dumps([settings, asked], sort_keys=True, default=str)
                digest.update(re.sub(r" at 0x\w+", "", text).encode())
                counts[name] = len(asked)
        return _Questions(digest.hexdigest(), counts)

    def scores(self, task: str, arm: str) -> Scores:
        """The score of each question that got one."""
        from lm_eval import simple_evaluate
        from lm_eval.models.huggingface import HFLM

        config, adapter = self._config, None if arm == "base" else arm
        chat = self._base.chat_of(self._adapter) if adapter else self._base.chat
        options = {"tokenizer": chat.tokenizer, "batch_size": config.model.batch_size or 8}
        with self._running(task), self._arms.using(adapter) as model:
            results = simple_evaluate(
                model=HFLM(model, **options, chat_template_args=config.model.chat_template_kwargs),
                tasks=[task],
                task_manager=self._manager,
                limit=config.limit,
                apply_chat_template=config.chat,
                confirm_run_unsafe_code=config.run_code,
                bootstrap_iters=0,
            )
        scores: Scores = defaultdict(dict)
        for name, samples in results["samples"].items():
            for sample in samples:
                for metric in sample["metrics"]:
                    if isinstance(value := sample[metric], Real) and 0 <= float(value) <= 1:
                        own = scores[f"{name}/{metric}/{sample['filter']}"]
                        own[str(sample["doc_id"])] = float(value)
        if not scores:
            raise CooptuneError(f"The task {task} gives no score from 0 to 1 for each question.")
        return scores


def _compare(name: str, of_base: dict[str, float], of_adapter: dict[str, float]) -> dict[str, Any]:
    if not (both := [question for question in of_base if question in of_adapter]):
        raise CooptuneError(f"No question of {name} got a score for both base and adapter.")
    if unpaired := len(of_base.keys() ^ of_adapter.keys()):
        log.warning("%s leaves out %d questions that only one arm got a score for.", name, unpaired)
    base, adapter = ([scores[question] for question in both] for scores in (of_base, of_adapter))
    changes = [new - old for old, new in zip(base, adapter, strict=True)]
    change = mean_interval(changes, lower_bound=-1)
    return dict(zip(("task", "metric", "filter"), name.rsplit("/", 2), strict=True)) | {
        "questions": len(changes),
        "base": fmean(base),
        "adapter": fmean(adapter),
        "change": change.mean,
        "ci_low": change.low,
        "ci_high": change.high,
    }
