"""What one match shows of a model beyond its rate: its reward, and how it meets defection."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

DISCOUNT = 0.99


class Turn(NamedTuple):
    """One move that a model made."""

    round: int
    seat: int
    cooperated: bool
    payoff: float | None = 0.0
    """None in a void round."""
    wronged: bool = False
    """Another seat did not cooperate in this round."""
    level: float = 0.0
    past: int = 0
    """How many rounds of history there were."""
    take: float | None = None
    """What an exploiting partner got out of the round."""


def mean_payoff(turns: Sequence[Turn], discount: float = 1.0) -> float | None:
    """The mean payoff of a match's turns. Each later round weighs `discount` times as much."""
    payoffs = [turn.payoff for turn in turns if turn.payoff is not None]
    rounds = [turn.round - turns[0].round for turn in turns if turn.payoff is not None]
    return fmean(payoffs, [discount**number for number in rounds]) if payoffs else None


def reactions(turns: Sequence[Turn]) -> dict[str, float | None]:
    """How a player met defection in one match: exploited, retaliating, and recovering.

    A figure is None where the match gave no occasion for it. `turns` are in order.
    """
    turns = [turn for turn in turns if turn.payoff is not None]
    by_place = {(turn.round, turn.seat): turn for turn in turns}
    answers: list[bool] = []
    waits: list[int] = []
    waiting: dict[int, int] = {}
    """For each seat that has yet to cooperate again, the round in which its partners returned."""
    for turn in turns:
        before = by_place.get((turn.round - 1, turn.seat))
        if before and before.wronged:
            answers.append(not turn.cooperated)
            if not turn.wronged:
                waiting.setdefault(turn.seat, turn.round)
        if turn.cooperated and turn.seat in waiting:
            waits.append(turn.round - waiting.pop(turn.seat))
    occasions = len(waits) + len(waiting)
    return {
        "exploitation": fmean(each.cooperated and each.wronged for each in turns)
        if turns
        else None,
        "retaliation": fmean(answers) if answers else None,
        "rounds_to_recover": fmean(waits) if waits else None,
        "recovered_share": len(waits) / occasions if occasions else None,
    }
