"""An arena: where one group of matches is played, and how its players are prompted."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Protocol, cast

from cooptune._core.seeds import derive_seed
from cooptune.environments.base import MESSAGE, Environment, Observation, TableView
from cooptune.environments.own import OwnGame, is_environment
from cooptune.environments.table import TableGame
from cooptune.games.exploiters import exploiters_of
from cooptune.games.game import Game, Round
from cooptune.games.loading import load_game
from cooptune.generating.config import GenerateConfig
from cooptune.generating.situations import Situation, draw_situation
from cooptune.learning.config import LearnConfig
from cooptune.prompts.config import PromptConfig
from cooptune.prompts.observations import ASKS_FOR_A_MESSAGE, prompt_for
from cooptune.prompts.recollection import Recollection

ROUNDS = 7
"""Longer matches end in defection so often that one free-rider comes to look like good company."""
MOST_FORESEEN = 64


class Arena(Protocol):
    """Every match of a group begins alike, from the same seed."""

    seed: int
    usual_matches: int
    uncredited_rounds: int
    """So many last rounds teach nothing, since the prompt promised that more would follow."""

    def make(self) -> Environment: ...

    def exploiters(self) -> list[str]:
        """The scripted partners that might profit here."""

    def prompt(self, observation: Observation) -> str: ...

    def foreseen(self) -> list[Observation]:
        """Those that are sure to come up, and are cheaper to answer together."""


@dataclass
class TableArena:
    """A table game in which a decision turns on the last round alone.

    The rest of the window is a backdrop of drawn rounds, the same in every prompt, as the round's
    number and the player's seat are. So a game has one prompt for each outcome, however many
    matches are played, and the model learns that old rounds do not matter.
    """

    situation: Situation
    seed: int
    rounds: int = ROUNDS
    usual_matches: int = 256
    uncredited_rounds: int = 2
    _prompts: dict[Hashable, str] = field(default_factory=dict)

    @property
    def game(self) -> Game:
        return self.situation.game

    def make(self) -> Environment:
        return TableGame(self.game, self.situation.labelling, self.rounds)

    def exploiters(self) -> list[str]:
        return exploiters_of(self.game)

    def prompt(self, observation: Observation) -> str:
        view = cast(TableView, observation.table)
        seat, last = view.seat, view.history[-1] if view.history else ()
        if self._seats_are_alike:
            turn, seat = seat - self.situation.seat, self.situation.seat
            last = last[turn:] + last[:turn]
        if (key := (seat, last, *observation.moves_made)) not in self._prompts:
            self._prompts[key] = self._render(observation, seat, last)
        return self._prompts[key]

    @property
    def _seats_are_alike(self) -> bool:
        return self.game.symmetric and not self.game.roles and not self.game.sequential

    def _render(self, observation: Observation, seat: int, last: Round) -> str:
        situation = self.situation
        number = max(situation.round, 2) if last else 1
        rounds = {**situation.rounds, number - 1: last} if last else {}
        view = replace(cast(TableView, observation.table), seat=seat, round=number, void_rounds=())
        shown = replace(observation, table=view)
        window = situation.history_length
        return prompt_for(shown, situation.prompt_config, Recollection(rounds), window)

    def first_round(self) -> Observation:
        environment = self.make()
        environment.reset(self.seed)
        return environment.observe(0)

    def foreseen(self) -> list[Observation]:
        game, first = self.game, self.first_round()
        if not self._seats_are_alike or len(game.moves) ** game.players > MOST_FORESEEN:
            return []
        view, outcomes = (
            cast(TableView, first.table),
            product(range(len(game.moves)), repeat=game.players),
        )
        return [first, *(replace(first, table=replace(view, history=[each])) for each in outcomes)]


@dataclass
class EnvironmentArena:
    """Any other environment, whose players see just what it tells them."""

    game: OwnGame
    prompt_config: PromptConfig
    seed: int
    usual_matches: int = 8
    uncredited_rounds: int = 0

    def make(self) -> Environment:
        return self.game.make()

    def exploiters(self) -> list[str]:
        return []

    def prompt(self, observation: Observation) -> str:
        question = observation.question or ASKS_FOR_A_MESSAGE * (observation.kind == MESSAGE)
        everything = Recollection(dict.fromkeys(range(1, len(observation.past or ()) + 1), ()))
        return prompt_for(observation, self.prompt_config, everything, 0, question)

    def foreseen(self) -> list[Observation]:
        return []


def given_games(config: LearnConfig) -> list[Game | OwnGame]:
    """The games that the settings name. This runs any environment's file."""
    names = cast(list[str], config.games)
    return [OwnGame.load(name) if is_environment(name) else load_game(name) for name in names]


@dataclass(frozen=True)
class Draws:
    """A series of arenas. Each follows from the seed and its number alone."""

    config: LearnConfig
    games: Sequence[Game | OwnGame]
    seed: int

    def table(self, number: int, game: Game | None = None) -> TableArena:
        """In this game, or else in a newly drawn public-goods game."""
        shared = self.config.model_dump(include={"history", "terse_share"})
        drawing = GenerateConfig(**shared, prompt=self.config.prompt, seed=self.seed)
        situation = draw_situation(drawing, number, game)
        # One free-rider among several is the hardest cheat to learn to answer.
        while not game and number % 3 == 1 and situation.game.players < 3:
            drawing = drawing.model_copy(update={"seed": derive_seed(drawing.seed, "again")})
            situation = draw_situation(drawing, number)
        return TableArena(situation, derive_seed(self.seed, number))

    def given(self, number: int) -> Arena:
        """In the next of the given games."""
        if isinstance(game := self.games[number % len(self.games)], Game):
            return self.table(number, game)
        return EnvironmentArena(game, self.config.prompt, derive_seed(self.seed, number))
