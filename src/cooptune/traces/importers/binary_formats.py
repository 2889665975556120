"""The rows of files that are not text: Parquet, Excel workbooks and Inspect's logs."""

import sys
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from cooptune._core.errors import CooptuneError
from cooptune.traces.importers.formats import (
    HEADER_WITHIN,
    MAX_JSON,
    Fault,
    Row,
    Table,
    distinct_names,
)

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile  # Inspect compresses its logs with Zstandard.


def binary_rows(suffix: str, path: Path, file: IO[bytes], table: Table) -> Iterator[Row]:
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


def _parquet_rows(path: Path, file: IO[bytes]) -> Iterator[Row]:
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(file).iter_batches(256)
        records = chain.from_iterable(batch.to_pylist() for batch in batches)
        yield from (Row(number, record, "row") for number, record in enumerate(records, 1))
    except pyarrow.ArrowException as error:
        raise CooptuneError(f"{path} is not a sound Parquet file: {error}") from None


def _inspect_rows(path: Path, file: IO[bytes]) -> Iterator[Row]:
    try:
        with zipfile.ZipFile(file) as archive:
            # A sample that was run again is in it twice, and the later one counts.
            samples = {each.filename: each for each in archive.infolist()}
            wanted = (samples[name] for name in sorted(samples) if name.startswith("samples/"))
            for number, sample in enumerate(wanted, 1):
                if sample.file_size > MAX_JSON:
                    yield Row(number, Fault(f"over the limit of {MAX_JSON:,} bytes"), "sample")
                else:
                    yield Row(number, archive.read(sample).decode(errors="replace"), "sample")
    except zipfile.BadZipFile as error:
        raise CooptuneError(f"{path} is not a sound Inspect log: {error}.") from None


def _workbook_rows(path: Path, file: IO[bytes], table: Table) -> Iterator[Row]:
    """Of every sheet that has a text column. If none has, of the first that holds anything."""
    import openpyxl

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
) -> Iterator[Row]:
    distinct_names(path, header)
    unit = f"sheet '{sheet.title}', row" if is_named else "row"
    for number, cells in _filled_rows(sheet):
        if number > start and cells != header:
            padded = chain(cells, [""] * len(header))
            yield Row(number, dict(zip(header, padded, strict=False)), unit)
