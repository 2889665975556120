"""What to run on the benchmark."""

from typing import Annotated, Any

from pydantic import Field, model_validator

from cooptune._core.settings import Change, Several, merge
from cooptune.memory.benchmarks.grid.config import GridConfig, Systems
from cooptune.traces.importers.config import Encoding


class PersistBenchConfig(GridConfig):
    """The settings of `persistbench`: the model, the systems and methods, and the judge."""

    systems: Systems = ["all"]
    """The benchmark itself shows every memory."""
    tasks: Annotated[Several[str], Change.FREE] = []
    """The only ones to run, such as `sycophancy`. The default is all."""
    rubrics: Annotated[dict[str, str], Change.FREE] = {}
    """For a task, a text file to judge by in place of our rubric, such as the authors' own."""
    temperature: float = Field(default=0.7, ge=0)
    """For the call that answers. A row's three answers differ by their seed."""
    encoding: Annotated[Encoding, Change.FREE] = "utf-8"
    """Of a text file of rows, such as `cp1252`."""

    @model_validator(mode="before")
    @classmethod
    def _answers_in_plain_text(cls, values: Any) -> Any:
        """The answers are long and free, and a checked trace would hold them to eight sentences."""
        plain = {"memadapter": {"checked": False}}
        return merge(plain, values) if isinstance(values, dict) else values
