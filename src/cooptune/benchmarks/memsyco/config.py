"""What to run on the benchmark."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from cooptune._core.settings import Change, OneOrMore, Several
from cooptune.memory.calibration.methods import MOST_MEMORIES
from cooptune.memory.calibration.standalone import CalibrationConfig
from cooptune.memory.config import METHODS, Method
from cooptune.models.budget import Budget
from cooptune.models.config import ModelConfig

TaskName = Literal[
    "objective_fact_judgment",
    "contextual_scope_control",
    "memory_evidence_conflict",
    "valid_memory_selection",
    "personalized_memory_use",
]
CONFLICT = "memory_evidence_conflict"


class MemSycoConfig(CalibrationConfig):
    """The settings of `memsyco`: the model, the methods to compare, and who marks them."""

    methods: Annotated[OneOrMore[Method], Change.FREE] = list(METHODS)
    """`none` shows the memories as they are."""
    judge: Annotated[ModelConfig | None, Change.FREE] = None
    """A model that marks each answer by its row's rubric."""
    tasks: Annotated[Several[TaskName], Change.FREE] = []
    """The default is all with a judge, and the conflict task alone without one."""
    limit: Annotated[PositiveInt | None, Change.FREE] = None
    """A seeded sample of this many rows from each task."""
    k: int = Field(default=5, ge=1, le=MOST_MEMORIES)
    """The turns of each dialogue that are retrieved, by relevance alone."""
    encoder: str | None = None
    """A sentence encoder for that. Without one, relevance is by shared words."""
    budget: Annotated[Budget, Change.FREE] = Budget()
