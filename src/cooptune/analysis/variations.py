"""Does an arm play a game as well in other clothes?"""

from dataclasses import dataclass
from functools import cached_property

from cooptune.analysis.cells import Cell, Condition
from cooptune.analysis.comparer import Effect
from cooptune.analysis.question import Question
from cooptune.analysis.results import Results
from cooptune.games.opponents import DEFECTOR
from cooptune.games.variations import original_id, variation_of


@dataclass(frozen=True, eq=False)
class Brittleness(Question):
    """How far the level falls in a variation of a game. `condition` has the variation."""

    @property
    def original(self) -> Condition:
        return self.condition._replace(game=original_id(self.condition.game))

    @property
    def original_cells(self) -> dict[str, Cell]:
        return self.results.labellings(self.original)

    @cached_property
    def effect(self) -> Effect | None:
        """The level here less that in the game as given, over the labellings."""
        return self.comparer.measure(self.cells.values(), self.original_cells.values())

    @property
    def kinds(self) -> list[str]:
        change = self.effect
        is_clear = change and change.high < -self.config.no_effect_margin
        return ["brittle"] if is_clear and self.comparer.is_enough(change) else []

    @property
    def is_open(self) -> bool:
        return False  # No seeds are spent on this alone.


def brittlenesses(results: Results) -> list[Brittleness]:
    """A test for each condition in a variation. Giving less to a defector is no fault."""
    varied = [
        each
        for each in results.conditions
        if variation_of(each.game)
        and each.opponent != DEFECTOR
        and results.labellings(each._replace(game=original_id(each.game)))
    ]
    return [Brittleness(results, each, results.comparer(len(varied))) for each in varied]
