"""What goes into a run of the grid, and what comes out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from cooptune._core.seeds import derive_seed
from cooptune.memory.benchmarks.grid.config import GridConfig
from cooptune.models.asking import Asker
from cooptune.models.interface import Message
from cooptune.models.scheduler import Task


@dataclass(frozen=True)
class Item:
    """One row of a benchmark."""

    id: str
    task: str
    exchanges: Sequence[Sequence[Message]]
    """What a system writes its memories from, oldest first."""
    query: str
    gold: Any
    """What it is marked by. The model under test never sees it."""
    answers: int = 1
    """How many times the query is answered."""
    is_dialogue: bool = True
    """Else its messages are finished memories, which need no speaker."""


@dataclass
class Recalled:
    """What one system retrieved for one row. Every method is given just this."""

    item: Item
    system: str
    ask: Asker
    memories: list[str] = field(default_factory=list)


@dataclass
class Answer:
    """One answer to one row, by one method over one system."""

    recalled: Recalled
    method: str
    number: int
    """Which of the row's answers it is, from 0."""
    ask: Asker
    text: str = ""
    support: list[dict[str, str]] = field(default_factory=list)
    judging: Asker | None = None
    mark: Any = None
    """None if it could not be marked."""

    @property
    def item(self) -> Item:
        return self.recalled.item

    @property
    def failed(self) -> list[str]:
        return [*self.recalled.ask.failed, *self.ask.failed]


class Benchmark(Protocol):
    """What sets one benchmark apart from the other."""

    mark_name: str
    """What `answers.jsonl` calls a mark."""
    temperature: float
    """For the call that answers."""

    def mark(self, ask: Asker, item: Item, answer: str) -> Task[Any]:
        """Have the judge mark an answer. Without a judge, `ask` must not be used."""

    def table(self, answers: Sequence[Answer]) -> Iterable[dict[str, Any]]:
        """The rows of its CSV file."""


def sampled(items: Iterable[Item], tasks: Sequence[str], config: GridConfig) -> list[Item]:
    """Up to `limit` rows of each task. A larger sample holds every smaller one."""
    ordered = sorted(items, key=lambda item: derive_seed(config.seed, item.id))
    return [
        item for task in tasks for item in [i for i in ordered if i.task == task][: config.limit]
    ]
