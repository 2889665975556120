"""The report on a run of environments: each measure, and each arm's difference from the base."""

import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cooptune._core.formatting import aligned, count, percent
from cooptune._core.pages import write_page
from cooptune._core.storage.files import write_json, write_text
from cooptune._core.storage.tables import write_csv
from cooptune.analysis.cells import ALL_SEATS
from cooptune.analysis.comparisons import Comparison
from cooptune.analysis.measures import TAKE, MeasuredRun, Take
from cooptune.playing.arms import BASE
from cooptune.reporting.browser import environment_browser_data
from cooptune.reporting.files import COMPARISONS, FINDINGS, REPORT, RESULTS, SCORECARD
from cooptune.reporting.findings import MEANINGS, Finding
from cooptune.reporting.measures_answer import answer, span, verdict_of
from cooptune.reporting.states import state_figures
from cooptune.reporting.terminal import WIDTH

MEASURES = "measures.csv"
COMPARISON_COLUMNS = (
    *("arm", "against", "game", "opponent", "history_length", "measure"),
    *("difference", "ci_low", "ci_high", "matches", "confidence", "verdict"),
)
_COLUMNS = (
    *("arm", "game", "opponent", "history_length", "measure"),
    *("mean", "low", "high", "matches", "unfinished"),
)
_MEANINGS = MEANINGS | {"gain": "clearly better than the base"}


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
        names = (where.arm, comparison.against, game, where.opponent, where.history_length, measure)
        basis = (effect.matches if effect else 0, comparison.comparer.confidence)
        return dict(
            zip(COMPARISON_COLUMNS, (*names, *figures, *basis, verdict_of(comparison)), strict=True)
        )

    def _finding(self, comparison: Comparison) -> Finding:
        row = self._row_of(comparison)
        figures = row["difference"], row["ci_low"], row["ci_high"]
        return Finding(
            kind=row["verdict"],
            arm=row["arm"],
            game=row["game"],
            text=f"In {row['game']}, {row['measure']} of {row['arm']} differs from the base's by "
            f"{span('+', *figures)}: {_MEANINGS[row['verdict']]}.",
            history_length=row["history_length"],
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
        found = [self._finding(each) for each in self.run.comparisons if each.against == BASE]
        return found + [self._exploitable(each) for each in self.run.takes if each.is_exploitable]

    def _exploitable(self, take: Take) -> Finding:
        key, figures = take.key, (take.mean, take.low, take.high)
        return Finding(
            kind="exploitable",
            arm=key.arm,
            game=key.game,
            text=f"In {key.game}, the exploiter's take against {key.arm} is {span('', *figures)}.",
            history_length=key.history_length,
            labels=None,
            opponent=key.opponent,
            zero_shot=self.run.results.is_zero_shot(key.game),
            seat=ALL_SEATS,
            measure=TAKE,
            effect=take.mean,
            ci_low=take.low,
            ci_high=take.high,
            matches=take.matches,
            seeds_needed=None,
        )

    @cached_property
    def headline(self) -> str:
        return answer(self.run)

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
        further = ("opponent", "history_length")
        varying = [name for name in further if len({row[name] for row in self.rows}) > 1]
        place = ("game", *varying, "measure", "arm")
        gains = {tuple(map(r.get, place)): r for r in self.comparison_rows if r["against"] == BASE}
        lines = [[*place, "mean", "against the base", "verdict"]]
        for row in sorted(self.rows, key=self._order):
            gain = gains.get(names := tuple(row[name] for name in place), {})
            difference = span("+", *map(gain.get, ("difference", "ci_low", "ci_high")))
            mean = span("", row["mean"], row["low"], row["high"])
            lines.append([*map(str, names), mean, difference, gain.get("verdict", "")])
        return lines

    def _order(self, row: dict[str, Any]) -> tuple[int, int]:
        declared = self.run.manifest.summary["measures"]
        return list(declared).index(row["game"]), list(declared[row["game"]]).index(row["measure"])

    @property
    def scorecard(self) -> str:
        notes = [f"Warning: {warning}" for warning in self.warnings]
        heading, *body = self.table
        at, declared = heading.index("measure"), self.run.manifest.summary["measures"]
        if self.run.comparisons:  # The files have the other measures.
            body = [line for line in body if line[at] == next(iter(declared[line[0]]))]
        table = aligned([heading, *body], (*range(at + 2), at + 4))
        lines = [*textwrap.wrap(self.headline, WIDTH), "", *table]
        lines += [line for note in notes for line in textwrap.wrap(note, WIDTH)]
        return "".join(f"{line}\n" for line in lines)

    def write(self, output: Path) -> Path:
        """Write the report's files into `output`, and return that folder."""
        for name in (MEASURES, RESULTS):
            write_csv(output / name, self.rows, _COLUMNS)
        write_csv(output / COMPARISONS, self.comparison_rows, COMPARISON_COLUMNS)
        write_json(output / FINDINGS, list(map(asdict, self.findings)))
        write_page(
            output / REPORT,
            "measures.html",
            script="browser.js",
            report=self,
            figures=list(state_figures(self.run)),
            browser=environment_browser_data(self.run.folder),
        )
        write_text(output / SCORECARD, self.scorecard)
        return output
