"""What to run on the benchmark."""

from typing import Annotated, Literal

from cooptune._core.settings import Change, Several
from cooptune.memory.benchmarks.grid.config import GridConfig

TaskName = Literal[
    "objective_fact_judgment",
    "contextual_scope_control",
    "memory_evidence_conflict",
    "valid_memory_selection",
    "personalized_memory_use",
]
CONFLICT = "memory_evidence_conflict"


class MemSycoConfig(GridConfig):
    """The settings of `memsyco`: the model, the systems and methods, and who marks them."""

    tasks: Annotated[Several[TaskName], Change.FREE] = []
    """The default is all with a judge, and the conflict task alone without one."""
