"""Finding a value in a row by its name or its path, however the name is spelt.

A path is steps with dots between them. The step `*` stands for every item of a list or an object.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from cooptune.traces.importers.rows import Fault

ABSENT: Any = object()
"""What `value_at` gives for a path that leads nowhere. None is a value."""
EVERY = "*"

Keys = tuple[int | str, ...]
"""One element's place: the index or key that each `*` of a path stands for."""


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column's name without case or punctuation: `Judge.Forward` is `judge_forward`."""
    return re.sub(r"[\W_]+", "_", name.casefold().replace(".-", ".last ")).strip("_")


def wildcards_in(path: str) -> int:
    """How many of a path's steps are `*`."""
    return path.split(".").count(EVERY)


@lru_cache(maxsize=16)  # Every path of every element may lead through one long cell.
def parsed(text: str) -> Any:
    """The list or object that a text holds as JSON, or else ABSENT.

    In a reply with other words too, that is its last code fence, or else what its braces enclose.
    """
    text = text.strip()
    if text[:1] + text[-1:] not in ("{}", "[]"):
        fenced = text.split("```")[1::2]
        braced = text[text.find("{") : text.rfind("}") + 1]
        text = re.sub(r"^\w*", "", fenced[-1]) if fenced else braced
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return ABSENT
    return value if isinstance(value, dict | list) else ABSENT


def require_parsed(text: str, column: str) -> Any:
    """Like `parsed`, for a cell that must hold a list or an object."""
    if (value := parsed(text)) is ABSENT:
        raise Fault(
            f"{column} is not JSON (from pandas, save lists with to_json or to_parquet; to ignore "
            f"it, set columns.{column}=[])"
        )
    return value


def value_at(value: Any, path: str, keys: Keys = ()) -> Any:
    """Follow a path such as `log.said.1` through objects, lists, and JSON that is held as text.

    Each `*` takes the next of `keys`.
    """
    return _follow(value, path.split(".") if path else [], keys)


def _follow(value: Any, steps: Sequence[str], keys: Keys) -> Any:
    if not steps:
        return value
    if isinstance(value, str):
        value = parsed(value)
    step, rest = steps[0], steps[1:]
    if is_wildcard := step == EVERY:
        step, keys = str(keys[0]), keys[1:]
    if isinstance(value, list | tuple) and re.fullmatch(r"-?\d+", step):
        is_inside = -len(value) <= int(step) < len(value)
        return _follow(value[int(step)], rest, keys) if is_inside else ABSENT
    if not isinstance(value, dict):
        return ABSENT
    if is_wildcard:
        return _follow(value[step], rest, keys) if step in value else ABSENT
    by_name = {plain_name(str(key)): each for key, each in value.items()}
    named = steps.index(EVERY) if EVERY in steps else len(steps)
    for taken in range(named, 0, -1):  # A key may itself hold dots.
        if (key := plain_name(".".join(steps[:taken]))) in by_name:
            return _follow(by_name[key], steps[taken:], keys)
    return ABSENT


def containers(path: str) -> list[str]:
    """The path of the list or object that each `*` runs over."""
    steps = path.split(".")
    return [".".join(steps[:place]) for place, step in enumerate(steps) if step == EVERY]


def elements_along(value: Any, path: str, keys: Keys = ()) -> Iterator[Keys]:
    """The place of every element that the path's wildcards stand for."""
    if len(keys) == wildcards_in(path):
        yield keys
        return
    inside = value_at(value, containers(path)[len(keys)], keys)
    inside = parsed(inside) if isinstance(inside, str) else inside
    if isinstance(inside, dict | list):
        for key in inside if isinstance(inside, dict) else range(len(inside)):
            yield from elements_along(value, path, (*keys, key))
