"""Reading a user's rows of a known shape, from any file format that traces may have."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from cooptune._core.errors import CooptuneError
from cooptune.traces.importers.formats import SUFFIXES, file_rows, suffix_of
from cooptune.traces.importers.paths import plain_name
from cooptune.traces.importers.rows import Fault, Table
from cooptune.traces.sft import first_problem

log = logging.getLogger(__name__)

Shape = TypeVar("Shape", bound=BaseModel)


def read_shaped(path: Path, shape: type[Shape], encoding: str, most: int) -> list[Shape]:
    """The rows of a file, or of a folder's files. One that does not fit `shape` is an error."""
    files = (
        sorted(f for f in path.iterdir() if suffix_of(f) in SUFFIXES) if path.is_dir() else [path]
    )
    needed = [name for name, field in shape.model_fields.items() if field.is_required()]
    table = Table(lambda cells: set(needed) <= set(map(plain_name, cells)), log.warning, encoding)
    rows: list[Shape] = []
    for file in files:
        for row in file_rows(file, table):
            try:
                rows += (shape.model_validate(dict(_cells(each))) for each in row.records())
            except (Fault, ValidationError) as error:
                problem = first_problem(error) if isinstance(error, ValidationError) else error
                raise CooptuneError(
                    f"{file}, {row.unit} {row.number}: {problem}. Each row needs "
                    f"{', '.join(needed)}."
                ) from None
            if len(rows) > most:
                raise CooptuneError(f"{path} is over the limit of {most:,} rows. Give fewer.")
    if not rows:
        raise CooptuneError(f"{path} holds no rows. Each needs {', '.join(needed)}.")
    return rows


def _cells(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Without the empty ones, which a table has where a JSON object has no key."""
    for name, value in record.items():
        value = value.strip() if isinstance(value, str) else value
        if value not in (None, "") and value == value:  # pandas saves a missing value as NaN.
            yield plain_name(name), value
