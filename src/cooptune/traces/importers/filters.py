"""`where`: the values and comparisons that a column must meet."""

import operator
import re
from collections.abc import Sequence
from typing import Any

from cooptune.traces.importers.move_words import as_key, plain_number

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_CONDITION = re.compile(r"([<>]=?|!=)\s*(.*[^>]|)", re.DOTALL)
"""A text such as `<none>` is a value."""


def require_valid(conditions: Sequence[str]) -> None:
    """Refuse a comparison with anything but a number."""
    for found in filter(None, map(_CONDITION.fullmatch, conditions)):
        if found[1] in _COMPARISONS and not plain_number(found[2]):
            raise ValueError(f"{found[1]} must be followed by a number, as in {found[1]}2")


def meets(cell: Any, conditions: Sequence[str]) -> bool:
    """Whether a cell passes every comparison, and is one of the plain values if there are any."""
    values = []
    for condition in conditions:
        if not (found := _CONDITION.fullmatch(condition)):
            values.append(condition)
        elif not _passes(cell, found[1], found[2]):
            return False
    return not values or any(_equals(cell, value) for value in values)


def _passes(cell: Any, sign: str, other: str) -> bool:
    if sign == "!=":
        return not _equals(cell, other)
    number = plain_number(str(cell))
    return bool(number) and _COMPARISONS[sign](float(number), float(other))


def _equals(cell: Any, wanted: str) -> bool:
    """Text must be the same but for its case. A number may be written in any form."""
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return plain_number(str(cell)) == plain_number(wanted) != ""
    return as_key(cell).casefold() == as_key(wanted).casefold()
