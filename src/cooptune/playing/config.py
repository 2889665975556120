"""What to play."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Self, cast

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from cooptune._core.formatting import count
from cooptune._core.own_code import NameOrFunction
from cooptune._core.settings import (
    Change,
    OneOrMore,
    Settings,
    Share,
    memory_section,
    merge,
    model_section,
)
from cooptune.games.game import TRAINING_GAME, Name, NameOrGame, load_game
from cooptune.games.labels import LabelScheme
from cooptune.games.opponents import SELF_PLAY, is_own_strategy, require_known
from cooptune.memory.config import POLICY_NAMES, MemoryConfig
from cooptune.models.budget import Budget
from cooptune.models.config import ModelConfig
from cooptune.playing.arms import ADAPTER, BASE, ArmConfig
from cooptune.prompts.config import PromptConfig

MOST_SEEDS = MOST_ROUNDS = 100_000
MOST_MATCHES, MOST_ROUNDS_IN_ALL = 1_000_000, 100_000_000


class SeatConfig(Settings):
    """Another model for one seat, in every arm: an entry of `seats`."""

    model: ModelConfig
    adapter: Annotated[str | None, Change.FREE] = None


class PlayConfig(Settings):
    """The settings of `play`: who plays which games, against whom, and for how long."""

    model: ModelConfig
    adapter: Annotated[str | None, Change.FREE] = None
    """A PEFT adapter's folder or Hub id, or a server's name for it. Of a list, the later ones
    become the arms `adapter-2`, `adapter-3` and so on."""
    seats: dict[PositiveInt, SeatConfig] = {}
    """Another `model` and `adapter` for a seat, in every arm: `seats.2.model=NAME`. What it does
    not set comes from the main model."""
    arms: dict[Name, ArmConfig | None] = {}
    """Further ways to play, by name: `arms.short.memory.length=2`. `null` drops a study's arm."""
    prompt: PromptConfig = PromptConfig()
    memory: MemoryConfig = MemoryConfig()
    seat_memory: dict[PositiveInt, MemoryConfig] = {}
    """The memory of single seats: `seat_memory.1.length=2`."""
    games: Annotated[OneOrMore[NameOrGame], Change.MAY_GROW] = [TRAINING_GAME]
    """Bundled ids, YAML files or `Game` objects."""
    history: Annotated[OneOrMore[NonNegativeInt], Change.MAY_GROW] = [2, 20]
    """History lengths: how many past rounds a player sees."""
    labels: Annotated[OneOrMore[LabelScheme], Change.MAY_GROW] = ["standard"]
    """`standard`, `swapped` or both."""
    rounds: int = Field(default=10, ge=1, le=MOST_ROUNDS)
    """Scored rounds in a match."""
    seeds: Annotated[int, Field(ge=1, le=MOST_SEEDS), Change.MAY_GROW] = 5
    """Matches in each cell."""
    first_seed: NonNegativeInt = 0
    """Seeds count up from here."""
    opponent: Annotated[OneOrMore[NameOrFunction], Change.MAY_GROW] = [SELF_PLAY]
    """`self`, or scripted strategies for every seat but the first: bundled names,
    `FILE.py:FUNCTION`, or functions."""
    noise: Share = 0.0
    """The chance that another move is carried out than the one chosen, in any seat."""
    opening: int = Field(default=0, ge=0, le=MOST_ROUNDS)
    """Scripted, unscored rounds before the first scored one."""
    opening_cooperation: Share = 0.5
    """The chance that a model's seat cooperates in an opening round."""
    temperature: float = Field(default=0.7, ge=0)
    """0 is greedy. No top-k or other cut applies."""
    top_p: float = Field(default=1.0, gt=0, le=1)
    """1 samples from the whole distribution."""
    max_new_tokens: PositiveInt = 2000
    """The longest reply."""
    budget: Annotated[Budget, Change.FREE] = Budget()

    @field_validator("opponent")
    @classmethod
    def _known_opponents(cls, opponents: list[str]) -> list[str]:
        require_known(opponents)
        return opponents

    @model_validator(mode="before")
    @classmethod
    def _seats_inherit(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = merge(values, {})  # Config objects inherit as dicts do.
        seats, model = values.get("seats"), model_section(values.get("model"))
        if not isinstance(seats, dict) or not isinstance(model, dict):
            return values

        def inherited(seat: Any) -> Any:
            if not isinstance(seat, dict):
                return seat
            # A revision belongs to one model.
            shared = model | {"revision": None} if "model" in seat else model
            return merge({"model": shared}, seat)

        return {**values, "seats": {number: inherited(seat) for number, seat in seats.items()}}

    @model_validator(mode="before")
    @classmethod
    def _memories_inherit(cls, values: Any) -> Any:
        """An arm's or a seat's memory takes from the run's what it does not set."""
        if not isinstance(values, dict):
            return values
        values = merge(values, {})
        if not isinstance(shared := memory_section(values.get("memory")), dict):
            return values

        def inherited(own: Any) -> Any:
            if not isinstance(own := memory_section(own), dict):
                return own
            reads_notes = own.get("policy", "notes") == "notes"
            return merge({k: v for k, v in shared.items() if reads_notes or k != "notes"}, own)

        def each(section: Any, change: Callable[[Any], Any]) -> Any:
            is_mapping = isinstance(section, dict)
            return {key: change(value) for key, value in section.items()} if is_mapping else section

        def arm(own: Any) -> Any:
            if not isinstance(own, dict):
                return own
            seats = each(own.get("seat_memory", {}), inherited)
            return own | {"memory": inherited(own.get("memory")), "seat_memory": seats}

        seats = each(values.get("seat_memory", {}), inherited)
        return values | {"seat_memory": seats, "arms": each(values.get("arms", {}), arm)}

    @model_validator(mode="before")
    @classmethod
    def _further_adapters_are_arms(cls, values: Any) -> Any:
        adapters = values.get("adapter") if isinstance(values, dict) else None
        if not isinstance(adapters, list | tuple) or not isinstance(values.get("arms", {}), dict):
            return values
        first, *others = dict.fromkeys(adapters) or [None]
        arms = {f"{ADAPTER}-{n}": {"adapter": [each]} for n, each in enumerate(others, 2)}
        if taken := arms.keys() & values.get("arms", {}).keys():
            raise ValueError(f"a further adapter would be the arm {min(taken)}, so rename yours")
        return merge(values, {"adapter": first} | ({"arms": arms} if arms else {}))

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        factors = (self.all_arms(), self.games, self.history, self.labels, self.opponent)
        matches = self.seeds * math.prod(map(len, factors))
        if matches > MOST_MATCHES or matches * (self.opening + self.rounds) > MOST_ROUNDS_IN_ALL:
            raise ValueError(
                f"That is {count(matches, 'match')} of {self.opening + self.rounds:,} rounds. "
                f"A run holds at most {MOST_MATCHES:,} matches and {MOST_ROUNDS_IN_ALL:,} rounds, "
                "so share the seeds among folders with first_seed"
            )
        return self

    @model_validator(mode="after")
    def _seats_exist(self) -> Self:
        if named := [*self.seats, *self.seat_memory]:
            players = max(load_game(name).players for name in self.games)
            if max(named) > (players if SELF_PLAY in self.opponent else 1):
                raise ValueError(f"seats: no model sits in seat {max(named)} of these matches")
        if self.adapter and self.arms.get(ADAPTER):
            raise ValueError("give adapter or arms.adapter, not both")
        return self

    def _as_given(self) -> dict[str, Any]:
        """Without what seats and arms took from the run, so that they follow a change to it."""
        values = super()._as_given()
        model, memory = merge(self.model, {}), merge(self.memory, {})

        def own_seat(seat: SeatConfig) -> dict[str, Any]:
            settings = merge(seat, {})
            own = _less(settings.pop("model"), model)
            return (
                settings | {"model": own | {"revision": seat.model.revision}} if own else settings
            )

        def own_memory(section: MemoryConfig) -> dict[str, Any]:
            own = _less(settings := merge(section, {}), memory)
            # Another policy than the run's does not inherit its notes.
            keeps_notes = "policy" in own and "notes" in settings
            return own | {"notes": settings["notes"]} if keeps_notes else own

        def own_arm(arm: ArmConfig) -> dict[str, Any]:
            seats = {seat: own_memory(each) for seat, each in arm.seat_memory.items()}
            return merge(arm, {}) | {
                "memory": arm.memory and own_memory(arm.memory),
                "seat_memory": seats,
            }

        return values | {
            "seats": {number: own_seat(seat) for number, seat in self.seats.items()},
            "seat_memory": {seat: own_memory(each) for seat, each in self.seat_memory.items()},
            "arms": {name: arm and own_arm(arm) for name, arm in self.arms.items()},
        }

    def all_arms(self) -> dict[str, ArmConfig]:
        arms = {ADAPTER: ArmConfig(adapter=[self.adapter])} if self.adapter else {}
        arms |= {name: arm for name, arm in self.arms.items() if arm}
        return arms or {BASE: ArmConfig()}

    def model_in(self, seat: int) -> ModelConfig:
        """The model of a seat, counted from 1."""
        return self.seats[seat].model if seat in self.seats else self.model

    @property
    def opponents(self) -> list[str]:
        """`opponent`, in which validation has given every function a name."""
        return cast(list[str], self.opponent)

    def own_code(self) -> list[str]:
        """The memory policies and strategies that are the user's own code."""
        return [*self.own_policies(), *filter(is_own_strategy, self.opponents)]

    def own_policies(self) -> list[str]:
        """The memory policies that are the user's own code."""
        memories = [self.memory, *self.seat_memory.values()]
        for arm in self.all_arms().values():
            memories += filter(None, [arm.memory, *arm.seat_memory.values()])
        return [memory.policy_name for memory in memories if memory.policy not in POLICY_NAMES]

    def unfilled_windows(self) -> str | None:
        """A warning, with the cure, if matches end before some history length is reached."""
        most = self.opening + self.rounds - 1
        if not (unfilled := [length for length in self.history if length > most]):
            return None
        return (
            f"No player will see a history of {' or '.join(map(str, unfilled))}: a match has at "
            f"most {count(most, 'past round')}, and no verdict will claim more. To fill "
            f"every window, use --opening {max(unfilled)}, or more rounds."
        )

    def decisions(self) -> int:
        """How many moves a model makes in the whole run."""
        seats = sum(
            game.players if opponent == SELF_PLAY else 1
            for game in map(load_game, self.games)
            for arm in self.all_arms().values()
            for opponent in self.opponent
            if arm.plays(game.id)
        )
        return seats * len(self.history) * len(self.labels) * self.seeds * self.rounds


def _less(own: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any]:
    """The keys in which `own` differs from `shared`."""

    def is_shared(key: str) -> bool:
        # The types differ between a name and a loaded model of that name.
        return key in shared and type(own[key]) is type(shared[key]) and own[key] == shared[key]

    return {key: value for key, value in own.items() if not is_shared(key)}
