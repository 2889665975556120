"""The files of a run of the grid: every answer, the tables, and a page."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from statistics import fmean
from typing import Any

from cooptune._core.intervals import Interval
from cooptune._core.pages import write_page
from cooptune._core.storage.files import write_jsonl
from cooptune._core.storage.folder import Manifest
from cooptune._core.storage.tables import write_csv
from cooptune.memory.benchmarks.grid.records import Answer, Benchmark, Recalled
from cooptune.models.asking import Asker

REPORT = "report.html"
Cells = dict[tuple[str, str, str], dict[str, list[Answer]]]
"""Answers by task, system and method, and then by their row's id."""


def cells_of(answers: Sequence[Answer]) -> Cells:
    """The answers, sorted into the cells of the grid."""
    cells: Cells = defaultdict(dict)
    for each in answers:
        cell = cells[each.item.task, each.recalled.system, each.method]
        cell.setdefault(each.item.id, []).append(each)
    return dict(cells)


def change_columns(change: Interval | None) -> dict[str, float | None]:
    """A cell's difference from `none`, where there is one."""
    values = astuple(change) if change else (None, None, None)
    return dict(zip(("change", "change_low", "change_high"), values, strict=True))


def costs(rows: dict[str, list[Answer]]) -> dict[str, Any]:
    """How a cell's answers went, and what one took. A store is written once for all of a row's."""
    answers = [each for own in rows.values() for each in own]
    return {
        "unmarked_share": fmean(each.mark is None for each in answers),
        "failed_share": fmean(bool(each.failed) for each in answers),
        "calls": fmean(each.ask.calls for each in answers),
        "tokens": fmean(_tokens(each.ask) for each in answers),
        "system": answers[0].recalled.system,
        "store_calls": fmean(each.recalled.ask.calls for each in answers),
        "store_tokens": fmean(_tokens(each.recalled.ask) for each in answers),
        "memories": fmean(len(each.recalled.memories) for each in answers),
        "cut_off_share": fmean(each.ask.was_cut_off for each in answers),
    }


def _tokens(ask: Asker) -> int:
    return ask.prompt_tokens + ask.completion_tokens


def _calls(ask: Asker) -> dict[str, Any]:
    return {"refused": ask.refused, "attempts": ask.attempts, "tokens": _tokens(ask)}


def write_retrieval(output: Path, recalled: Sequence[Recalled]) -> None:
    """Write what each system retrieved for each row."""
    records = (
        {"id": each.item.id, "system": each.system, "memories": each.memories}
        | {"failed": each.ask.failed, **_calls(each.ask)}
        for each in recalled
    )
    write_jsonl(output / "retrieval.jsonl", records)


def write_results(
    output: Path, manifest: Manifest, benchmark: Benchmark, answers: Sequence[Answer]
) -> Path:
    """Write the answers, the tables and the page. Returns the path of the main table."""
    records = (
        {"id": each.item.id, "task": each.item.task, "system": each.recalled.system}
        | {"method": each.method, "number": each.number + 1, "answer": each.text}
        | {"support": each.support, "failed": each.failed, **_calls(each.ask)}
        | {benchmark.mark_name: each.mark}
        for each in answers
    )
    write_jsonl(output / "answers.jsonl", records)
    stores = {id(each.recalled): each.recalled.ask for each in answers}
    judges = [each.judging for each in answers if each.judging]
    askers = [*stores.values(), *(each.ask for each in answers), *judges]
    stages, refusals = list(_stages(askers)), list(_refusals(askers))
    rows, path = list(benchmark.table(answers)), output / f"{manifest.stage}.csv"
    write_csv(path, rows)
    write_csv(output / "stages.csv", stages)
    write_csv(output / "refusals.csv", refusals, ("stage", "reason", "attempts"))
    write_page(
        output / REPORT,
        "grid.html",
        manifest=manifest,
        rows=[{"measure": "accuracy", "rate": row.get("accuracy")} | row for row in rows],
        stages=stages,
        refusals=refusals,
    )
    return path


def _stages(askers: Sequence[Asker]) -> Iterator[dict[str, Any]]:
    """How often each stage was run, and how often it gave a valid output."""
    runs, failed, at_once = Counter[str](), Counter[str](), Counter[str]()
    for ask in askers:
        runs.update(ask.runs)
        failed.update(ask.failed)
        at_once.update(ask.at_once)
    for stage, times in runs.items():
        valid = times - failed[stage]
        yield {"stage": stage, "runs": times, "valid": valid, "at_once": at_once[stage]}


def _refusals(askers: Sequence[Asker]) -> Iterator[dict[str, Any]]:
    refused = Counter(each for ask in askers for each in ask.refused)
    for (stage, why), attempts in refused.most_common():
        # The lead keeps a key that a model made up from being a formula in a spreadsheet.
        yield {"stage": stage, "reason": f"refused: {why}", "attempts": attempts}
