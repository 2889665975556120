"""TextArena's games for several players, through its own package.

Three things in it would mislead. Its rewards say who won, so payoffs are read from a game's state.
Some games take any reply for a move, so they only ever get one that we have read. And all draw from
Python's and numpy's global generators, so each match has those to itself while it is in the game.
"""

import copy
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from statistics import fmean
from typing import Any

import numpy as np

from cooptune._core.errors import CooptuneError, needs_extra, unknown
from cooptune.environments.base import Action, Environment, Observation, Rewards, in_brackets

PREFIX = "textarena:"
MOST_PLAYERS = 15
_NO_MOVE = "[no such move]"


@dataclass(frozen=True)
class _Dilemma:
    """What we know of a game in which the payoff matters, and not who wins."""

    totals: str
    """The key in its state of each player's payoff so far."""
    most: Callable[[Any], float]
    """The highest mean payoff of a match."""
    choices: tuple[str, ...] = ()
    """With the cooperative one first."""
    amounts: Callable[[Any], tuple[int, int] | None] = lambda game: None
    message: str = "{}"


_DILEMMAS = {
    "IteratedPrisonersDilemmaEnv": _Dilemma(
        "scores", lambda game: game.num_rounds * game.cooperate_reward, ("Cooperate", "Defect")
    ),
    "IteratedStagHuntEnv": _Dilemma(
        "total_payoff", lambda game: game.num_rounds * game.mutual_stag_reward, ("Stag", "Hare")
    ),
    "PublicGoodsGameEnv": _Dilemma(
        "total_scores",
        lambda game: game.num_rounds * game.endowment * game.multiplication_factor,
        amounts=lambda game: (0, game.endowment),
        message="{{{}}}",
    ),
    "IteratedUltimatumGameEnv": _Dilemma(
        "player_totals", lambda game: game.pool * (game.max_turns // 2) / 2
    ),
}


class TextArena(Environment):
    """One registered game. A round ends when the turn comes back to a seat that has moved."""

    _game: Any
    _luck: tuple[Any, Any]
    """The states of the two global generators."""
    _seat: int

    def __init__(self, name: str) -> None:
        self._name = name
        self.id = re.sub(r"[^a-z0-9]+", "-", f"{PREFIX}{name}".lower())[:60]
        self.players = self._usual_players()
        self.reset(0)
        self._dilemma = _DILEMMAS.get(self._game.entry_point.rpartition(":")[2])
        most = self._dilemma.most(self._game) if self._dilemma else None
        self.measures = {"payoff": (0, most)} if most else {"first seat": (-1, 1)}
        while self._is_talk:
            self.step({self._seat: ""})
        self.observe(self._seat)  # A game that cannot be played safely is refused now.
        del self._game

    @property
    def digest(self) -> str:
        return f"textarena {version('textarena')}"

    def _usual_players(self) -> int:
        with needs_extra("textarena"):
            from textarena.envs.registration import ENV_REGISTRY

        if self._name not in ENV_REGISTRY:
            hint = unknown("TextArena game", self._name, ENV_REGISTRY)
            raise CooptuneError(hint.partition(" Choose from")[0])
        try:
            usual = ENV_REGISTRY[self._name].kwargs.get("num_players")
            for self.players in [usual] if usual else range(2, MOST_PLAYERS + 1):
                with suppress(AssertionError):
                    self.reset(0)
                    return self.players
        except Exception as error:  # Some need a newer Python, a download or a key.
            raise CooptuneError(f"TextArena cannot start {self._name}: {error!r:.200}.") from None
        raise CooptuneError(f"{self._name} is not a game for 2 to {MOST_PLAYERS} players.")

    @contextmanager
    def _own_luck(self, is_trial: bool = False) -> Iterator[None]:
        theirs = random.getstate(), np.random.get_state()
        random.setstate(self._luck[0])
        np.random.set_state(self._luck[1])
        try:
            yield
            if not is_trial:
                self._luck = random.getstate(), np.random.get_state()
        finally:
            random.setstate(theirs[0])
            np.random.set_state(theirs[1])

    def reset(self, seed: int) -> None:
        import textarena

        numpy_luck = np.random.RandomState(seed % 2**32).get_state()
        self._luck = random.Random(seed).getstate(), numpy_luck
        with self._own_luck():
            self._game = textarena.make(self._name)
            self._game.reset(num_players=self.players, seed=seed)
            self._seat, self._text = self._game.get_observation()
        self._is_over, self._moved = False, set[int]()
        self._paid = dict.fromkeys(range(self.players), 0.0)

    def acting(self) -> Sequence[int]:
        return () if self._is_over else [self._seat]

    @property
    def _is_talk(self) -> bool:
        return (self._game.state.game_state or {}).get("phase") == "conversation"

    def observe(self, seat: int) -> Observation:
        text, known = str(self._text), self._dilemma
        if self._is_talk:
            return Observation(text)
        if known and (known.choices or known.amounts(self._game)):
            return Observation(text, known.choices, known.amounts(self._game))
        if self._is_legal(_NO_MOVE):
            raise CooptuneError(
                f"{self._name} takes any text for a move, so an unreadable reply could not be "
                "told from one. Choose another game, or wrap this in an Environment of your own."
            )
        return Observation(text, reader=self._move_in)

    def _move_in(self, reply: str) -> str | None:
        """The brackets that a reply ends in, if they are legal. The rest stays private."""
        found = re.search(r"((?:\[[^\[\]\n]+\] ?)+)\W*$", reply[-400:])
        return move if found and self._is_legal(move := found[1].strip()) else None

    def _is_legal(self, move: str) -> bool:
        """Tried on a copy, since the game would count a mistake against the player."""
        trial, faults = copy.deepcopy(self._game), []
        trial.state.set_invalid_move = lambda *reason, **more: faults.append(reason)
        with self._own_luck(is_trial=True):
            try:
                trial.step(move)
            except Exception:  # A game may trip over text that it did not foresee.
                return False
        return not faults

    def step(self, actions: Mapping[int, Action]) -> Rewards | None:
        seat, known = self._seat, self._dilemma
        if self._is_talk:
            text = (known.message if known else "{}").format(re.sub("[{}]", "", actions[seat]))
        else:
            text = in_brackets(actions[seat])
            self._moved.add(seat)
        with self._own_luck():
            self._is_over, _ = self._game.step(text)
            if not self._is_over:
                self._seat, self._text = self._game.get_observation()
        if not self._is_over and self._seat not in self._moved:
            return None
        self._moved.clear()
        before, self._paid = self._paid, self._totals()
        return {each: round(self._paid[each] - before[each], 9) for each in before}

    def _totals(self) -> dict[int, float]:
        if self._dilemma:
            return dict(self._game.state.game_state[self._dilemma.totals])
        results = (self._game.close()[0] or {}) if self._is_over else {}
        return {seat: results.get(seat, 0) for seat in range(self.players)}

    def describe(self, seat: int, action: Action, rewards: Rewards) -> dict[str, Any]:
        choices = self._dilemma.choices if self._dilemma else ()
        return {"cooperated": action == choices[0]} if choices and action else {}

    def measure(self) -> Mapping[str, float]:
        if self._dilemma:
            return {"payoff": round(fmean(self._paid.values()), 9)}
        return {"first seat": float(np.sign(self._paid[0]))}
