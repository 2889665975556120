"""What every memory system can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from cooptune.memory.config import RetrievalConfig
from cooptune.memory.retrieval import best_indices
from cooptune.models.asking import Asker
from cooptune.models.interface import Message
from cooptune.models.scheduler import Task


class System(ABC):
    """One person's or player's store. Its calls go through an `Asker`, which counts them."""

    @abstractmethod
    def write(self, ask: Asker, exchange: Sequence[Message], at: int) -> Task[None]:
        """Take in a few messages. `at` is their time, and grows from call to call."""

    def rest(self, ask: Asker) -> Task[None]:
        """Do what was put off until nothing more is coming in."""
        yield from ()

    @abstractmethod
    def recall(self, query: str, k: int) -> list[str]:
        """About `k` memories for this query, oldest first."""


class ResumableSystem(System):
    """A system that a player keeps through a match. It is built from its `state`, or from None."""

    @abstractmethod
    def state(self) -> Any:
        """All that it holds, as JSON. It is asked for only after a rest."""

    @abstractmethod
    def forget(self, before: int) -> None:
        """Drop what was written before this time."""


def as_text(message: Message) -> str:
    """A message with its speaker, such as "User: I like tea."."""
    return f"{message['role'].capitalize()}: {message['content']}"


def nearest(query: str, texts: Sequence[str], k: int, encoder: str | None) -> list[int]:
    """The places of the `k` texts that are most like the query, in order."""
    if not k:
        return []
    by_likeness = RetrievalConfig(k=k, recency=0, importance=0, encoder=encoder)
    return best_indices(query, texts, None, by_likeness)
