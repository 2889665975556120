"""What to play: whether the settings fit together, and what follows from them."""

import math
from collections.abc import Sized
from itertools import product
from typing import Self, cast

from pydantic import model_validator

from cooptune._core.formatting import count
from cooptune.environments.own import OwnGame, is_environment, is_own_environment
from cooptune.games.game import Game
from cooptune.games.loading import load_game
from cooptune.games.opponents import SELF_PLAY, is_own_strategy, opponent_name
from cooptune.games.variations import varied
from cooptune.memory import OF_TABLES_ALONE, POLICY_NAMES, MemoryConfig
from cooptune.models.config import ModelConfig
from cooptune.playing.arms import ADAPTER, BASE, ArmConfig
from cooptune.playing.mechanisms import (
    SECTIONS,
    Mechanisms,
)
from cooptune.playing.settings import PlaySettings

MOST_MATCHES, MOST_ROUNDS_IN_ALL = 1_000_000, 100_000_000
USUAL_COOPERATION, CALM_ROUNDS = 0.95, 3
"""The default opening has a few old lapses, for a long memory to hold against a partner. It ends in
rounds with none, so that a player who only answers in kind has nothing to answer."""
_OF_TABLE_GAMES = (
    "labels",
    "rounds",
    "variations",
    "tournament",
    "punishment",
    "partners",
    "agreement",
)


class PlayConfig(PlaySettings):
    """The settings of `play`: who plays which games, against whom, and for how long."""

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        factors: tuple[Sized, ...] = (*self.sides(), self.games, self.history, self.labels)
        matches = self.seeds * (1 + len(self.variations)) * math.prod(map(len, factors))
        tables = max((arm.partners or self.partners).groups for arm in self.all_arms().values())
        rounds = (self.opening + self.rounds) * tables
        if matches > MOST_MATCHES or matches * rounds > MOST_ROUNDS_IN_ALL:
            raise ValueError(
                f"That is {count(matches, 'match')} of {rounds:,} rounds. "
                f"A run holds at most {MOST_MATCHES:,} matches and {MOST_ROUNDS_IN_ALL:,} rounds, "
                "so share the seeds among folders with first_seed"
            )
        return self

    @model_validator(mode="after")
    def _seats_exist(self) -> Self:
        of_arms = (seat for arm in self.all_arms().values() for seat in arm.seat_prompt)
        if named := [*self.seats, *self.seat_memory, *self.seat_prompt, *of_arms]:
            players = max((game.players for game in self.table_games()), default=max(named))
            if max(named) > (players if SELF_PLAY in self.opponent or self.tournament else 1):
                raise ValueError(f"seats: no model sits in seat {max(named)} of these matches")
        if self.adapter and self.arms.get(ADAPTER):
            raise ValueError("give adapter or arms.adapter, not both")
        return self

    @model_validator(mode="after")
    def _environments_get_only_what_they_take(self) -> Self:
        if not self.environments:
            return self
        if len(self.environments) < len(self.games):
            raise ValueError("games: play environments and table games in folders of their own")
        fields = type(self).model_fields
        unused = [name for name in _OF_TABLE_GAMES if getattr(self, name) != fields[name].default]
        unused += ["opening"] * bool(self.opening)
        for arm in self.all_arms().values():
            unused += [name for name in SECTIONS if name != "talk" and getattr(arm, name)]
        for memory in self.memories():
            unused += [f"memory {memory.policy}"] * (memory.policy in OF_TABLES_ALONE)
            unused += ["memory.calibration"] * (memory.calibration != "none")
        if unused:
            raise ValueError(f"an environment has its own rules and prompts, so drop {unused[0]}")
        if any(not is_own_strategy(n) and n not in (SELF_PLAY, "random") for n in self.opponents):
            raise ValueError("in an environment, an opponent is self, random or a function")
        return self

    @model_validator(mode="after")
    def _agreements_are_at_one_table(self) -> Self:
        for arm in self.all_arms():
            if (rules := self.mechanisms(arm)).agreement.kind and rules.partners.groups > 1:
                raise ValueError("an agreement is among partners who stay, so drop partners.groups")
        return self

    @model_validator(mode="after")
    def _tournament_is_fair(self) -> Self:
        if not self.tournament:
            return self
        arms, entrants = self.all_arms(), self.sides()[0]
        if len(set(entrants)) < max(len(entrants), 2) or SELF_PLAY in entrants:
            raise ValueError("a tournament needs two players or more, each with a name of its own")
        if self.seats or any(arm.has_mechanism or arm.games for arm in arms.values()):
            raise ValueError(
                "in a tournament all play the same games under the same rules, so give no seats, "
                "and set games, talk and punishment for the run and not for an arm"
            )
        if self.opening or self.partners.groups > 1 or any(m.carries_over for m in self.memories()):
            raise ValueError(
                "a tournament scores what each pair of players did by themselves, so it can have "
                "no opening, no changing partners, and no lessons from other matches"
            )
        return self

    @model_validator(mode="after")
    def _talk_is_heard(self) -> Self:
        for arm in self.all_arms().values():
            own = [arm.memory] if arm.memory else [self.memory, *self.seat_memory.values()]
            memories = (*own, *arm.seat_memory.values())
            answers = any(
                m.calibration == "memadapter" and m.memadapter.reasoning for m in memories
            )
            if answers and (arm.talk or self.talk).turns:
                raise ValueError(
                    "MemAdapter's third stage would move before the talk, so with talk set "
                    "memory.memadapter.reasoning=false"
                )
        return self

    def all_arms(self) -> dict[str, ArmConfig]:
        """The model, with any adapter, and then the further arms."""
        first = (
            {ADAPTER: ArmConfig(adapter=[self.adapter])} if self.adapter else {BASE: ArmConfig()}
        )
        arms = {name: arm for name, arm in {**first, **self.arms}.items() if arm}
        return arms or first

    @property
    def plays_checks(self) -> bool:
        """Whether its arms also play the checks, which only an evaluation's do."""
        return False

    def cooperation_in_opening(self, round_number: int) -> float:
        """The chance that a model's seat cooperates in this round of the opening."""
        if self.opening_cooperation is not None:
            return self.opening_cooperation
        return USUAL_COOPERATION if round_number <= self.opening - CALM_ROUNDS else 1.0

    def arm(self, name: str) -> ArmConfig:
        """An arm's settings. A strategy in a tournament has none."""
        return self.all_arms().get(name) or ArmConfig()

    def sides(self) -> tuple[list[str], list[str]]:
        """The names of those who take the first seat, and of those who take the others."""
        arms, opponents = list(self.all_arms()), list(map(opponent_name, self.opponents))
        if not self.tournament:
            return arms, opponents
        entrants = [*arms, *(name for name in opponents if name != SELF_PLAY)]
        return entrants, entrants

    @property
    def environments(self) -> list[str]:
        """The entries of `games` that are no table games."""
        return [cast(str, name) for name in self.games if is_environment(name)]

    def table_games(self) -> list[Game]:
        """The other entries, which are read without running anything."""
        return [load_game(cast(str, name)) for name in self.games if not is_environment(name)]

    def mechanisms(self, arm: str) -> Mechanisms:
        """An arm's own, and else the run's."""
        own = self.arm(arm)
        return Mechanisms(*(getattr(own, name) or getattr(self, name) for name in SECTIONS))

    def members_in(self, game: Game | OwnGame, arm: str) -> int:
        """How many players an arm's match has, at all its tables."""
        return game.players * (self.arm(arm).partners or self.partners).groups

    def all_games(self) -> list[Game]:
        """Each table game, followed by its variations."""
        return [
            varied(game, variation) if variation else game
            for game in self.table_games()
            for variation in (None, *self.variations)
        ]

    def model_in(self, arm: str, seat: int) -> ModelConfig:
        """The model of a seat, counted from 1."""
        return self.seats[seat].model if seat in self.seats else self.arm(arm).model or self.model

    @property
    def opponents(self) -> list[str]:
        """`opponent`, in which validation has given every function a name."""
        return cast(list[str], self.opponent)

    def own_code(self) -> list[str]:
        """The environments, memory policies and strategies that are the user's own code."""
        environments = filter(is_own_environment, self.environments)
        return [*environments, *self.own_policies(), *filter(is_own_strategy, self.opponents)]

    def memories(self) -> list[MemoryConfig]:
        """Those of the run, its seats and its arms."""
        memories = [self.memory, *self.seat_memory.values()]
        for arm in self.all_arms().values():
            memories += filter(None, [arm.memory, *arm.seat_memory.values()])
        return memories

    def own_policies(self) -> list[str]:
        """The memory policies that are the user's own code."""
        return [each.policy_name for each in self.memories() if each.policy not in POLICY_NAMES]

    def unfilled_windows(self) -> str | None:
        """A warning, with the cure, if matches end before some history length is reached."""
        most = self.opening + self.rounds - 1
        unfilled = [length for length in self.history if length > most]
        if self.environments or not unfilled:
            return None
        return (
            f"No player will see a history of {' or '.join(map(str, unfilled))}: a match has at "
            f"most {count(most, 'past round')}, and no verdict will claim more. To fill "
            f"every window, use --opening {max(unfilled)}, or more rounds."
        )

    def decisions(self) -> int:
        """How many moves a model makes in the whole run."""
        arms, (firsts, opponents) = self.all_arms(), self.sides()

        def models(game: Game, first: str, opponent: str) -> int:
            others = self.members_in(game, first) - 1
            are_models = opponent in arms if self.tournament else opponent == SELF_PLAY
            return (first in arms) + others * are_models

        members = sum(
            models(game, first, opponent)
            for game, first, opponent in product(self.all_games(), firsts, opponents)
            if self.arm(first).plays(game.id)
        )
        return members * len(self.history) * len(self.labels) * self.seeds * self.rounds
