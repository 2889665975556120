"""Tables as CSV files."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cooptune._core.storage.files import write_text


def as_csv(rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None) -> str:
    """Rows as CSV text, with six significant digits. `columns` gives an empty table its header."""
    import pandas as pd

    # As objects, or a column of whole numbers with a gap would turn into floats.
    table = pd.DataFrame(list(rows), columns=columns, dtype=object)
    exact = table.map(lambda value: f"{value:.6g}" if isinstance(value, float) else value)
    return exact.to_csv(index=False, lineterminator="\n")


def write_csv(
    path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None
) -> None:
    """Replace a file with these rows, in one step."""
    write_text(path, as_csv(rows, columns))
