"""The systems that keep messages as they were, and need no model."""

import math
from collections.abc import Callable, Sequence
from random import Random

from cooptune.memory.systems.interface import System, nearest
from cooptune.models.asking import Asker
from cooptune.models.interface import Message
from cooptune.models.scheduler import Task

Naming = Callable[[Message], str]


class Everything(System):
    """No retrieval: every message is shown."""

    def __init__(self, as_text: Naming, encoder: str | None) -> None:
        self._as_text, self._encoder = as_text, encoder
        self.texts: list[str] = []

    def write(self, ask: Asker, exchange: Sequence[Message], at: int) -> Task[None]:
        self.texts += map(self._as_text, exchange)
        yield from ()

    def recall(self, query: str, k: int) -> list[str]:
        return self.texts


class NaiveRag(Everything):
    """The messages that are most like the query."""

    def recall(self, query: str, k: int) -> list[str]:
        return [self.texts[place] for place in nearest(query, self.texts, k, self._encoder)]


class MemoryBank(NaiveRag):
    """The policy `decay` for a dialogue (Zhong et al., arXiv:2305.10250).

    Each exchange is one step of time. It recalls the message that is most like it, which makes
    that one last longer.
    """

    SCALE = 5
    """The exchanges in one unit of time."""

    def __init__(self, as_text: Naming, encoder: str | None, rng: Random) -> None:
        super().__init__(as_text, encoder)
        self._rng = rng
        self._strengths: list[int] = []

    def write(self, ask: Asker, exchange: Sequence[Message], at: int) -> Task[None]:
        survivors = [
            (text, strength)
            for text, strength in zip(self.texts, self._strengths, strict=True)
            if self._rng.random() < math.exp(-1 / (strength * self.SCALE))
        ]
        self.texts = [text for text, _ in survivors]
        self._strengths = [strength for _, strength in survivors]
        for place in nearest(" ".join(map(self._as_text, exchange)), self.texts, 1, self._encoder):
            self._strengths[place] += 1
        self._strengths += [1] * len(exchange)
        yield from super().write(ask, exchange, at)
