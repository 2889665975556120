"""Players that ask no model: a strategy, and a replay of what a log already holds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import cast

from cooptune._core.errors import CooptuneError
from cooptune._core.own_code import load_function
from cooptune._core.seeds import derive_seed, seeded_random
from cooptune.environments.base import FINE, MESSAGE, MOVE, Action, Observation, TableView
from cooptune.environments.mechanisms import choice_that_fines
from cooptune.games.game import Game
from cooptune.games.opponents import is_own_strategy, opponent_name, opponent_strategy
from cooptune.games.strategies import Strategy
from cooptune.games.variations import original_id
from cooptune.playing.decision import Decision, amount_in
from cooptune.playing.match import Match
from cooptune.playing.progress import Logged
from cooptune.playing.rollout import Player

Choose = Callable[[Observation, Random], Action]


def _reference(match: Match, member: int) -> str:
    name = match.player_name(member)
    return next((own for own in match.config.opponents if opponent_name(own) == name), name)


def strategy_for(match: Match, member: int) -> Strategy:
    """A scripted member's strategy in a table game."""
    config, side = match.config, member // match.game.players if member else -1
    seed = derive_seed(original_id(match.game.id), match.seed, side)
    shape = {"opening": config.opening, "rounds": config.rounds}
    return opponent_strategy(_reference(match, member), **shape, seed=seed, noise=config.noise)


def scripted_player(match: Match, member: int) -> Player:
    """The strategy that the match has in this member's seat."""
    choose = _chooser(match, member)
    name = match.player_name(member)
    return lambda number: _ScriptedTurn(name, choose, match.decision_seed(member, number))


def _chooser(match: Match, member: int) -> Choose:
    if isinstance(game := match.game, Game):
        strategy = strategy_for(match, member)

        def by_strategy(observation: Observation, rng: Random) -> str:
            view = cast(TableView, observation.table)
            return view.labelling.labels[strategy(game, view.history, view.seat, rng)]

        return by_strategy
    if is_own_strategy(reference := _reference(match, member)):
        return load_function(reference, "opponent", ("observation", "rng"))
    return _at_random


def _at_random(observation: Observation, rng: Random) -> Action:
    if observation.reader:
        raise CooptuneError("This game does not list its moves, so none can be drawn at random.")
    if not (ends := observation.amounts):
        return rng.choice(observation.choices)
    return rng.randint(*map(int, ends)) if ends == tuple(map(int, ends)) else rng.uniform(*ends)


@dataclass
class _ScriptedTurn:
    """It moves, and neither talks, fines nor agrees to anything."""

    name: str
    choose: Choose
    seed: int
    action: Action = None

    def act(self, observation: Observation) -> Action:
        if observation.kind != MOVE:
            return "" if observation.kind == MESSAGE else None
        action = self.choose(observation, seeded_random(self.seed))
        if observation.amounts:
            action = amount_in(f"[{action}]", observation.amounts)
        if observation.reader:
            action = observation.reader(str(action))
        if action is None or (observation.choices and action not in observation.choices):
            raise CooptuneError(
                f"The strategy {self.name} must return one of the observation's choices, or a "
                "number within its amounts."
            )
        self.action = action
        return action

    def decision(self) -> Decision:
        return Decision(None, "scripted", self.name, action=self.action)


def _as_action(logged: str | None, observation: Observation) -> Action:
    ends = observation.amounts
    return amount_in(f"[{logged}]", ends) if ends else logged


@dataclass
class Replay:
    """A turn that repeats what the log holds of it."""

    logged: Logged
    _messages: int = field(default=0, init=False)
    _asides: int = field(default=0, init=False)
    _action: Action = field(default=None, init=False)

    def act(self, observation: Observation) -> Action:
        logged = self.logged
        if observation.kind == FINE:
            return choice_that_fines(observation, logged.fined)
        if observation.kind == MESSAGE:
            self._messages += 1
            return "".join(logged.said[self._messages - 1 : self._messages])
        if observation.kind != MOVE:
            self._asides += 1
            said = next(iter(logged.asides[self._asides - 1 :]), None)
            return _as_action(said, observation)
        self._action = _as_action(logged.action, observation)
        return self._action

    def decision(self) -> Decision:
        return Decision(None, "stated", action=self._action)
