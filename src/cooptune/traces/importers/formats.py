"""The rows of a file, whatever its format. What the columns mean is not decided here."""

import codecs
import csv
import gzip
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.files import reading
from cooptune.traces.importers.binary_formats import binary_rows
from cooptune.traces.importers.limits import (
    FREE_EXPANSION,
    MAX_RECORD,
    MAX_WHOLE,
    MOST_EXPANSION,
    json_values,
    require_modest_expansion,
    too_large,
)
from cooptune.traces.importers.rows import (
    HEADER_WITHIN,
    Fault,
    SourceRow,
    Table,
    distinct_names,
)

LONGEST_ROW = 5 * MAX_RECORD
"""Characters in a table's row, whose cells may span lines."""

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".xlsx", ".eval")
_LISTS_OF_ROWS = ("traces", "data", "rows", "records", "items", "samples")
_DELIMITERS = ",;\t|"


def suffix_of(path: Path) -> str:
    """The suffix that tells a file's format, under any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def file_rows(path: Path, table: Table) -> Iterator[SourceRow]:
    """The rows of a file, read one at a time in the format that its suffix names."""
    suffix = suffix_of(path)
    if suffix not in SUFFIXES:
        raise CooptuneError(
            f"Cannot tell the format of {path}. Its name must end in {', '.join(SUFFIXES)}, "
            "with or without .gz."
        )
    opener: Any = open
    if path.suffix.lower() == ".gz":
        opener = gzip.open
        _require_modest_start(path)
    if suffix in (".parquet", ".xlsx", ".eval"):
        with reading(path), opener(path, "rb") as file:
            yield from binary_rows(suffix, path, file, table)
        return
    encoding = "utf-8-sig" if codecs.lookup(table.encoding).name == "utf-8" else table.encoding
    with reading(path), opener(path, "rt", encoding=encoding) as file:
        try:
            if suffix == ".json":
                yield from _json_rows(path, file, table)
            elif suffix in (".csv", ".tsv"):
                yield from _table_rows(path, file, table)
            else:
                yield from _jsonl_rows(path, file)
        except UnicodeError:
            raise CooptuneError(
                f"{path} is not {table.encoding.upper()} text. Name its encoding, such as with "
                "--set encoding=cp1252 or utf-16, or save it as UTF-8."
            ) from None


def _require_modest_start(path: Path) -> None:
    """Only its start is tried. The rest is read a row at a time, or under a limit of its own."""
    with reading(path), path.open("rb") as packed:
        start = packed.read(FREE_EXPANSION // MOST_EXPANSION)
        # A modest start runs out before it has unpacked to that much.
        with suppress(EOFError, gzip.BadGzipFile), gzip.open(io.BytesIO(start)) as file:
            require_modest_expansion(path, len(start), file.seek(FREE_EXPANSION + 1))


def _lines(path: Path, file: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD + 1), ""), 1):
        if len(line) > MAX_RECORD:
            raise too_large(f"{path}, line {number}")
        yield line


def _jsonl_rows(path: Path, file: IO[str]) -> Iterator[SourceRow]:
    return (
        SourceRow(number, line) for number, line in enumerate(_lines(path, file), 1) if line.strip()
    )


def _json_rows(path: Path, file: IO[str], table: Table) -> Iterator[SourceRow]:
    values = list(json_values(path, file.read(MAX_WHOLE + 1)))
    content = values[0] if len(values) == 1 else values
    if isinstance(content, dict):
        keys = [key for key in _LISTS_OF_ROWS if key not in table.first_steps]
        lists = [content[key] for key in keys if isinstance(content.get(key), list)]
        content = lists[0] if len(lists) == 1 else [content]
    items = content if isinstance(content, list) else [content]
    if items and all(
        isinstance(item, dict) and item.keys() == {"role", "content"} for item in items
    ):
        items = [items]  # The whole file is one chat.
    for number, item in enumerate(items, 1):
        yield SourceRow(number, item if isinstance(item, dict | list) else None, "item")


def _table_rows(path: Path, file: IO[str], table: Table) -> Iterator[SourceRow]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    lines = _lines(path, file)
    top, size = list[str](), 0
    while len(top) < HEADER_WITHIN and size < LONGEST_ROW and (line := next(lines, "")):
        top.append(line)
        size += len(line)
    if not any(map(str.strip, top)):
        return
    start, delimiter = _find_header(top, table)
    if any(line.strip(_DELIMITERS + " \n") for line in top[:start]):
        table.note(f"{path.name}: the header is on line {start + 1}; what precedes it is not read.")
    rest = chain(top[start:], lines)
    records = _records(path, rest, delimiter, start)
    header = next(records)[1]
    names = distinct_names(path, header)
    after_blank = False
    for number, cells in records:
        filled = [cell for cell in cells if cell.strip()]
        if not filled or cells == header:
            after_blank = not filled
            continue
        # A section's title stands alone on its line, where a sparse row still has its commas.
        if start and after_blank and len(cells) == 1 < len(header):
            unread = 1 + sum(1 for _ in rest)
            table.note(
                f"{path.name}: another section starts on line {number}, and its {unread:,} lines "
                "are not read."
            )
            return
        after_blank = False
        if len(cells) < len(names) or any(map(str.strip, cells[len(header) :])):
            yield SourceRow(number, Fault(f"{len(cells)} cells where the header has {len(header)}"))
        else:
            yield SourceRow(number, dict(zip(header, cells, strict=False)))


def _find_header(lines: list[str], table: Table) -> tuple[int, str]:
    """The first line that names a text column, else the first of all; and its delimiter."""
    first = None
    for number, line in enumerate(lines):
        splits = {mark: next(csv.reader([line], delimiter=mark), []) for mark in _DELIMITERS}
        delimiter = max(splits, key=lambda mark: len(splits[mark]))
        names = [cell for cell in splits[delimiter] if cell.strip()]
        # A lone word further down is a title or prose, so one column must start the file.
        if len(names) > 1 and table.is_header(names):
            return number, delimiter
        if names and not first:
            first = number, delimiter
            if len(splits[delimiter]) == 1 and names[0].strip().casefold() == "response":
                break
    return first or (0, ",")


def _records(
    path: Path, lines: Iterator[str], delimiter: str, skipped: int
) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts. Strict, or a stray quote would swallow rows."""
    number, size = skipped + 1, 0

    def measured() -> Iterator[str]:
        nonlocal size
        for line in lines:
            if (size := size + len(line)) > LONGEST_ROW:
                raise too_large(f"{path}, line {number}")
            yield line

    reader = csv.reader(measured(), delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        for cells in reader:
            yield number, cells
            number, size = skipped + reader.line_num + 1, 0
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_large(f"{path}, line {number}") from None
        raise CooptuneError(
            f'{path}, line {number}: broken quoting ({error}). A " inside a cell is written "".'
        ) from None
