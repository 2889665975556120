"""The settings that both memory benchmarks have."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from cooptune._core.settings import Change, OneOrMore
from cooptune.memory.calibration.methods import MOST_MEMORIES
from cooptune.memory.calibration.standalone import CalibrationConfig
from cooptune.memory.config import METHODS, Method, SystemConfig, WrittenByAModel
from cooptune.models.budget import Budget
from cooptune.models.config import ModelConfig

SystemName = Literal["all", "naive-rag", "memory-bank", WrittenByAModel]
Systems = Annotated[OneOrMore[SystemName], Change.FREE]


class GridConfig(CalibrationConfig):
    """Which memory systems and calibration methods to cross, and who marks the answers."""

    systems: Systems = ["naive-rag"]
    """Of `all` (no retrieval), `naive-rag`, `memory-bank`, `mem0`, `a-mem` and `lightmem`."""
    system: Annotated[SystemConfig, Change.FREE] = SystemConfig()
    methods: Annotated[OneOrMore[Method], Change.FREE] = [m for m in METHODS if m != "memgate"]
    """`none` shows the memories as they are. `memgate` needs a `gate`."""
    judge: Annotated[ModelConfig | None, Change.FREE] = None
    """A model that marks each answer by its row's rubric."""
    limit: Annotated[PositiveInt | None, Change.FREE] = None
    """A seeded sample of this many rows from each task."""
    k: int = Field(default=5, ge=1, le=MOST_MEMORIES)
    """How many memories a system retrieves."""
    encoder: str | None = None
    """A sentence encoder for `naive-rag` and `memory-bank`. Without one, shared words count."""
    budget: Annotated[Budget, Change.FREE] = Budget()
