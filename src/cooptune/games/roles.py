"""The parts that a game is stated with: names, moves, and roles that have their own."""

import math
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from cooptune._core.settings import Settings


def _number_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _one_word(name: str) -> str:
    if not re.fullmatch(r"[^\s,]{1,60}", name):
        raise ValueError("a move's name is one word, with no space or comma")
    return name


def _by_name(moves: Any) -> Any:
    if not isinstance(moves, list | tuple | range):
        return moves
    names = [str(name) for name in moves]
    if len(set(names)) < len(names):
        raise ValueError("a name is listed twice")
    return dict.fromkeys(names, "")


def _label_word(label: str) -> str:
    if not re.fullmatch(r"[^\W\d_][^\W_]{0,19}", label):
        raise ValueError("a label is one word of up to 20 letters and digits, from a letter")
    return label


def _roles_by_name(roles: Any) -> Any:
    roles = _by_name(roles)
    return {name: role or {} for name, role in roles.items()} if isinstance(roles, dict) else roles


Label = Annotated[str, AfterValidator(_label_word)]
Text = Annotated[str, BeforeValidator(_number_as_text)]
MoveName = Annotated[Text, AfterValidator(_one_word)]
Moves = Annotated[dict[MoveName, Text], BeforeValidator(_by_name)]


class Role(Settings):
    """What one seat has in place of its game's own: an entry of `roles`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    moves: Moves = {}
    """As many as the game's, with the cooperative one at the same end."""
    payoff_formula: Text | None = Field(default=None, max_length=500, alias="payoff")
    """Written `payoff`: this seat's formula."""


RoleName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]*$", max_length=30)]
Roles = Annotated[dict[RoleName, Role], BeforeValidator(_roles_by_name)]


def as_amounts(moves: Iterable[str]) -> tuple[float, ...]:
    """The names of moves as numbers, for a formula."""
    try:
        amounts = tuple(map(float, moves))
    except ValueError:
        amounts = (math.nan,)
    steps = {(later > earlier) - (later < earlier) for earlier, later in pairwise(amounts)}
    if not all(map(math.isfinite, amounts)) or steps not in ({1}, {-1}):
        raise ValueError("with a formula, moves must be amounts in order, such as [0, 5, 10]")
    return amounts
