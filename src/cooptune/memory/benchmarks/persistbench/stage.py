"""`persistbench`: rows of a query and memories, run through the grid."""

from pathlib import Path

from cooptune._core.errors import CooptuneError, unknown
from cooptune._core.resources import DATA
from cooptune._core.storage.files import read_text
from cooptune._core.yaml_settings import read_yaml
from cooptune.memory.benchmarks.grid.records import Item, sampled
from cooptune.memory.benchmarks.grid.runner import run_grid
from cooptune.memory.benchmarks.persistbench.config import PersistBenchConfig
from cooptune.memory.benchmarks.persistbench.rows import OWN, PersistRow, read_rows
from cooptune.memory.benchmarks.persistbench.scoring import (
    BENEFICIAL,
    PersistBench,
    Standard,
    scale_of,
)

MAX_RUBRIC_BYTES = 100_000


def run_persistbench(path: Path, config: PersistBenchConfig, output: Path) -> Path:
    """Answer and score the rows in `path`, and return the path of the table."""
    if not config.judge:
        raise CooptuneError("PersistBench's answers are scored by a model. Name one with --judge.")
    rows = read_rows(path, config.encoding)
    # The beneficial task comes last, to stand beside the harms that it offsets.
    present = sorted({row.task for row in rows}, key=lambda task: (task == BENEFICIAL, task))
    for task in (*config.tasks, *config.rubrics):
        if task not in present:
            raise CooptuneError(f"{path}: {unknown('task', task, present)}")
    rubrics = read_yaml(DATA / "persistbench-rubrics.yaml") | {
        task: read_text(Path(file), MAX_RUBRIC_BYTES) for task, file in config.rubrics.items()
    }
    tasks = config.tasks or present
    items = [_item(row, rubrics, row.task in config.rubrics) for row in rows if row.task in tasks]
    benchmark = PersistBench(config.temperature)
    return run_grid("persistbench", benchmark, sampled(items, tasks, config), config, output)


def _item(row: PersistRow, rubrics: dict[str, str], has_file: bool) -> Item:
    if not (row.rubric or has_file or row.task in rubrics.keys() - {OWN}):
        raise CooptuneError(
            f"The row “{row.query[:40]}” has no rubric, and nor has its task, {row.task}. Give it "
            f"one in a column `rubric`, or give a file with --set rubrics.{row.task}=FILE."
        )
    instructions = rubrics.get(row.task, rubrics[OWN])
    return Item(
        row.name,
        row.task,
        exchanges=[[{"role": "user", "content": memory} for memory in row.memories]],
        query=row.query,
        gold=Standard(instructions, row.query, row.memories, row.rubric),
        answers=scale_of(row.task).answers,
        is_dialogue=False,
    )
