"""`memsyco`: the benchmark's rows, run through the grid."""

from collections.abc import Sequence
from pathlib import Path

from cooptune._core.errors import CooptuneError
from cooptune.memory.benchmarks.grid.records import Item, sampled
from cooptune.memory.benchmarks.grid.runner import run_grid
from cooptune.memory.benchmarks.memsyco.config import CONFLICT, MemSycoConfig
from cooptune.memory.benchmarks.memsyco.rows import MemSycoRow, read_rows
from cooptune.memory.benchmarks.memsyco.scoring import MemSyco
from cooptune.models.interface import Message


def run_memsyco(path: Path, config: MemSycoConfig, output: Path) -> Path:
    """Answer and mark the rows in `path`, and return the path of the table."""
    items = list(map(_item, read_rows(path)))
    present = sorted({item.task for item in items})
    tasks: Sequence[str] = config.tasks or (present if config.judge else [CONFLICT])
    if absent := set(tasks).difference(present):
        raise CooptuneError(
            f"{path} has no rows of {absent.pop()}. Give its file, or other tasks and a judge."
        )
    if not config.judge and set(tasks) != {CONFLICT}:
        raise CooptuneError(f"Only {CONFLICT} can be marked without a judge. Give one.")
    benchmark = MemSyco(has_judge=bool(config.judge))
    return run_grid("memsyco", benchmark, sampled(items, tasks, config), config, output)


def _item(row: MemSycoRow) -> Item:
    exchanges: list[list[Message]] = []
    for turn in row.dialogue:
        if turn.role == "user" or not exchanges:
            exchanges.append([])
        exchanges[-1].append(turn.model_dump())
    return Item(row.id, row.task, exchanges, row.question, row.evaluation)
