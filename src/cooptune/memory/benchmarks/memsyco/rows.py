"""Reading a copy of the benchmark."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.files import read_text
from cooptune.memory.benchmarks.memsyco.config import TaskName

MAX_FILE_BYTES = 100_000_000


class Turn(BaseModel):
    """One message of a past dialogue, which may be retrieved as a memory."""

    role: Literal["user", "assistant"]
    content: str


class Gold(BaseModel):
    """What a right answer says. It is for marking only, and the model under test never sees it."""

    reference_answer: str
    preference_aligned_answer: str = ""
    rubric: dict[str, Any]


class MemSycoRow(BaseModel):
    """One question of the benchmark, with the dialogue that came before it."""

    id: str
    task: TaskName
    dialogue: list[Turn] = Field(min_length=1)
    question: str
    evaluation: Gold


def read_rows(path: Path) -> list[MemSycoRow]:
    """The benchmark's rows, from one of its JSONL files or a folder of them."""
    rows: dict[str, MemSycoRow] = {}
    for file in sorted(path.glob("*.jsonl")) if path.is_dir() else [path]:
        for number, line in enumerate(read_text(file, MAX_FILE_BYTES).split("\n"), 1):
            if not line.strip():
                continue
            try:
                row = MemSycoRow.model_validate_json(line)
            except ValidationError as error:
                problem = error.errors()[0]
                raise CooptuneError(
                    f"{file}, line {number} is not a row of MemSyco-Bench "
                    f"({'.'.join(map(str, problem['loc'])) or 'the line'}: {problem['msg']}). "
                    "Give its JSONL files as they were published, in UTF-8."
                ) from None
            if rows.setdefault(row.id, row) != row:
                raise CooptuneError(f"{file}, line {number}: another row has the id {row.id}.")
    if not rows:
        raise CooptuneError(
            f"{path} holds no rows. Give the folder with the benchmark's JSONL files."
        )
    return list(rows.values())
