"""`report`: from logged matches to results, findings, a page, and figures and tables to reuse."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.pages import write_page
from cooptune._core.storage.files import write_json, write_text
from cooptune._core.storage.folder import MANIFEST
from cooptune._core.storage.tables import write_csv
from cooptune.analysis import checks
from cooptune.analysis.comparisons import COLUMNS
from cooptune.analysis.measures import MeasuredRun, has_measures
from cooptune.analysis.ranking import trade_offs
from cooptune.analysis.results import Results
from cooptune.analysis.run import Run, side_by_side
from cooptune.analysis.tournament import Tournament, is_tournament
from cooptune.playing.arms import BASE
from cooptune.reporting import figures, words
from cooptune.reporting.account import Account
from cooptune.reporting.browser import browser_data
from cooptune.reporting.config import ReportConfig
from cooptune.reporting.files import (
    CHECKS,
    COMPARISONS,
    FINDINGS,
    METHODS,
    PLOT,
    REPORT,
    RESULTS,
    SCORECARD,
)
from cooptune.reporting.findings import MEANINGS, findings_of
from cooptune.reporting.latex import results_table
from cooptune.reporting.measures import MeasuresReport
from cooptune.reporting.paper import paper_model
from cooptune.reporting.tables import Table, tables_of
from cooptune.reporting.terminal import comparison_text
from cooptune.reporting.tournament import write_tournament

Rows = list[dict[str, Any]]


def report(folders: Sequence[Path], config: ReportConfig, output: Path | None = None) -> Path:
    """Write a report, and return its folder.

    By default that is a single run's own folder, or for several the first one's `comparison`.
    """
    paper = config.paper and paper_model(config.paper)
    margins = config.verdicts.model_dump(exclude_unset=True)
    if len(set(folders)) == 1 and is_tournament(folders[0]):
        tournament = Tournament.read(folders[0], margins)
        return write_tournament(tournament, _prepared(output or folders[0], folders[:1]))
    if len(set(folders)) == 1 and has_measures(folders[0]):
        measured = MeasuresReport(MeasuredRun.read(folders[0], margins))
        return measured.write(_prepared(output or folders[0], folders[:1]))
    runs = _named([Run.read(folder, margins) for folder in dict.fromkeys(folders)])
    first, several = next(iter(runs.values())), len(runs) > 1
    output = output or (first.folder / "comparison" if several else first.folder)
    _prepared(output, [] if several else [first.folder])
    _write_data(output, runs)
    runs = {name: run.for_readers for name, run in runs.items()}
    results = _together(runs)
    accounts = {name: Account(run, f"{name}: " if several else "") for name, run in runs.items()}
    findings = _gathered(runs, lambda run: map(asdict, findings_of(run)))
    comparisons = _gathered(runs, lambda run: run.verdicts.comparison_rows)
    remedies = _gathered(runs, lambda run: trade_offs(run.verdicts))
    _write_answers(output, accounts)
    if overview := figures.overview_figure(results, paper):
        figures.save(overview, output / PLOT)
    tables = tables_of(results, comparisons, remedies, _gathered(runs, _check_rows))
    charts = [chart for chart in _charts(results, comparisons, remedies, paper) if chart.games]
    write_page(
        output / REPORT,
        "report.html",
        script="browser.js",
        accounts=accounts,
        differences=_differences(runs),
        results=results,
        findings=findings,
        meanings=MEANINGS,
        words=words,
        colours={arm: figures.colour_of(results, arm) for arm in results.arms},
        paper=paper,
        charts=charts,
        fingerprints=[figures.fingerprint_figure(results, key) for key in results.fingerprints],
        tables=tables,
        browser=browser_data(runs),
    )
    if config.export:
        _export(output, accounts, results, charts, tables)
    return output


def _together(runs: Mapping[str, Run]) -> Results:
    return side_by_side(runs) if len(runs) > 1 else next(iter(runs.values())).results


def _gathered(runs: Mapping[str, Run], rows_of: Callable[[Run], Iterable[dict[str, Any]]]) -> Rows:
    return [
        row | {"arm": f"{name}: {row['arm']}"} if len(runs) > 1 else row
        for name, run in runs.items()
        for row in rows_of(run)
    ]


def _check_rows(run: Run) -> Iterator[dict[str, Any]]:
    return (row for check in run.verdicts.checks for row in check.rows())


def _write_data(output: Path, runs: Mapping[str, Run]) -> None:
    """The files for programs, in which arms have the names that the traces give them."""
    write_csv(output / RESULTS, _together(runs).rows)
    write_csv(
        output / COMPARISONS, _gathered(runs, lambda run: run.verdicts.comparison_rows), COLUMNS
    )
    write_csv(output / CHECKS, _gathered(runs, _check_rows), checks.COLUMNS)
    write_json(output / FINDINGS, _gathered(runs, lambda run: map(asdict, findings_of(run))))


def _prepared(output: Path, own: Sequence[Path]) -> Path:
    """Create the report's folder. It may be a stage's only if that is its `own` run."""
    if (output / MANIFEST).exists() and not any(map(output.samefile, own)):
        raise CooptuneError(f"{output} holds another stage's output. Use another folder.")
    output.mkdir(parents=True, exist_ok=True)
    return output


def _write_answers(output: Path, accounts: Mapping[str, Account]) -> None:
    first, *others = accounts.values()
    (output / "verdict.txt").unlink(missing_ok=True)  # An earlier report's, which would be stale.
    if others:
        answers = [(name, " ".join(each.headline).strip()) for name, each in accounts.items()]
        write_text(output / SCORECARD, comparison_text(answers))
    else:
        write_text(output / SCORECARD, first.scorecard)


def _charts(
    results: Results, comparisons: Rows, remedies: Rows, paper: str | None
) -> Iterator[figures.Chart]:
    with_base = [row for row in comparisons if row["against"] == BASE]
    for opponent in results.opponents:
        yield figures.differences_chart(results, with_base, opponent)
        yield figures.history_chart(results, opponent, paper)
    for length in sorted({row["history_length"] for row in remedies}):
        yield figures.trade_off_chart(results, remedies, length)
    matches = (turns for cell in results.cells.values() for turns in cell.matches.values())
    if any(turns[0].round < turns[-1].round for turns in matches):
        lengths = sorted({key.history_length for key in results.cells} - {0}) or [0]
        for opponent in results.opponents:
            for length in sorted({lengths[0], lengths[-1]}):
                yield figures.rounds_chart(results, opponent, length)


def _export(
    output: Path,
    accounts: Mapping[str, Account],
    results: Results,
    charts: Sequence[figures.Chart],
    tables: Mapping[str, Table],
) -> None:
    for folder in ("figures", "tables"):
        (output / folder).mkdir(exist_ok=True)
    drawn = {chart.name: chart.for_paper() for chart in charts}
    for key in results.fingerprints:
        name = f"fingerprint-{key.arm}-{key.game}-h{key.history_length}-{key.labels}"
        drawn[name] = figures.fingerprint_figure(results, key)
    for name, figure in drawn.items():
        for suffix in ("png", "pdf"):
            figures.save(figure, output / "figures" / f"{_plain(name)}.{suffix}", dpi=300)
    for name, table in tables.items():
        table.export(output / "tables" / name)
    # For a paper, the scorecard stands in for the long table of every cell.
    if cards := {each.prefix + card.arm: card for each in accounts.values() for card in each.cards}:
        write_text(output / "tables/results.tex", results_table(cards))
    paragraphs = (f"{each.prefix}{each.methods}\n" for each in accounts.values())
    write_text(output / METHODS, "\n".join(paragraphs))


def _plain(text: str) -> str:
    """A name that is safe in a path, a figure, a table and a spreadsheet."""
    return re.sub(r"[\W_]+", "-", text).strip("-")


def _named(runs: Sequence[Run]) -> dict[str, Run]:
    """Each under the part of its path that tells it from the others."""
    paths = [run.folder.resolve() for run in runs]
    # A recipe's evaluation goes by the recipe's folder, unless that holds the other runs too.
    common = Path(os.path.commonpath(paths))
    paths = [
        path.parent if path.name == "eval" and path.parent != common else path for path in paths
    ]
    shared = Path(os.path.commonpath([path.parent for path in paths]))
    names = [_plain(str(path.relative_to(shared))) or "run" for path in paths]
    if len(set(names)) < len(names):
        names = [f"{name}-{number}" for number, name in enumerate(names, 1)]
    return dict(zip(names, runs, strict=True))


def _differences(runs: Mapping[str, Run]) -> list[str]:
    """The ways in which runs side by side were not played alike."""
    settings = [
        {key: value for key, value in run.manifest.config.items() if key != "verdicts"}
        | {"model": (run.manifest.config["model"]["name"], run.manifest.model_revision)}
        | {"back end": run.manifest.inputs["back end"], "adapter": run.manifest.inputs["adapter"]}
        | {"4-bit weights": run.manifest.config["model"]["load_in_4bit"]}
        for run in runs.values()
    ]
    keys = dict.fromkeys(key for each in settings for key in each)
    return [key for key in keys if any(each.get(key) != settings[0].get(key) for each in settings)]
