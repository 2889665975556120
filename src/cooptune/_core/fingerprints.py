"""Telling whether a function that was passed from Python is still the same one."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from types import CodeType, FunctionType
from typing import Any

_PLAIN = (str, bytes, int, float, type(None))
DEEPEST = 8
"""Levels of values within values. This also ends a function that refers to itself."""


def function_digest(function: Callable[..., Any]) -> str:
    """A hash of a function's source, and of the values and functions that are bound to it.

    Of its module's globals, it covers the numbers, texts, tuples and functions that it names.
    """
    return hashlib.sha256(repr(_described(function, DEEPEST)).encode()).hexdigest()


def object_digest(instance: object) -> str:
    """The same for an object: of its attributes, and of what its classes define."""
    defined = (
        vars(kind) for kind in type(instance).__mro__ if not kind.__module__.startswith("cooptune")
    )
    parts = [
        {k: v for k, v in each.items() if isinstance(v, FunctionType) or k[0] != "_"}
        for each in defined
    ]
    return hashlib.sha256(repr(_described([parts, vars(instance)], DEEPEST)).encode()).hexdigest()


def _described(value: Any, depth: int) -> object:
    """The value as plain data, with nothing that differs between processes."""
    if isinstance(value, _PLAIN):
        return value
    if not depth:
        return type(value).__name__
    inner = partial(_described, depth=depth - 1)
    if isinstance(value, Mapping):
        return [(inner(key), inner(each)) for key, each in value.items()]
    if isinstance(value, list | tuple | range):
        return list(map(inner, value))
    if isinstance(value, set | frozenset):
        return sorted(repr(inner(each)) for each in value)
    if isinstance(value, CodeType):
        return _source_of(value) or [value.co_code, value.co_names, inner(value.co_consts)]
    if parts := _parts_of_callable(value):
        return list(map(inner, parts))
    return type(value).__name__


def _parts_of_callable(value: Any) -> list[Any]:
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, _public_attributes(value.__self__)]
    if isinstance(value, FunctionType):
        return [value.__code__, value.__defaults__, value.__kwdefaults__, _names_used_by(value)]
    if wrapped := getattr(value, "__wrapped__", None):
        return [wrapped]
    if callable(value) and isinstance(call := type(value).__call__, FunctionType):
        return [call, _public_attributes(value)]
    return []


def _names_used_by(function: FunctionType) -> dict[str, Any]:
    used = inspect.getclosurevars(function)
    # A global list or dict is more often a log of calls than a setting.
    settled = {
        name: value
        for name, value in used.globals.items()
        if isinstance(value, (*_PLAIN, tuple))
        or (isinstance(value, FunctionType) and value.__module__ == function.__module__)
    }
    return dict(sorted({**settled, **used.nonlocals}.items()))


def _public_attributes(owner: Any) -> dict[str, Any]:
    attributes = getattr(owner, "__dict__", {})
    return {name: value for name, value in attributes.items() if not name.startswith("_")}


def _source_of(code: CodeType) -> str | None:
    try:
        return inspect.getsource(code)
    except OSError:  # It was typed at a prompt.
        return None
