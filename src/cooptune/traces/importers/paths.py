"""Finding a value in a row by its name or its path, however the name is spelt."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from cooptune.traces.importers.formats import Fault

ABSENT: Any = object()
"""What `value_at` gives for a path that leads nowhere. None is a value."""
DEEPEST = 8


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column's name without case or punctuation: `Judge.Forward` is `judge_forward`."""
    return re.sub(r"[\W_]+", "_", name.casefold().replace(".-", ".last ")).strip("_")


def parsed(text: str) -> Any:
    """A list or object that a cell holds as text, as JSON or as pandas writes it. Else ABSENT."""
    if text.lstrip().startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
                return parse(text.strip())
    return ABSENT


def require_parsed(text: str, column: str) -> Any:
    """Like `parsed`, for a cell that must hold a list or an object."""
    if (value := parsed(text)) is ABSENT:
        raise Fault(f"{column} is not JSON (to ignore it, set columns.{column}=[])")
    return value


def value_at(value: Any, path: str) -> Any:
    """Follow a path such as `log.said.1` through objects, lists, and JSON that is held as text."""
    if not path:
        return value
    if isinstance(value, str):
        value = parsed(value)
    steps = path.split(".")
    if isinstance(value, list | tuple) and re.fullmatch(r"-?\d+", steps[0]):
        is_inside = -len(value) <= int(steps[0]) < len(value)
        return value_at(value[int(steps[0])], ".".join(steps[1:])) if is_inside else ABSENT
    if isinstance(value, dict):
        by_name = {plain_name(str(key)): each for key, each in value.items()}
        for taken in range(len(steps), 0, -1):  # A key may itself hold dots.
            if (key := plain_name(".".join(steps[:taken]))) in by_name:
                return value_at(by_name[key], ".".join(steps[taken:]))
    return ABSENT


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The path and value of everything in a row, with the first three items of each list."""
    if isinstance(value, str) and isinstance(inner := parsed(value), dict | list):
        value = inner
    if not isinstance(value, dict | list) or not value or path.count(".") >= DEEPEST:
        yield path, value
        return
    for key, each in value.items() if isinstance(value, dict) else enumerate(value[:3]):
        yield from leaves(each, f"{path}.{key}" if path else str(key))
