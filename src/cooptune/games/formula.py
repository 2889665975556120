"""A payoff that is stated as arithmetic on the amounts that the players chose."""

import ast
import math
from collections.abc import Sequence
from functools import lru_cache

from simpleeval import SimpleEval

from cooptune._core.errors import unknown

MEANINGS = {
    "own": "your amount",
    "total": "the sum of all players' amounts",
    "others": "the sum of the other players' amounts",
    "others_min": "the lowest of the other players' amounts",
    "others_max": "the highest of the other players' amounts",
    "players": "the number of players",
}
"""The names that a formula may use, as the prompt explains them."""
_FUNCTIONS = {"min": min, "max": max, "abs": abs}
_ARITHMETIC = (
    *(ast.Expression, ast.Constant, ast.Name, ast.Load, ast.Call, ast.IfExp, ast.Compare),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.UAdd, ast.USub, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)


class Formula:
    """A checked formula. A mistake in it raises `ValueError`."""

    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        try:
            tree = ast.parse(self.text, mode="eval")
        except (SyntaxError, RecursionError, MemoryError):
            raise ValueError("payoff is not a formula, such as 10 - own + total / 2") from None
        called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
        names = set()
        for node in ast.walk(tree):
            _require_arithmetic(node, is_called=node in called)
            if isinstance(node, ast.Constant):
                node.value = float(str(node.value))
            elif isinstance(node, ast.Name):
                names.add(node.id)
        self.variables = [name for name in MEANINGS if name in names]
        self._tree, self._evaluator = tree.body, SimpleEval(functions=_FUNCTIONS)

    def payoff(self, own: float, others: Sequence[float]) -> float:
        """What a player earns who chose `own`, against these amounts."""
        return self._value(own, math.fsum(others), min(others), max(others), len(others) + 1)

    def _value(self, own: float, others: float, least: float, most: float, players: int) -> float:
        # All are floats, which overflow where whole numbers would take all the memory.
        # Sums are rounded, or 0.1 + 0.7 would fall short of a threshold of 0.8.
        values = (own, round(own + others, 9), round(others, 9), least, most, float(players))
        self._evaluator.names = dict(zip(MEANINGS, values, strict=True))
        try:
            value = float(self._evaluator.eval(self.text, previously_parsed=self._tree))
        except Exception as error:  # Arithmetic's own, or simpleeval's for too high a power.
            value, cause = math.nan, str(error)
        else:
            cause = "it is not finite"
        if not math.isfinite(value):
            raise ValueError(f"payoff fails for own {own:g} and total {own + others:g}: {cause}")
        return round(value, 10) + 0.0  # So that a prompt shows neither 0.30000000004 nor -0.0.

    def extremes(self, amounts: Sequence[float], players: int) -> tuple[float, float]:
        """The least and the most that it gives, over every outcome."""
        outcomes = {(amount, amount, amount) for amount in amounts}
        for _ in range(players - 2):
            outcomes = {
                (round(total + amount, 9), min(least, amount), max(most, amount))
                for total, least, most in outcomes
                for amount in amounts
            }
        values = [self._value(own, *each, players) for each in sorted(outcomes) for own in amounts]
        return min(values), max(values)


def _require_arithmetic(node: ast.AST, *, is_called: bool) -> None:
    is_number = not isinstance(node, ast.Constant) or type(node.value) in (int, float)
    is_named_call = not is_called or isinstance(node, ast.Name)
    if not isinstance(node, _ARITHMETIC) or not is_number or not is_named_call:
        raise ValueError(
            "payoff may hold only numbers, + - * / // % **, min, max, abs, comparisons, and "
            "`A if CONDITION else B`"
        )
    known = _FUNCTIONS if is_called else MEANINGS
    if isinstance(node, ast.Name) and node.id not in known:
        raise ValueError(f"payoff: {unknown('name', node.id, known)}")


@lru_cache(maxsize=256)
def checked_formula(text: str, amounts: tuple[float, ...], players: int) -> Formula:
    """The formula, once it is known to give a number for every outcome of this game."""
    formula = Formula(text)
    formula.extremes(amounts, players)  # Now, so that none can fail in the middle of a run.
    return formula
