"""Traces that are already in Python: dicts, a pandas DataFrame or a `datasets.Dataset`."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, groupby
from os import PathLike
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune.traces.episode import Episode
from cooptune.traces.importers.rows import SourceRow, Table


@dataclass(frozen=True, eq=False)
class RowsSource:
    """A copy of the caller's rows as lines of JSON, so that they read just as a file would."""

    name: str
    lines: list[str]

    def __str__(self) -> str:
        return f"The given table ({self.name})"

    def fingerprint(self) -> str:
        return hashlib.sha256("\n".join(self.lines).encode()).hexdigest()

    def rows(self, table: Table) -> Iterator[SourceRow]:
        return (SourceRow(number, line, "row") for number, line in enumerate(self.lines, 1))


def names_and_rows(given: Any) -> list[str | PathLike[str] | RowsSource]:
    """Sort what a caller gave into names of files and tables. Neighbouring dicts are one table."""
    if isinstance(given, Mapping) and not _is_splits(given):
        raise CooptuneError("Give traces as a list of dicts, with one dict for each trace.")
    is_single = isinstance(given, str | PathLike) or _is_table(given)
    items = [given] if is_single or not isinstance(given, Iterable) else given
    items = chain.from_iterable(map(_unpacked, items))
    found: list[str | PathLike[str] | RowsSource] = []

    def add(lines: Iterable[str]) -> None:
        tables = sum(isinstance(each, RowsSource) for each in found)
        found.append(RowsSource(f"rows-{tables + 1}" if tables else "rows", list(lines)))

    for are_rows, group in groupby(items, _is_row):
        if are_rows:
            add(map(_as_line, group))
            continue
        for item in group:
            if isinstance(item, str | PathLike):
                found.append(item)
            else:
                add(_table_lines(item))
    return found


def _unpacked(item: Any) -> list[Any]:
    if isinstance(item, Episode):
        return [trace.model_dump(exclude_none=True) for trace in item.decisions]
    return [item]


def _is_row(item: Any) -> bool:
    return isinstance(item, Mapping) and not _is_splits(item)


def _is_splits(item: Any) -> bool:
    return isinstance(item, Mapping) and _is_table(item)


def _is_table(item: Any) -> bool:
    """By its methods, since importing pandas and datasets takes seconds."""
    return hasattr(item, "with_format") or hasattr(item, "to_json")


def _table_lines(table: Any) -> Iterable[str]:
    if _is_splits(table):
        return chain.from_iterable(map(_table_lines, table.values()))
    if hasattr(table, "with_format"):
        return map(_as_line, table.with_format(None))
    if not hasattr(table, "columns"):
        raise CooptuneError(
            f"Cannot read traces from a {type(table).__name__}. Give paths, dicts, a DataFrame or "
            "a datasets.Dataset."
        )
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise CooptuneError(f"The DataFrame has two columns named '{repeated}'. Rename one.")
    return map(_as_line, table.astype(object).where(table.notna(), None).to_dict("records"))


def _as_line(row: Mapping[str, Any]) -> str:
    try:
        return json.dumps(dict(row), default=_as_json)
    except (TypeError, ValueError, RecursionError) as error:
        raise CooptuneError(f"A row of traces cannot be written as JSON: {error}.") from None


def _as_json(value: Any) -> Any:
    """NumPy's arrays and numbers as Python's, and anything else, such as a date, as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
