"""The rows of files that are not text: Parquet, Excel workbooks and Inspect's logs."""

import sys
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from cooptune._core.errors import CooptuneError, needs_extra
from cooptune.traces.importers.limits import MAX_WHOLE, json_values, require_modest_expansion
from cooptune.traces.importers.rows import HEADER_WITHIN, SourceRow, Table, distinct_names

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile  # Inspect compresses its logs with Zstandard.

LARGEST_WORKBOOK = 100_000_000
"""Bytes once unpacked. Its texts are all read at once."""


def binary_rows(suffix: str, path: Path, file: IO[bytes], table: Table) -> Iterator[SourceRow]:
    """The rows of an open file in the format that `suffix` names."""
    if suffix == ".xlsx":
        try:
            yield from _workbook_rows(path, file, table)
        except CooptuneError:
            raise
        except Exception as error:  # It may fail in zipfile, in the XML parser or in openpyxl.
            raise CooptuneError(f"{path} is not a sound Excel workbook: {error}.") from None
    else:
        yield from (_parquet_rows if suffix == ".parquet" else _inspect_rows)(path, file)


def _parquet_rows(path: Path, file: IO[bytes]) -> Iterator[SourceRow]:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(file)
        for group in map(table.metadata.row_group, range(table.num_row_groups)):
            columns = list(map(group.column, range(group.num_columns)))
            # A run of equal values is stored as one, and takes 8 bytes each when it is read.
            unpacked = sum(max(c.total_uncompressed_size, 8 * c.num_values) for c in columns)
            require_modest_expansion(path, sum(c.total_compressed_size for c in columns), unpacked)
        batches = table.iter_batches(16)  # One stored text may stand in every row of a batch.
        records = chain.from_iterable(batch.to_pylist() for batch in batches)
        yield from (SourceRow(number, record, "row") for number, record in enumerate(records, 1))
    except pyarrow.ArrowException as error:
        raise CooptuneError(f"{path} is not a sound Parquet file: {error}") from None


def _inspect_rows(path: Path, file: IO[bytes]) -> Iterator[SourceRow]:
    try:
        with zipfile.ZipFile(file) as archive:
            # A sample that was run again is in it twice, and the later one counts.
            samples = {each.filename: each for each in archive.infolist()}
            wanted = [samples[name] for name in sorted(samples) if name.startswith("samples/")]
            _require_modest(path, wanted)
            for number, sample in enumerate(wanted, 1):
                with archive.open(sample) as content:
                    text = content.read(MAX_WHOLE + 1).decode()
                for value in json_values(f"{path}, sample {number}", text):
                    yield SourceRow(number, value, "sample")
    except zipfile.BadZipFile as error:
        raise CooptuneError(f"{path} is not a sound Inspect log: {error}.") from None


def _require_modest(path: Path, members: list[Any]) -> None:
    """By the sizes that an archive states. No more than those is ever unpacked."""
    packed = sum(each.compress_size for each in members)
    require_modest_expansion(path, packed, sum(each.file_size for each in members))


def _workbook_rows(path: Path, file: IO[bytes], table: Table) -> Iterator[SourceRow]:
    """Of every sheet that has a text column. If none has, of the first that holds anything."""
    with needs_extra("excel"):
        import openpyxl

    with zipfile.ZipFile(file) as archive:
        _require_modest(path, members := archive.infolist())
    if sum(each.file_size for each in members) > LARGEST_WORKBOOK:
        raise CooptuneError(
            f"{path} unpacks to over the limit of {LARGEST_WORKBOOK:,} bytes. Save it as CSV."
        )
    with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
        tops = {sheet: list(islice(_filled_rows(sheet), HEADER_WITHIN)) for sheet in book}
        headers = {
            sheet: header
            for sheet, top in tops.items()
            if (header := _find_header(top, table)) is not None
        }
        filled = [sheet for sheet, top in tops.items() if top]
        headers = headers or {sheet: tops[sheet][0] for sheet in filled[:1]}
        for sheet in filled:
            if sheet not in headers:
                table.note(f"{path.name}: the sheet '{sheet.title}' has no response column.")
                continue
            if headers[sheet] != tops[sheet][0]:
                table.note(f"{path.name}: what precedes row {headers[sheet][0]} is not read.")
            yield from _sheet_rows(path, sheet, *headers[sheet], is_named=len(headers) > 1)


def _filled_rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would hide rows.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = ["" if value is None else str(value) for value in values]
        if any(map(str.strip, cells)):
            yield number, cells


def _find_header(top: list[tuple[int, list[str]]], table: Table) -> tuple[int, list[str]] | None:
    for number, cells in top:
        names = [cell for cell in cells if cell.strip()]
        # A lone word is a title, unless the whole sheet is one column.
        if table.is_header(names) and (names[1:] or all(len(each) == 1 for _, each in top)):
            return number, cells
    return None


def _sheet_rows(
    path: Path, sheet: Any, start: int, header: list[str], *, is_named: bool
) -> Iterator[SourceRow]:
    distinct_names(path, header)
    unit = f"sheet '{sheet.title}', row" if is_named else "row"
    for number, cells in _filled_rows(sheet):
        if number > start and cells != header:
            padded = chain(cells, [""] * len(header))
            yield SourceRow(number, dict(zip(header, padded, strict=False)), unit)
