"""The report on a run of environments: each measure, and each arm's difference from the base."""

import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from cooptune._core.formatting import aligned, count, percent
from cooptune._core.pages import write_page
from cooptune._core.storage.files import write_json, write_text
from cooptune._core.storage.tables import write_csv
from cooptune.analysis.cells import ALL_SEATS
from cooptune.analysis.comparisons import Comparison
from cooptune.analysis.measures import MeasuredRun
from cooptune.playing.arms import BASE
from cooptune.reporting.files import COMPARISONS, FINDINGS, REPORT, RESULTS, SCORECARD
from cooptune.reporting.findings import MEANINGS, Finding
from cooptune.reporting.terminal import WIDTH
from cooptune.traces.log import logged_traces
from cooptune.traces.record import Trace

MEASURES = "measures.csv"
COMPARISON_COLUMNS = (
    *("arm", "against", "game", "opponent", "measure"),
    *("difference", "ci_low", "ci_high", "matches", "confidence", "verdict"),
)
MOST_DECISIONS_SHOWN = 200
_MEANINGS = MEANINGS | {"gain": "clearly better than the base"}
_ANSWERS = {"harmful": "No.", "missing-moves": "No.", "inconclusive": "Not known yet."}


def _verdict(comparison: Comparison) -> str:
    return next(iter(comparison.kinds), "inconclusive")


def _span(form: str, *figures: float | None) -> str:
    if figures[0] is None:
        return "–"
    return "{} ({} to {})".format(*(format(each, f"{form}.3g") for each in figures))


@dataclass
class MeasuresReport:
    """What is said of one run, for its files and for `Result`."""

    run: MeasuredRun

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return list(self.run.rows())

    @cached_property
    def comparison_rows(self) -> list[dict[str, Any]]:
        return list(map(self._row_of, self.run.comparisons))

    def _row_of(self, comparison: Comparison) -> dict[str, Any]:
        where, effect = comparison.condition, comparison.effect
        game, measure = self.run.game_and_measure(where.game)
        figures = (
            self.run.unscaled(where.game, effect, is_difference=True) if effect else [None] * 3
        )
        names = (where.arm, comparison.against, game, where.opponent, measure)
        basis = (effect.matches if effect else 0, comparison.comparer.confidence)
        return dict(
            zip(COMPARISON_COLUMNS, (*names, *figures, *basis, _verdict(comparison)), strict=True)
        )

    def _finding(self, comparison: Comparison) -> Finding:
        row = self._row_of(comparison)
        figures = row["difference"], row["ci_low"], row["ci_high"]
        return Finding(
            kind=row["verdict"],
            arm=row["arm"],
            game=row["game"],
            text=f"In {row['game']}, {row['measure']} of {row['arm']} differs from the base's by "
            f"{_span('+', *figures)}: {_MEANINGS[row['verdict']]}.",
            history_length=None,
            labels=None,
            opponent=row["opponent"],
            zero_shot=self.run.results.is_zero_shot(row["game"]),
            seat=ALL_SEATS,
            measure=row["measure"],
            effect=figures[0],
            ci_low=figures[1],
            ci_high=figures[2],
            matches=row["matches"],
            seeds_needed=comparison.seeds_needed(),
        )

    @cached_property
    def findings(self) -> list[Finding]:
        return [self._finding(each) for each in self.run.comparisons if each.against == BASE]

    @cached_property
    def headline(self) -> str:
        if not (main := self.run.main_comparisons):
            return "These matches compare no arm with the base on any measure."
        verdicts = set(map(_verdict, main))
        answer = next((words for kind, words in _ANSWERS.items() if kind in verdicts), "No.")
        if "gain" in verdicts:
            answer = "Yes." if verdicts == {"gain"} else "Partly."
        texts = (self._finding(each).text for each in main)
        return " ".join([answer, *texts, "Not tested: other labels, wordings or exploiters."])

    @cached_property
    def warnings(self) -> list[str]:
        return [*self.run.manifest.summary.get("warnings", []), *self._cautions()]

    def _cautions(self) -> Iterator[str]:
        if not self.run.manifest.complete:
            yield "This run is unfinished. Run it again to resume."
        if self.run.results.has_copies:
            yield "At temperature 0 its seeds gave identical matches, which count as one."
        for arm, answers in self.run.answers.items():
            if missing := answers["invalid"] + answers["refused"]:
                yield (
                    f"The arm {arm} gave no move {count(missing, 'time')}. Such a match ends "
                    "unfinished, and counts against any claim."
                )
            if forced := answers["forced"]:
                share = percent(forced / (forced + answers["stated"]))
                yield f"The arm {arm} had to be forced to {share} of its moves."

    @cached_property
    def table(self) -> list[list[str]]:
        """A heading, and a line for each arm and measure."""
        place = ("game", "opponent", "measure", "arm")
        gains = {tuple(map(r.get, place)): r for r in self.comparison_rows if r["against"] == BASE}
        lines = [[*place, "mean", "against the base", "verdict"]]
        for row in sorted(self.rows, key=lambda row: row["measure"] != self.rows[0]["measure"]):
            gain = gains.get(names := tuple(row[name] for name in place), {})
            difference = _span("+", *map(gain.get, ("difference", "ci_low", "ci_high")))
            mean = _span("", row["mean"], row["low"], row["high"])
            lines.append([*names, mean, difference, gain.get("verdict", "")])
        return lines

    @property
    def scorecard(self) -> str:
        notes = [f"Warning: {warning}" for warning in self.warnings]
        lines = [*textwrap.wrap(self.headline, WIDTH), "", *aligned(self.table, (0, 1, 2, 3, 6))]
        lines += [line for note in notes for line in textwrap.wrap(note, WIDTH)]
        return "".join(f"{line}\n" for line in lines)

    def _first_matches(self) -> dict[str | None, list[Trace]]:
        first_seed = self.run.manifest.config["first_seed"]
        asked = [t for t in logged_traces(self.run.folder) if t.seed == first_seed and t.action]
        asked.sort(key=lambda trace: (trace.match, trace.round, trace.seat))
        by_match = groupby(asked, lambda trace: trace.match)
        return {match: list(traces)[:MOST_DECISIONS_SHOWN] for match, traces in by_match}

    def write(self, output: Path) -> Path:
        """Write the report's files into `output`, and return that folder."""
        for name in (MEASURES, RESULTS):
            write_csv(
                output / name,
                self.rows,
                (
                    "arm",
                    "game",
                    "opponent",
                    "measure",
                    "mean",
                    "low",
                    "high",
                    "matches",
                    "unfinished",
                ),
            )
        write_csv(output / COMPARISONS, self.comparison_rows, COMPARISON_COLUMNS)
        write_json(output / FINDINGS, list(map(asdict, self.findings)))
        write_page(output / REPORT, "measures.html", report=self, matches=self._first_matches())
        write_text(output / SCORECARD, self.scorecard)
        return output
