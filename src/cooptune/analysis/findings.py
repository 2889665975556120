"""All the questions that a run can answer, and the answers that it gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cooptune.analysis.cells import Condition
from cooptune.analysis.comparisons import Comparison, comparisons
from cooptune.analysis.question import Question
from cooptune.analysis.results import Results
from cooptune.analysis.traits import (
    Curse,
    Exploitability,
    LabelGap,
    curses,
    exploitabilities,
    label_gaps,
)
from cooptune.analysis.variations import brittlenesses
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
    def exploitabilities(self) -> list[Exploitability]:
        return exploitabilities(self.results)

    @cached_property
    def findings(self) -> list[Verdict]:
        """By game, and within it the base last."""
        questions = [*self.against_base, *self.label_gaps, *self.curses, *self.exploitabilities]
        questions += brittlenesses(self.results)
        biased = {gap.condition for gap in self.label_gaps if gap.kinds}
        undecided = [
            Verdict("inconclusive", each)
            for each in self.against_base
            if each.is_unmeasured or not (each.kinds or each.condition in biased)
        ]
        found = undecided + [Verdict(kind, each) for each in questions for kind in each.kinds]
        games, arms = self.results.games, sorted(self.results.arms, key=lambda arm: arm == BASE)
        return sorted(
            found,
            key=lambda each: (games.index(each.condition.game), arms.index(each.condition.arm)),
        )

    @cached_property
    def open_questions(self) -> list[Question]:
        """Those worth more seeds. A run with several arms is about them, and not about its base."""
        if not self.comparisons:
            return [each for each in (*self.curses, *self.exploitabilities) if each.is_open]
        of_arms = (each for each in self.exploitabilities if each.condition.arm != BASE)
        return [each for each in (*self.comparisons, *of_arms) if each.is_open]
