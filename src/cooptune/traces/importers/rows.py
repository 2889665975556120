"""A record of a source before it is understood, and what the readers of formats share."""

import json
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune.traces.importers.limits import MOST_COLUMNS

HEADER_WITHIN = 1000
"""Lines of a table that are searched for its header."""


@dataclass(frozen=True)
class SourceRow:
    """One record of a source, with its place there for messages."""

    number: int
    content: Any
    """A dict or a list of them; a line of JSON, to parse if the row is wanted; or a `Fault`."""
    unit: str = "line"

    def parsed(self) -> Any:
        """Its content as data."""
        content = self.content
        if isinstance(content, Fault):
            raise content
        if isinstance(content, str):
            try:
                content = json.loads(content)
            except (ValueError, RecursionError) as error:
                raise Fault(f"broken JSON ({getattr(error, 'msg', 'too deep')})") from None
        return content

    def records(self) -> list[dict[str, Any]]:
        """Its object, or each object of its list."""
        return records_in(self.parsed())


def records_in(content: Any) -> list[dict[str, Any]]:
    """A parsed row as a list of objects."""
    records = content if isinstance(content, list) else [content]
    if not all(isinstance(record, dict) for record in records):
        raise Fault("not a JSON object")
    return records


class Fault(ValueError):
    """Why one row cannot be read."""


@dataclass(frozen=True)
class Table:
    """What reading a file needs from its caller."""

    is_header: Callable[[list[str]], bool]
    note: Callable[[str], None]
    encoding: str = "utf-8"
    first_steps: Collection[str] = ()
    """Of the user's paths. A .json file's list under such a key is not taken for its rows."""


def distinct_names(path: Path, header: list[str]) -> list[str]:
    """The names in a table's header. One that is given twice is refused."""
    if len(header) > MOST_COLUMNS:
        raise CooptuneError(f"{path} is over the limit of {MOST_COLUMNS:,} columns. Keep fewer.")
    names = [name.strip().casefold() for name in header if name.strip()]
    if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
        raise CooptuneError(f"{path} has two columns named '{repeated.pop()}'. Rename one.")
    return names
