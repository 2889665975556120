"""A second file, whose rows add columns to those of the traces that share their key."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune.traces.importers.config import JoinConfig
from cooptune.traces.importers.formats import file_rows
from cooptune.traces.importers.move_words import as_key
from cooptune.traces.importers.paths import ABSENT, plain_name, value_at
from cooptune.traces.importers.rows import Fault, Table

log = logging.getLogger(__name__)


class JoinedFile:
    """All its rows in memory, by their key."""

    def __init__(self, config: JoinConfig, encoding: str) -> None:
        path = Path(config.file)
        # A key inside an element, such as `rounds.*.id`, is `id` in a file of flat rows.
        names = config.file_key or [key.rpartition("*.")[2] for key in config.key]
        wanted = set(map(plain_name, names))
        table = Table(lambda cells: wanted <= set(map(plain_name, cells)), log.warning, encoding)
        self._rows: dict[tuple[str, ...], dict[str, Any]] = {}
        for row in file_rows(path, table):
            try:
                for record in row.records():
                    self._add(record, names)
            except Fault as fault:
                raise CooptuneError(f"{path}, {row.unit} {row.number}: {fault}.") from None

    def _add(self, record: dict[str, Any], names: Sequence[str]) -> None:
        key = [value_at(record, name) for name in names]
        if ABSENT in key:
            absent = names[key.index(ABSENT)]
            raise Fault(f"no column '{absent}' to join by. Name it with join.file_key")
        if self._rows.setdefault(tuple(map(as_key, key)), record) != record:
            raise Fault("an earlier row has the same key. Add a column to join.key, as in a,b")

    def row_of(self, key: Sequence[Any]) -> dict[str, Any] | None:
        return self._rows.get(tuple(map(as_key, key)))
