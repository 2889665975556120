"""Which model, and where it runs."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from cooptune._core.given import Given
from cooptune._core.settings import Change, Settings, Several, model_section

LOADED = "local-loaded-"
"""Begins the revision of a model that the caller loaded."""
ServerKind = Literal["auto", "vllm", "sglang", "llama.cpp", "ollama", "other"]


class Price(Settings):
    """What a server charges: the section `model.price`."""

    input: NonNegativeFloat
    """Dollars for a million tokens read. With a price, `--dry-run` and the report show money."""
    output: NonNegativeFloat
    """Dollars for a million tokens written."""

    def of_tokens(self, read: float, written: float) -> float:
        return (read * self.input + written * self.output) / 1e6


def _name_or_object(value: Any, as_text: ValidatorFunctionWrapHandler) -> str:
    model, tokenizer = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
    if isinstance(model, Given):
        model, tokenizer = model.value[0], tokenizer or model.value[1]
    if isinstance(model, str) and tokenizer is not None:
        raise ValueError("a tokenizer goes only with a transformers model that is already loaded")
    if not callable(model):
        return as_text(value)
    if not all(hasattr(model, name) for name in ("save_pretrained", "parameters")):
        raise ValueError(f"a {type(model).__name__} is not a transformers model")
    if tokenizer is not None and not hasattr(tokenizer, "apply_chat_template"):
        raise ValueError("give the tokenizer itself, as AutoTokenizer loads it")
    return Given(getattr(model, "name_or_path", "") or type(model).__name__, (model, tokenizer))


class ModelConfig(Settings):
    """Which model to use, and whether it runs here or behind a server: the section `model`."""

    name: Annotated[str, Field(min_length=1), WrapValidator(_name_or_object)]
    """A Hub id, a folder, or a server's name for the model. `model=NAME` is short for this. From
    Python it may be a loaded transformers model, or a pair of that and its tokenizer."""
    revision: str | None = None
    """A branch, tag or commit on the Hub."""
    device: Literal["auto", "cuda", "mps", "cpu"] = "auto"
    """`auto` takes CUDA, then Apple's GPU, then the CPU."""
    dtype: Literal["auto", "bfloat16", "float16", "float32"] = "auto"
    """`auto` is bfloat16 where the hardware has it, else float16 on CUDA and float32 elsewhere."""
    load_in_4bit: bool = False
    """Quantise the base model to NF4 with bitsandbytes. Training is then QLoRA."""
    chat_template_kwargs: dict[str, JsonValue] = {}
    """Values for the chat template: `model.chat_template_kwargs.enable_thinking=false`. An adapter
    is played with those that it was trained with."""
    batch_size: Annotated[PositiveInt | None, Change.FREE] = None
    """The most decisions in one local batch. Memory may allow fewer."""
    fast: Annotated[bool | Literal["auto"], Change.FREE] = "auto"
    """Skip padding and repeated prefixes where the architecture allows. `false` takes the plain
    transformers path. So does `auto` on CUDA, unless the model is unquantised bfloat16."""
    check_memory: Annotated[bool, Change.FREE] = True
    """Refuse work that is estimated to be too large for this machine."""
    base_url: Annotated[Several[str], Change.FREE] = []
    """OpenAI-compatible servers, each ending in `/v1`. With none, the model runs here.
    Training always runs here."""
    serve: Annotated[Literal["vllm", "llama.cpp"] | None, Change.FREE] = None
    """With no `base_url`: start this server on each visible GPU, and stop it afterwards."""
    server: Annotated[ServerKind, Change.FREE] = "auto"
    """The kind of server. `auto` asks it; name it if a proxy is in the way."""
    extra_body: dict[str, JsonValue] = {}
    """Fields to add to every call to a server: `model.extra_body.reasoning_effort=low`. `null`
    leaves one of ours out. They are saved with the run, so put no key here."""
    price: Annotated[Price | None, Change.FREE] = None
    concurrency: Annotated[int, Field(ge=1, le=1000), Change.FREE] = 64
    """The most calls in flight to each server."""
    api_key_env: Annotated[str | None, Field(pattern=r"^[A-Z][A-Z0-9_]*$"), Change.FREE] = None
    """The environment variable that holds the server's key. By default a well-known host gets its
    own, such as `OPENAI_API_KEY`, and any other gets none."""
    retries: Annotated[NonNegativeInt, Change.FREE] = 10
    """Further tries after a rate limit, a server error, a lost connection or an empty reply."""
    allow_empty: Annotated[bool, Change.FREE] = False
    """Take a server's empty reply for the model's own, and ask for its move. Only for a model that
    really ends its turn without a word."""
    timeout: Annotated[PositiveFloat, Change.FREE] = 600
    """Seconds to wait for one reply."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return model_section(value)

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_call_ours(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := sorted(fields.keys() & {"model", "messages", "stream", "lora"}):
            raise ValueError(f"cooptune sets {taken[0]} itself, so leave it out")
        return fields

    @model_validator(mode="after")
    def _loaded_models_run_here(self) -> Self:
        if self.is_loaded and (self.is_served or self.load_in_4bit):
            raise ValueError(
                "the model is already loaded, so drop base_url, serve and load_in_4bit"
            )
        return self

    @property
    def is_loaded(self) -> bool:
        """Whether the caller gave the model itself, and not its name."""
        return isinstance(self.name, Given)

    @property
    def is_served(self) -> bool:
        """Whether a server answers for it, be that someone else's or our own."""
        return bool(self.base_url or self.serve)

    @property
    def reply_settings(self) -> list[Any]:
        """What changes a reply beside the weights, for cache keys. Empty by default."""
        chosen = [self.chat_template_kwargs, self.extra_body]
        return chosen if any(chosen) else []

    @field_validator("base_url")
    @classmethod
    def _plain_urls(cls, urls: list[str]) -> list[str]:
        for parts in map(urlsplit, urls):
            if "api-version=" in parts.query:
                raise ValueError(
                    "for Azure, give https://RESOURCE.openai.azure.com/openai/v1, which needs no "
                    "api-version, and the deployment's name as the model"
                )
            if "@" in parts.netloc or parts.query or parts.fragment:
                raise ValueError(
                    "a URL is saved with the run, so it must hold no login or query. Put the key "
                    "in the environment variable that model.api_key_env names"
                )
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("give a URL such as http://localhost:8000/v1")
        return [url.rstrip("/") for url in urls]
