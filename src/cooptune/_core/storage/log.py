"""An append-only JSONL log that survives being killed mid-write."""

import json
import mmap
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.files import reading


def read_log(path: Path) -> Iterator[dict[str, Any]]:
    """The records of a log, if it exists. A last line with no line end is torn, and skipped."""
    if not path.exists():
        return
    with reading(path), path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n") or not line.strip():
                continue
            try:
                record = json.loads(line)
            except ValueError:
                record = None
            if not isinstance(record, dict):
                raise CooptuneError(
                    f"{path}, line {number} is not a JSON record. Delete that line and all "
                    "after it; the same command will then redo that work."
                )
            yield record


class Log:
    """Appends records from any thread. Opening it cuts off a torn last line."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        if path.exists() and path.stat().st_size:
            with path.open("r+b") as file:
                with mmap.mmap(file.fileno(), 0) as content:
                    whole = content.rfind(b"\n") + 1
                file.truncate(whole)

    def append(self, records: Iterable[dict[str, Any]]) -> None:
        with self._lock, self._path.open("ab") as file:
            file.writelines(json.dumps(record).encode() + b"\n" for record in records)
