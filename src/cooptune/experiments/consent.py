"""A recipe or study may be anyone's. So it runs code, or chooses a key, only with consent."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.given import Given
from cooptune._core.settings import merge, split_commas


class NeedsTrust(CooptuneError):
    """A file names code or a key's variable, and the user has not said that they trust it."""


def require_consent(
    file: str | Path, values: Mapping[str, Any], code: Iterable[str], overrides: Mapping[str, Any]
) -> None:
    """Refuse whatever of `code`, and of the keys in `values`, the user did not name themselves."""
    own = list(_leaves(merge({}, overrides)))
    named = {part for _, text in own for part in (text, *split_commas(text))}
    wishes = [
        f"run the Python code in {reference}"
        for reference in code
        if not isinstance(reference, Given) and reference not in named
    ]
    # A key that the user names for one model is no consent to send it to another.
    wishes += [
        f"send the key in {text} to a server"
        for keys, text in _leaves(values)
        if "api_key_env" in keys[-1:] and (keys, text) not in own
    ]
    if wishes:
        raise NeedsTrust(
            f"{file} would {', and '.join(dict.fromkeys(wishes))}. If you trust it, add --trust, "
            "or trust=True in Python."
        )


def _leaves(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Every value in some settings that can be read as text, with the keys that lead to it."""
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _leaves(each, (*keys, key))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _leaves(each, keys)
    elif isinstance(value, str | bytes | Path):
        yield keys, str(value)
