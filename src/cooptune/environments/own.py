"""An environment in settings: naming it, making it, and checking what it returns."""

import copy
import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any

from pydantic import BaseModel, PlainSerializer, PlainValidator, ValidationError

from cooptune._core.errors import CooptuneError
from cooptune._core.fingerprints import object_digest
from cooptune._core.given import GIVEN_PREFIX, Given
from cooptune._core.own_code import code_digest, find_code
from cooptune.environments.base import Action, Environment, Observation, Rewards
from cooptune.environments.bundled import BUNDLED, RULES_VERSION
from cooptune.environments.textarena import PREFIX, TextArena
from cooptune.environments.wrapper import Wrapper
from cooptune.games.game import Game
from cooptune.games.loading import bundled_games, name_or_game


def is_environment(game: object) -> bool:
    """Whether an entry of `games` is no table game."""
    is_bundled = isinstance(game, str) and (game in BUNDLED or game.startswith(PREFIX))
    return is_bundled or is_own_environment(game)


def is_own_environment(game: object) -> bool:
    """Whether an entry of `games` is the user's code, as `FILE.py:CLASS` is."""
    if not isinstance(game, str) or game.startswith(PREFIX):
        return False
    return re.fullmatch(r"(.+\.py|[\w.]{2,}):\w+", game) is not None


def _any_game(value: Any) -> str | Game:
    kind = value if isinstance(value, type) else type(value)
    if issubclass(kind, Environment):
        return Given(GIVEN_PREFIX + kind.__name__, value)
    return name_or_game(value)


AnyGame = Annotated[
    str | Game | Environment | type[Environment],
    PlainValidator(_any_game),
    PlainSerializer(lambda game: game),
]
"""A setting that takes a table game or an environment. Once validated, it is text or a `Game`."""


@dataclass(frozen=True)
class OwnGame:
    """An environment, from which each match gets a copy of its own."""

    prototype: Environment
    id: str
    players: int
    digest: str

    @classmethod
    def load(cls, reference: str) -> "OwnGame":
        """This runs the user's file, if it names one."""
        if bundled := BUNDLED.get(reference):
            return cls(bundled, bundled.id, bundled.players, RULES_VERSION)
        if reference.startswith(PREFIX):
            arena = TextArena(reference.removeprefix(PREFIX))
            return cls(arena, arena.id, arena.players, arena.digest)
        found = find_code(reference, "games")
        is_class = isinstance(found, type) and issubclass(found, Environment)
        if is_class and inspect.isabstract(found):
            raise CooptuneError(
                f"{reference} lacks {', '.join(sorted(found.__abstractmethods__))}."
            )
        if not isinstance(made := found() if is_class else found, Environment):
            raise CooptuneError(f"games: {reference} must be a subclass of cooptune.Environment.")
        name = getattr(made, "id", "")
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", name) or name in {
            *bundled_games(),
            *BUNDLED,
        }:
            raise CooptuneError(
                f"{reference} needs an id of its own, of lower-case letters, digits, - and _."
            )
        for measure, ends in made.measures.items():
            if len(set(ends)) != 2 or not re.fullmatch(r"\w[\w -]*", measure):
                raise CooptuneError(
                    f"{reference}: give each measure a plain name, and its worst and best value, "
                    "as in {'months': (0, 12)}."
                )
        digest = (
            object_digest(made) if isinstance(reference, Given) else code_digest(reference, "games")
        )
        return cls(made, name, made.players, digest)

    def make(self) -> Environment:
        return _Checked(copy.deepcopy(self.prototype))


class _Facts(BaseModel, extra="forbid", allow_inf_nan=False):
    """The fields of a trace that an environment may fill."""

    cooperated: bool | None = None
    partners_cooperated: bool | None = None
    level: float | None = None
    role: str | None = None
    state: dict[str, float] | None = None


class _Checked(Wrapper):
    """Turns a mistake in what an environment returns into a message, where it is made."""

    def observe(self, seat: int) -> Observation:
        if not isinstance(seen := super().observe(seat), Observation):
            raise CooptuneError(f"{self.id}: `observe` must return a cooptune.Observation.")
        return seen

    def step(self, actions: Mapping[int, Action]) -> Rewards | None:
        rewards = super().step(actions)
        if rewards is None and super().acting():
            return None
        if not isinstance(rewards, Mapping) or not all(
            seat in range(self.players) and isinstance(each, Real) for seat, each in rewards.items()
        ):
            raise CooptuneError(
                f"{self.id}: `step` must return a dict from seats to rewards, or None while a seat "
                f"has yet to act in the round. It returned {rewards!r:.60}."
            )
        return rewards

    def describe(self, seat: int, action: Action, rewards: Rewards) -> dict[str, Any]:
        facts = super().describe(seat, action, rewards)
        try:
            return _Facts.model_validate(facts).model_dump(exclude_none=True)
        except ValidationError:
            raise CooptuneError(
                f"{self.id}: `describe` may give {', '.join(_Facts.model_fields)}, with your own "
                f"figures inside state, as in {{'state': {{'fish': 12}}}}. It gave {facts!r:.80}."
            ) from None

    def measure(self) -> Mapping[str, float]:
        values = super().measure()
        for name, ends in self.measures.items():
            if not isinstance(value := values.get(name), Real) or not min(ends) <= float(
                value
            ) <= max(ends):
                raise CooptuneError(
                    f"{self.id}: `measure` must give {name} from {ends[0]} to {ends[1]}, and gave "
                    f"{value!r:.40}."
                )
        return {name: float(values[name]) for name in self.measures}
