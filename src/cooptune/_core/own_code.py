"""The user's own strategies, memory policies, scorers and models, as settings.

A manifest holds settings as text. So own code is named by text, as `FILE.py:FUNCTION` or
`MODULE:FUNCTION`, or it is a `Given`: a name that carries the object itself. Reading a name never
runs anything. Only `load_function` does.
"""

import inspect
import pkgutil
import re
import runpy
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from cooptune._core.errors import CooptuneError, unknown
from cooptune._core.fingerprints import function_digest
from cooptune._core.given import GIVEN_PREFIX, Given
from cooptune._core.storage.files import sha256


def as_reference(code: object) -> str:
    """A name as it is, or a function as a `Given`."""
    if isinstance(code, str):
        return code
    if not callable(code):
        raise ValueError("give a name or a function")
    inner = code.func if isinstance(code, partial) else code
    name = getattr(code, "__name__", None) or getattr(inner, "__name__", type(code).__name__)
    if not re.fullmatch(r"\w[\w-]*", name):
        raise ValueError("a function is known by its name, so define it with `def`")
    return Given(GIVEN_PREFIX + name, code)


NameOrFunction = Annotated[
    str | Callable[..., Any], PlainValidator(as_reference), PlainSerializer(lambda name: name)
]
"""A setting that takes either. Once it is validated, it is always text."""


def function_name(reference: str) -> str:
    """What own code is called in results, which leave out the path of its file."""
    return reference.rpartition(":")[2]


def load_function(reference: str, setting: str, parameters: Sequence[str]) -> Callable[..., Any]:
    """The function that a reference stands for, which must take these parameters.

    `setting` is the key to name in an error.
    """
    function = find_code(reference, setting)
    try:
        with suppress(ValueError):  # Some built-in functions have no signature.
            inspect.signature(function).bind(*parameters)
    except TypeError:
        raise CooptuneError(
            f"{setting}: {function_name(reference)} must be a function of "
            f"({', '.join(parameters)})."
        ) from None
    return function


def find_code(reference: str, setting: str) -> Any:
    """The object that a reference stands for. `setting` is the key to name in an error."""
    name = function_name(reference)
    if isinstance(reference, Given):
        return reference.value
    if reference.startswith(GIVEN_PREFIX):
        raise CooptuneError(f"{setting}: {name} was passed as a Python function. Pass it again.")
    try:
        if not (file := _file_of(reference)):
            return pkgutil.resolve_name(reference)
        defined = _run_file(file.resolve())
    except Exception as error:
        raise CooptuneError(
            f"{setting}: cannot load {reference} ({type(error).__name__}: {error}). Give "
            "FILE.py:FUNCTION, or MODULE:FUNCTION for an installed module."
        ) from error
    if name not in defined:
        functions = (key for key, value in defined.items() if callable(value) and key[0] != "_")
        raise CooptuneError(
            f"{setting}: cannot load {reference}. {unknown('function', name, functions)}"
        )
    return defined[name]


def _file_of(reference: str) -> Path | None:
    place = Path(reference.rpartition(":")[0])
    return place if place.suffix == ".py" else None


@cache
def _run_file(path: Path) -> dict[str, Any]:
    return runpy.run_path(str(path))


def forget_loaded_files() -> None:
    """Call it as a stage begins. An edit then reaches the next stage, and never a running one."""
    _run_file.cache_clear()


def code_digest(reference: str, setting: str) -> str:
    """A hash by which a folder knows the code again, so that an edit cannot extend an old run."""
    if file := _file_of(reference):
        return sha256(file)
    return function_digest(find_code(reference, setting))
