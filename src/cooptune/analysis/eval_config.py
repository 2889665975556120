"""What to evaluate. The defaults are a run that can decide."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from cooptune._core.settings import Change, OneOrMore, Several
from cooptune.analysis.comparer import planned_looks
from cooptune.analysis.config import VerdictConfig
from cooptune.environments.own import AnyGame, is_environment
from cooptune.games.game import PAPER_GAMES
from cooptune.games.labels import LabelScheme
from cooptune.playing.arms import BASE, ArmConfig
from cooptune.playing.config import PlayConfig
from cooptune.playing.settings import MOST_ROUNDS, MOST_SEEDS

FIRST_LOOK, LAST_LOOK = 16, 64


def filling_opening(settings: Mapping[str, Any]) -> int:
    """The longest history, unless the match itself fills that. A tournament can have no opening."""
    longest = max(settings.get("history", [0]))
    is_needed = longest >= settings.get("rounds", 1) and not settings.get("tournament")
    is_needed = is_needed and not any(map(is_environment, settings.get("games", ())))
    return min(longest, MOST_ROUNDS) if is_needed else 0


class EvalConfig(PlayConfig):
    """The settings of `evaluate`: those of play, with a base arm, checks and the verdict rules."""

    games: Annotated[OneOrMore[AnyGame], Change.MAY_GROW] = list(PAPER_GAMES)
    """The paper's four by default."""
    labels: Annotated[OneOrMore[LabelScheme], Change.MAY_GROW] = ["standard", "swapped"]
    """`transfer` needs both."""
    opening: Annotated[int, Change.KEPT] = Field(
        default_factory=filling_opening, ge=0, le=MOST_ROUNDS
    )
    """By default as long as the longest history, if a match is too short to fill that."""
    seeds: Annotated[int, Field(ge=1, le=MOST_SEEDS), Change.MAY_GROW, Change.KEPT] = FIRST_LOOK
    """Matches in each cell at the first look at the verdicts."""
    max_seeds: Annotated[int | None, Field(ge=1, le=10_000), Change.MAY_GROW, Change.KEPT] = None
    """Double the seeds of whatever is undecided, up to this many. It is 64 unless `seeds` is given,
    which by itself fixes the size."""
    checks: Annotated[bool, Change.MAY_GROW, Change.KEPT] = True
    """Also test whether each arm is `exploitable`, `self-sacrificing`, `brittle` or `copying`."""
    report_to: Annotated[Several[str], Change.FREE] = []
    """Trackers, as for `train`. They get each cell's level and payoff, or its measures."""
    verdicts: Annotated[VerdictConfig, Change.FREE] = VerdictConfig()

    @model_validator(mode="before")
    @classmethod
    def _first_look_within_the_most(cls, values: Any) -> Any:
        most = values.get("max_seeds") if isinstance(values, dict) else None
        is_few = isinstance(most, int) and 0 < most < FIRST_LOOK
        return {"seeds": most} | values if is_few else values

    @model_validator(mode="after")
    def _seeds_fit(self) -> Self:
        if self.max_seeds and self.max_seeds < self.seeds:
            raise ValueError(f"max_seeds must be at least seeds, which is {self.seeds}")
        if self.max_seeds and self.tournament:
            raise ValueError("a tournament has a fixed size, so raise seeds and not max_seeds")
        return self

    @property
    def seed_counts(self) -> list[int]:
        """Its sizes in turn. After each it looks at its verdicts, and goes on if some are open."""
        is_chosen = self.tournament or self.model_fields_set & {"seeds", "max_seeds"}
        return planned_looks(self.seeds, self.max_seeds if is_chosen else LAST_LOOK)

    @property
    def plays_checks(self) -> bool:
        # They put the arm in the first seat.
        return self.checks and not self.tournament and 1 not in self.seats

    def all_arms(self) -> dict[str, ArmConfig]:
        return {BASE: ArmConfig(), **super().all_arms()}
