"""What every question about a run has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from cooptune.analysis.cells import Cell, CellKey, Condition
from cooptune.analysis.comparer import Comparer, Effect, planned_looks
from cooptune.analysis.config import VerdictConfig
from cooptune.analysis.results import Results

MISSING_MOVES = "missing-moves"
MOST_SEEDS_FORESEEN = 256
"""What needs more lies so near a margin that nobody should pay to settle it."""
_SIZES = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, MOST_SEEDS_FORESEEN)


@dataclass(frozen=True, eq=False)
class Question(ABC):
    """Something that a run may show about one condition, with the rule that answers it."""

    results: Results
    condition: Condition
    comparer: Comparer

    @property
    def config(self) -> VerdictConfig:
        return self.results.config

    @property
    def cells(self) -> dict[str, Cell]:
        """The condition's own, by labelling."""
        return self.results.labellings(self.condition)

    @property
    def history_seen(self) -> int:
        return self.results.history_seen(self.condition)

    @property
    @abstractmethod
    def kinds(self) -> list[str]:
        """The verdicts that hold."""

    @property
    @abstractmethod
    def effect(self) -> Effect | None:
        """The figure that those rest on."""

    @property
    @abstractmethod
    def is_open(self) -> bool:
        """Whether more seeds could still give an answer."""

    @property
    def rests_on(self) -> list[CellKey]:
        """The cells that need those seeds."""
        return [self.condition.under(labels) for labels in self.cells]

    @property
    def gains_from_seeds(self) -> bool:
        """Whether it is open, and new matches would be more than copies of the old."""
        return self.is_open and not any(
            self.results.cells[key].copies for key in self.rests_on if key in self.results.cells
        )

    def seeds_needed(self) -> int | None:
        """About how many seeds in all would settle an open question. None if no fair number would.

        The present figures are only estimates, so the number is half as large again as they imply.
        """
        played = self.effect.matches if self.effect and self.gains_from_seeds else 0
        earlier = self.results.looks or [played]
        for seeds in (size for size in _SIZES if played and size > played):
            looks = len({*earlier, *planned_looks(earlier[0], seeds)})
            comparer = replace(self.comparer, looks=looks, as_if_matches=2 * seeds // 3)
            if not replace(self, comparer=comparer).is_open:
                return seeds
        return None


def is_at_ceiling(level: Effect | None, config: VerdictConfig) -> bool:
    """Whether it cooperates nearly always, in enough matches to rule out frequent collapses."""
    if not level:
        return False
    return level.at_worst >= config.immune_at - 1e-9 and level.low >= config.immune_floor
