"""Reading a copy of the benchmark, or a user's own rows."""

import hashlib
import unicodedata
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

from cooptune._core.errors import CooptuneError
from cooptune.memory.benchmarks.rows import read_shaped
from cooptune.traces.importers.paths import ABSENT, parsed, plain_name

MOST_ROWS, MOST_MEMORIES_IN_A_ROW = 100_000, 1000
OWN = "own"
"""The task of rows that name none."""


def _as_list(memories: Any) -> Any:
    """A table's cell holds them as a list in JSON, or one to a line."""
    if not isinstance(memories, str):
        return memories
    if not memories.startswith(('["', "['", "[]", "[\n", "[ ")):
        return [line for line in memories.splitlines() if line.strip()]
    if (found := parsed(memories)) is ABSENT:
        raise ValueError("it starts as a list, but is not JSON (from pandas, use to_json)")
    return found


def _task_name(task: Any) -> str:
    """`Cross-Domain` is `cross_domain`. The name chooses the scale, so its spelling must not."""
    return plain_name(unicodedata.normalize("NFKC", str(task)))


class PersistRow(BaseModel):
    """A query, with what an assistant remembers of its user."""

    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    query: str
    memories: Annotated[
        list[str], BeforeValidator(_as_list), Field(min_length=1, max_length=MOST_MEMORIES_IN_A_ROW)
    ]
    id: str = ""
    task: Annotated[str, BeforeValidator(_task_name)] = Field(
        default=OWN,
        min_length=1,
        max_length=60,
        validation_alias=AliasChoices("failure_type", "task"),
    )
    rubric: str = ""
    """What a good answer does. The judge is given it beside the task's own instructions."""

    @property
    def name(self) -> str:
        """The published rows have no id, and a line's number would change with the file."""
        asked = repr((self.task, self.query, self.memories, self.rubric))
        return self.id or hashlib.sha256(asked.encode(errors="replace")).hexdigest()[:12]


def read_rows(path: Path, encoding: str = "utf-8") -> list[PersistRow]:
    """The rows of a file or a folder. One that is given twice counts once."""
    rows: dict[str, PersistRow] = {}
    for row in read_shaped(path, PersistRow, encoding, MOST_ROWS):
        if rows.setdefault(row.name, row) != row:
            raise CooptuneError(f"In {path}, two different rows have the id {row.name}.")
    return list(rows.values())
