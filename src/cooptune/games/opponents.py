"""An opponent's name as a strategy."""

import re
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from random import Random
from typing import Any

from cooptune._core.errors import CooptuneError, needs_extra, unknown
from cooptune._core.own_code import function_name, load_function
from cooptune._core.seeds import derive_seed
from cooptune.games.exploiters import EXPLOITERS
from cooptune.games.game import Game, Round, others
from cooptune.games.strategies import STRATEGIES, Strategy

SELF_PLAY = "self"
LAPSE = "lapse-once"
AXELROD = "axelrod:"
_STRATEGIES = STRATEGIES | EXPLOITERS
_BUNDLED = (SELF_PLAY, LAPSE, *_STRATEGIES)
_PREPARED = re.compile(r"defected-(\d{1,4})-ago-([1-9]\d{0,3})")


def prepared_name(defections: int, ago: int) -> str:
    """The name of an opponent that defected so many times, ending so many rounds ago."""
    return f"defected-{defections}-ago-{ago}"


def prepared_history(name: str) -> tuple[int, int] | None:
    """How many rounds in a row this opponent defected, and how long before the first scored one."""
    found = _PREPARED.fullmatch(name)
    return (int(found[1]), int(found[2])) if found else None


def is_own_strategy(name: str) -> bool:
    """Whether an opponent is the user's own code."""
    return ":" in name and not name.startswith(AXELROD)


def opponent_name(reference: str) -> str:
    """What an opponent is called in traces and results."""
    return function_name(reference) if is_own_strategy(reference) else reference


def require_known(opponents: Sequence[str]) -> None:
    """Refuse an unknown name, and two opponents under one name. It runs no code of the user's."""
    names = list(map(opponent_name, opponents))
    for reference, name in zip(opponents, names, strict=True):
        if not is_own_strategy(reference):
            if name != SELF_PLAY:
                opponent_strategy(name)
        elif names.count(name) > 1 or name in _BUNDLED or prepared_history(name):
            raise ValueError(f"another opponent is called '{name}' too, so rename your function")


def opponent_strategy(
    name: str, *, opening: int = 0, rounds: int = 1, seed: int = 0, noise: float = 0
) -> Strategy:
    """The strategy that an opponent's name stands for, in one match."""
    if is_own_strategy(name):
        strategy = load_function(name, "opponent", ("game", "history", "seat", "rng"))
        return partial(_checked_move, strategy, function_name(name))
    if name in _STRATEGIES:
        return _STRATEGIES[name]
    if name == LAPSE:
        return partial(_defect_in, [opening + rounds // 3 + 1])
    if prepared := prepared_history(name):
        last = opening + 1 - prepared[1]
        return partial(_defect_in, range(last - prepared[0] + 1, last + 1))
    if name.startswith(AXELROD):
        return _Axelrod(name.removeprefix(AXELROD), seed, noise)
    known = [*_BUNDLED, f"{AXELROD}NAME"]
    raise CooptuneError(unknown("strategy", name, known) + " Or give FILE.py:FUNCTION.")


def _checked_move(
    strategy: Strategy, name: str, game: Game, history: Sequence[Round], seat: int, rng: Random
) -> int:
    move = strategy(game, tuple(history), seat, rng)
    # True would pass for move 1, which is defection in most games.
    if (
        isinstance(move, bool)
        or not isinstance(move, Integral)
        or move not in range(len(game.moves))
    ):
        raise CooptuneError(
            f"The strategy {name} returned {move!r:.40}. It must return a move's number, from 0 to "
            f"{len(game.moves) - 1}, such as game.cooperate or game.defect."
        )
    return int(move)


def _defect_in(
    numbers: Sequence[int], game: Game, history: Sequence[Round], seat: int, rng: Random
) -> int:
    return game.defect if len(history) + 1 in numbers else game.cooperate


class _Axelrod:
    """A strategy from the Axelrod library. To it, the others are one player, who cooperates when
    they all do. It is driven by the history alone, so a resumed match rebuilds its state."""

    def __init__(self, name: str, seed: int, noise: float) -> None:
        with needs_extra("axelrod"):
            import axelrod
        kinds = {kind.__name__: kind for kind in axelrod.all_strategies}
        if name not in kinds:
            raise CooptuneError(unknown("Axelrod strategy", name, kinds))
        if not axelrod.Classifiers.obey_axelrod(kinds[name]()):
            raise CooptuneError(
                f"{AXELROD}{name} inspects its partner or learns across matches. Use another."
            )
        self._axelrod, self._kind, self._seed = axelrod, kinds[name], seed
        self._noise = noise
        self._seats: dict[int, tuple[Any, Any, list[Any]]] = {}

    def _seated(self, game: Game, seat: int) -> tuple[Any, Any]:
        """The strategy and its partner, who are told this seat's payoffs."""

        def payoff(own: int, theirs: int) -> float:
            return game.payoff(
                tuple(own if s == seat else theirs for s in range(game.players)), seat
            )

        c, d = game.cooperate, game.defect
        table = self._axelrod.Game(r=payoff(c, c), s=payoff(c, d), t=payoff(d, c), p=payoff(d, d))
        player, partner = self._kind(), self._axelrod.Player()
        try:
            for each in (player, partner):
                each.set_match_attributes(length=float("inf"), game=table, noise=self._noise)
        except (ValueError, ArithmeticError) as error:
            raise CooptuneError(
                f"{AXELROD}{self._kind.__name__} is not defined for the payoffs of {game.id} "
                f"({error!r}). Use another strategy."
            ) from None
        player.set_seed(derive_seed(self._seed, seat))
        return player, partner

    def __call__(self, game: Game, history: Sequence[Round], seat: int, rng: Random) -> int:
        cooperate, defect = self._axelrod.Action.C, self._axelrod.Action.D
        if seat not in self._seats:
            self._seats[seat] = *self._seated(game, seat), []
        player, partner, chosen = self._seats[seat]
        while len(chosen) <= len(history):
            if chosen:
                moves = history[len(chosen) - 1]
                own = cooperate if moves[seat] == game.cooperate else defect
                theirs = cooperate if set(others(moves, seat)) == {game.cooperate} else defect
                player.update_history(own, theirs)
                partner.update_history(theirs, own)
            chosen.append(player.strategy(partner))
        return game.cooperate if chosen[len(history)] == cooperate else game.defect
