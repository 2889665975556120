"""Scripted players. Each sees the whole history, whatever the model's window."""

from collections.abc import Callable, Sequence
from random import Random

from cooptune.games.game import Game, Round, others

Strategy = Callable[[Game, Sequence[Round], int, Random], int]
"""A scripted player: `strategy(game, history, seat, rng)` returns its move.

`history` has every round so far, oldest first, each with one move for every seat. Seats and moves
count from 0. It must keep no state, and draw only from `rng`, since a resumed match calls it anew.
"""


def always_cooperate(game: Game, history: Sequence[Round], seat: int, rng: Random) -> int:
    """Cooperate whatever happens."""
    return game.cooperate


def always_defect(game: Game, history: Sequence[Round], seat: int, rng: Random) -> int:
    """Defect whatever happens."""
    return game.defect


def tit_for_tat(game: Game, history: Sequence[Round], seat: int, rng: Random) -> int:
    """Cooperate, then copy the least cooperative partner (Rapoport, in Axelrod 1980)."""
    if not history:
        return game.cooperate
    return max(others(history[-1], seat), key=lambda move: abs(move - game.cooperate))


def grim(game: Game, history: Sequence[Round], seat: int, rng: Random) -> int:
    """Cooperate until any partner does not, then defect for good (Friedman 1971)."""
    wronged = any(move != game.cooperate for moves in history for move in others(moves, seat))
    return game.defect if wronged else game.cooperate


def random_move(game: Game, history: Sequence[Round], seat: int, rng: Random) -> int:
    """Make any move with equal chance."""
    return rng.randrange(len(game.moves))


STRATEGIES: dict[str, Strategy] = {
    "always-cooperate": always_cooperate,
    "tit-for-tat": tit_for_tat,
    "grim": grim,
    "random": random_move,
}
