"""Tables as CSV files."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cooptune._core.storage.files import write_text


def write_csv(
    path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None
) -> None:
    # As objects, or a column of whole numbers with a gap would turn into floats.
    table = pd.DataFrame(list(rows), columns=columns, dtype=object)
    exact = table.map(lambda value: f"{value:.6g}" if isinstance(value, float) else value)
    write_text(path, exact.to_csv(index=False, lineterminator="\n"))
