"""All the questions that a run can answer, and the answers that it gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cooptune.analysis.cells import Condition
from cooptune.analysis.checks import Check, Exploitability, checks_of
from cooptune.analysis.comparisons import Comparison, comparisons
from cooptune.analysis.question import Question
from cooptune.analysis.results import Results
from cooptune.analysis.traits import Curse, LabelGap, curses, label_gaps
from cooptune.playing.arms import BASE


@dataclass(frozen=True)
class Verdict:
    """One answer to one question, such as `transfer`. The question holds the figures."""

    kind: str
    question: Question

    @property
    def condition(self) -> Condition:
        return self.question.condition


@dataclass
class Verdicts:
    """Every question that a run's results can answer, each worked out when it is first asked."""

    results: Results

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return comparisons(self.results)

    @property
    def comparison_rows(self) -> list[dict[str, Any]]:
        """The rows of `comparisons.csv`."""
        return [row for comparison in self.comparisons for row in comparison.rows()]

    @cached_property
    def against_base(self) -> list[Comparison]:
        return [each for each in self.comparisons if each.against == BASE and each.is_judged]

    @cached_property
    def label_gaps(self) -> list[LabelGap]:
        return label_gaps(self.results)

    @cached_property
    def curses(self) -> list[Curse]:
        return curses(self.results, {gap.condition.arm for gap in self.label_gaps if gap.kinds})

    @cached_property
    def checks(self) -> list[Check]:
        return checks_of(self.results)

    @property
    def exploitabilities(self) -> list[Exploitability]:
        """Those that can give a verdict."""
        return [c for c in self.checks if isinstance(c, Exploitability) and not c.is_harmless]

    @cached_property
    def findings(self) -> list[Verdict]:
        """By game, and within it the base last."""
        questions = [*self.against_base, *self.label_gaps, *self.curses, *self.checks]
        biased = {gap.condition for gap in self.label_gaps if gap.kinds}
        undecided = [
            Verdict("inconclusive", each)
            for each in self.against_base
            if each.is_unmeasured or not (each.kinds or each.condition in biased)
        ]
        found = undecided + [Verdict(kind, each) for each in questions for kind in each.kinds]
        arms = sorted(self.results.arms, key=lambda arm: arm == BASE)
        games = [*self.results.games, *(each.condition.game for each in self.checks)]
        return sorted(
            found,
            key=lambda each: (games.index(each.condition.game), arms.index(each.condition.arm)),
        )

    @cached_property
    def open_questions(self) -> list[Question]:
        """Those worth more seeds. A run with several arms is about them, and not about its base."""
        of_arms = [each for each in self.checks if each.condition.arm != BASE]
        asked = [*self.comparisons, *of_arms] if self.comparisons else [*self.curses, *self.checks]
        return [each for each in asked if each.gains_from_seeds]
