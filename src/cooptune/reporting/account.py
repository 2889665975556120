"""Everything that a report says of one run in words, apart from its findings."""

from dataclasses import dataclass
from functools import cached_property

from cooptune.analysis.ranking import Standing
from cooptune.analysis.run import Run
from cooptune.reporting import summary
from cooptune.reporting.advice import Step, next_steps
from cooptune.reporting.cautions import warnings
from cooptune.reporting.methods import methods
from cooptune.reporting.scorecard import Scorecard, scorecards
from cooptune.reporting.terminal import scorecard_text


@dataclass
class Account:
    """What a report says of one run."""

    run: Run
    prefix: str
    """Goes before its arms' names, where several runs stand side by side."""

    @cached_property
    def cards(self) -> list[Scorecard]:
        return scorecards(self.run)

    @property
    def headline(self) -> tuple[str, str]:
        return summary.headline(self.run, self.cards)

    @property
    def check_lines(self) -> list[str]:
        return summary.Traits(self.run, self.cards[0].arm).check_lines if self.cards else []

    @cached_property
    def paragraphs(self) -> list[str]:
        return summary.paragraphs(self.run, self.cards)

    @cached_property
    def steps(self) -> list[Step]:
        return next_steps(self.run, self.cards)

    @property
    def warnings(self) -> list[str]:
        return warnings(self.run)

    @property
    def ranking(self) -> list[Standing]:
        return self.run.ranking

    @property
    def methods(self) -> str:
        return methods(self.run)

    @property
    def scorecard(self) -> str:
        return scorecard_text(self.run, self.cards, self.steps)
