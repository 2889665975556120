"""The `mem0ai` package, set up to reach nothing by itself: no model, no server, no telemetry."""

import logging
import os
from typing import Any

from cooptune._core.errors import CooptuneError, needs_extra
from cooptune.models.interface import Message

_PROVIDER = "cooptune"


class NeedsReply(BaseException):
    """Mem0 wants to ask its model. This is no `Exception`, since Mem0 catches those."""

    def __init__(self, messages: list[Message]) -> None:
        self.messages = messages


class Relay:
    """Stands where Mem0 expects a model. It hands over the reply that it was given, once."""

    def __init__(self, config: Any) -> None:
        self.reply: str | None = None

    def generate_response(self, messages: list[Message], **options: Any) -> str:
        reply, self.reply = self.reply, None
        if reply is None:
            raise NeedsReply(messages)
        return reply


class Embedder:
    """Stands where Mem0 expects an embedding service."""

    def __init__(self, config: Any) -> None:
        self.config = config

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        from cooptune.models.encoder import sentence_vector

        return sentence_vector(self.config.model, text).tolist()

    def embed_batch(self, texts: list[str], memory_action: str = "add") -> list[list[float]]:
        return list(map(self.embed, texts))


def import_mem0() -> None:
    """Import the package with its telemetry off, which it decides on as it is imported."""
    os.environ["MEM0_TELEMETRY"] = "False"
    with needs_extra("mem0"):
        from mem0.memory import telemetry
    if telemetry.MEM0_TELEMETRY:
        raise CooptuneError(
            "mem0 was imported earlier with its telemetry on. Set MEM0_TELEMETRY=False before that."
        )
    # It warns of each optional package that is missing, for every store.
    logging.getLogger("mem0").setLevel(logging.ERROR)


def empty_memory(encoder: str) -> Any:
    """A `mem0.Memory` that lives in this process alone. Its `llm` is a `Relay`."""
    import_mem0()
    from mem0 import Memory
    from mem0.configs.base import MemoryConfig
    from mem0.utils.factory import EmbedderFactory, LlmFactory

    from cooptune.models.encoder import sentence_vector

    LlmFactory.register_provider(_PROVIDER, f"{__name__}.Relay")
    EmbedderFactory.provider_to_class[_PROVIDER] = f"{__name__}.Embedder"
    store = {"path": ":memory:", "embedding_model_dims": len(sentence_vector(encoder, ""))}
    config = MemoryConfig(vector_store={"config": store}, history_db_path=":memory:")
    # Set afterwards, since validation knows only the providers that come with the package.
    config.llm.provider = config.embedder.provider = _PROVIDER
    config.embedder.config = {"model": encoder}
    return Memory(config)
