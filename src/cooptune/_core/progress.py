"""Progress bars with an ETA, on standard error."""

import os
import sys
from typing import Any

from tqdm import tqdm

from cooptune._core import processes


def progress_bar(description: str, total: int | None, unit: str, done: int = 0) -> Any:
    """A tqdm bar that starts at `done`. Only the main process shows it."""
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        unit=f" {unit}",
        smoothing=0,  # Batches finish in bursts, so only the overall mean gives a steady ETA.
        miniters=1,
        mininterval=0.2 if sys.stderr.isatty() else 20,
        delay=1,
        dynamic_ncols=True,
        disable=not processes.is_main() or bool(os.environ.get("TQDM_DISABLE")),
    )
