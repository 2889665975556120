"""What to publish, and how to export."""

from typing import Literal, Self

from pydantic import Field, model_validator

from cooptune._core.hub import HUB_ID
from cooptune._core.settings import Settings


class PublishConfig(Settings):
    """The settings of `publish`: who may see the repository, and what its card says."""

    public: bool = False
    """Let anyone see the repository."""
    results: str | None = None
    """The evaluation for the card. The default is `eval` beside the adapter's folder."""
    base_model: str | None = Field(default=None, pattern=HUB_ID)
    """The base model's Hub id, if the adapter was trained from a folder."""
    license: str | None = Field(default=None, pattern=r"^[a-z0-9][a-z0-9.-]*$")
    """A Hub licence id, such as `apache-2.0`. An adapter's default is its base model's."""


class ExportConfig(Settings):
    """The settings of `export`: the base to merge into, the format and the precision."""

    model: str | None = None
    """The base model. The default is the one that the adapter names."""
    format: Literal["transformers", "gguf"] = "transformers"
    """`gguf` is for llama.cpp, and comes with a Modelfile for Ollama."""
    merge: bool = True
    """With `gguf`, `false` writes the base and the adapter as two files."""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    """The precision to merge in and save. The base is never quantised."""

    @model_validator(mode="after")
    def _only_gguf_stays_apart(self) -> Self:
        if not self.merge and self.format != "gguf":
            raise ValueError("merge=false needs format=gguf, since transformers loads it as it is")
        return self
