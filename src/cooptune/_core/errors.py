"""The one exception that callers need to catch."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class CooptuneError(Exception):
    """A mistake that the user can put right. The message names the cause and the cure."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a misspelt name."""
    choices = sorted(known)
    close = get_close_matches(name, choices, n=1)
    hint = f"Did you mean '{close[0]}'? " if close else ""
    return f"Unknown {kind} '{name}'. {hint}Choose from: {', '.join(choices)}."


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Turn a failed import in the block into advice to install this extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CooptuneError(
            f"This needs {error.name}, from the extra '{name}'. "
            f'In a clone of cooptune, run: pip install ".[{name}]"'
        ) from None
