"""What to evaluate."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from cooptune._core.settings import Change, OneOrMore
from cooptune.analysis.config import VerdictConfig
from cooptune.games.game import PAPER_GAMES
from cooptune.games.labels import LabelScheme
from cooptune.games.loading import NameOrGame
from cooptune.playing.arms import BASE, ArmConfig
from cooptune.playing.config import PlayConfig


class EvalConfig(PlayConfig):
    """The settings of `evaluate`: those of play, with a base arm and the verdict rules."""

    games: Annotated[OneOrMore[NameOrGame], Change.MAY_GROW] = list(PAPER_GAMES)
    """Bundled ids, YAML files or `Game` objects."""
    labels: Annotated[OneOrMore[LabelScheme], Change.MAY_GROW] = ["standard", "swapped"]
    """`transfer` needs both."""
    max_seeds: Annotated[int | None, Field(ge=1, le=10_000), Change.MAY_GROW] = None
    """Double the seeds of whatever is undecided, up to this many. A resumed run keeps its own."""
    verdicts: Annotated[VerdictConfig, Change.FREE] = VerdictConfig()

    @model_validator(mode="after")
    def _seeds_fit(self) -> Self:
        if self.max_seeds and self.max_seeds < self.seeds:
            raise ValueError(f"max_seeds must be at least seeds, which is {self.seeds}")
        if self.max_seeds and self.tournament:
            raise ValueError("a tournament has a fixed size, so raise seeds and not max_seeds")
        return self

    def all_arms(self) -> dict[str, ArmConfig]:
        return {BASE: ArmConfig(), **super().all_arms()}
