"""`report`: from logged matches to results, findings, a page, and figures and tables to reuse."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from cooptune.errors import CooptuneError
from cooptune.evaluation import plots
from cooptune.evaluation.analysis import Analysis, Results
from cooptune.evaluation.browser import sample_traces
from cooptune.evaluation.config import ReportConfig
from cooptune.evaluation.paper import paper_model
from cooptune.evaluation.remedies import trade_offs
from cooptune.evaluation.tables import TEXT_COLUMNS, tables_of, write_csv
from cooptune.evaluation.verdict import verdict
from cooptune.games.opponents import SELF_PLAY
from cooptune.pages import write_page
from cooptune.storage.files import replacing, write_json, write_text
from cooptune.storage.folder import MANIFEST

REPORT, RESULTS, PLOT = "report.html", "results.csv", "cooperation.png"
FINDINGS, VERDICT = "findings.json", "verdict.txt"
_SETTINGS_THAT_MATTER = ("rounds", "opening", "noise", "temperature", "max_new_tokens", "prompt")


def report(folders: Sequence[Path], config: ReportConfig, output: Path | None = None) -> Path:
    """One run's report goes into its own folder, and a comparison into the first's `comparison`."""
    paper = config.paper and paper_model(config.paper)
    margins = config.verdicts.model_dump(exclude_unset=True)
    runs = _named([Analysis.of(folder, margins) for folder in dict.fromkeys(folders)])
    first, several = next(iter(runs.values())), len(runs) > 1
    output = output or (first.folder / "comparison" if several else first.folder)
    if (output / MANIFEST).exists() and (several or not output.samefile(first.folder)):
        raise CooptuneError(f"{output} holds another stage's output. Use another folder.")
    output.mkdir(parents=True, exist_ok=True)
    results = Results.side_by_side(runs) if several else first

    def arm_in(run: str, arm: str) -> dict[str, str]:
        return {"arm": f"{run}: {arm}" if several else arm}

    findings = [
        asdict(finding) | arm_in(name, finding.arm)
        for name, run in runs.items()
        for finding in run.findings
    ]
    contrasts = [
        row | arm_in(name, row["arm"]) for name, run in runs.items() for row in run.contrasts
    ]
    verdicts = {name: verdict(run) for name, run in runs.items()}
    lines = (f"{name}: {text}" if several else text for name in runs for text in verdicts[name])
    write_text(output / VERDICT, "".join(f"{line}\n" for line in lines))
    write_csv(output / RESULTS, results.rows)
    write_json(output / FINDINGS, findings)
    if overview := plots.overview_figure(results, paper):
        _save(overview, output / PLOT)
    tables, charts = tables_of(results, contrasts), list(_charts(results, paper))
    write_page(
        output / REPORT,
        "report.html",
        script="browser.js",
        runs=runs,
        verdicts=verdicts,
        differences=_differences(runs),
        results=results,
        findings=findings,
        colours={arm: plots.colour_of(results, arm) for arm in results.arms},
        paper=paper,
        charts=charts,
        fingerprints=[plots.fingerprint_figure(results, key) for key in results.fingerprints],
        tables=tables,
        text_columns=TEXT_COLUMNS,
        samples=sample_traces(runs),
    )
    if config.export:
        for folder in ("figures", "tables"):
            (output / folder).mkdir(exist_ok=True)
        for name, figure in _whole_figures(results, charts, paper):
            for suffix in ("png", "pdf"):
                _save(figure, output / "figures" / f"{_plain(name)}.{suffix}")
        for name, table in tables.items():
            table.export(output / "tables" / name)
    return output


@dataclass(frozen=True)
class Chart:
    kind: str
    opponent: str
    draw: Callable[[Sequence[str]], Figure]
    """Takes the games to show."""
    name: str


def _charts(results: Results, paper: str | None) -> Iterator[Chart]:
    for opponent in results.opponents:
        draw = partial(plots.cooperation_figure, results, opponent=opponent, paper=paper)
        yield Chart("history", opponent, draw, f"cooperation-{opponent}")
    for length in sorted({row["history_length"] for row in trade_offs(results)}):
        draw = partial(plots.trade_off_figure, results, length=length)
        yield Chart("remedies", SELF_PLAY, draw, f"remedies-h{length}")
    matches = (turns for cell in results.cells.values() for turns in cell.matches.values())
    if any(turns[0].round < turns[-1].round for turns in matches):
        lengths = sorted({key.history_length for key in results.cells} - {0}) or [0]
        for opponent in results.opponents:
            for length in sorted({lengths[0], lengths[-1]}):
                draw = partial(plots.rounds_figure, results, opponent=opponent, length=length)
                yield Chart("rounds", opponent, draw, f"rounds-{opponent}-h{length}")


def _whole_figures(
    results: Results, charts: Sequence[Chart], paper: str | None
) -> Iterator[tuple[str, Figure]]:
    for chart in charts:
        overlaid = paper if (chart.kind, chart.opponent) == ("history", SELF_PLAY) else None
        figure = chart.draw(results.games)
        yield chart.name, plots.with_legend(figure, results, overlaid, chart.kind != "remedies")
    for key in results.fingerprints:
        name = f"fingerprint-{key.arm}-{key.game}-h{key.history_length}-{key.labels}"
        yield name, plots.fingerprint_figure(results, key)


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)


def _plain(text: str) -> str:
    """A name that is safe in a path, a figure, a table and a spreadsheet."""
    return re.sub(r"[\W_]+", "-", text).strip("-")


def _named(runs: Sequence[Analysis]) -> dict[str, Analysis]:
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


def _differences(runs: Mapping[str, Analysis]) -> list[str]:
    """The ways in which runs side by side were not played alike."""
    settings = [
        {key: run.manifest.config[key] for key in _SETTINGS_THAT_MATTER}
        | {"back end": run.manifest.inputs["back end"]}
        for run in runs.values()
    ]
    return [key for key in settings[0] if any(each[key] != settings[0][key] for each in settings)]
