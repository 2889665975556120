"""A-MEM (Xu et al., arXiv:2502.12110), in our own words and code.

Each message becomes a note, which the model describes. A new note may then be linked to its
nearest neighbours, and change how they are described.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field, create_model

from cooptune.memory.calibration.methods import MOST_MEMORIES
from cooptune.memory.config import SystemConfig
from cooptune.memory.forms import Sentence, Strict, Word, stage_prompt
from cooptune.memory.systems.interface import ResumableSystem, as_text, nearest
from cooptune.models.asking import Asker
from cooptune.models.interface import Message
from cooptune.models.scheduler import Task

Words = Annotated[list[Word], Field(min_length=1, max_length=8)]


class _Description(Strict):
    keywords: Words
    context: Sentence
    tags: Words


class _Rewrite(Strict):
    note: str
    context: Sentence
    tags: Words


@dataclass
class LinkedNote:
    """One message, with what the model made of it."""

    number: int
    at: int
    content: str
    keywords: list[str] = field(default_factory=list)
    context: str = ""
    tags: list[str] = field(default_factory=list)
    links: list[int] = field(default_factory=list)

    @property
    def searched_text(self) -> str:
        # The description comes first, since an encoder reads only the start of a long text.
        return " ".join([self.context, *self.keywords, *self.tags, self.content])

    @property
    def shown_text(self) -> str:
        return f"{self.content} (Context: {self.context})" if self.context else self.content

    def for_the_model(self) -> dict[str, Any]:
        return {"content": self.content, "context": self.context, "tags": self.tags}


class AMem(ResumableSystem):
    """Notes that are linked, and described anew as later ones arrive."""

    def __init__(self, config: SystemConfig, state: Any = None) -> None:
        self._config = config
        self.notes = [LinkedNote(**note) for note in state or ()]

    def state(self) -> Any:
        return list(map(asdict, self.notes))

    def forget(self, before: int) -> None:
        self.notes = [note for note in self.notes if note.at >= before]

    def write(self, ask: Asker, exchange: Sequence[Message], at: int) -> Task[None]:
        for message in exchange:
            number = self.notes[-1].number + 1 if self.notes else 1
            note = LinkedNote(number, at, as_text(message))
            yield from _describe(ask, note)
            if neighbours := self._nearest(note.searched_text, self._config.neighbours):
                yield from _evolve(ask, note, {f"N{each.number}": each for each in neighbours})
            self.notes.append(note)

    def _nearest(self, query: str, k: int) -> list[LinkedNote]:
        texts = [note.searched_text for note in self.notes]
        return [self.notes[place] for place in nearest(query, texts, k, self._config.encoder)]

    def recall(self, query: str, k: int) -> list[str]:
        """The nearest notes, and up to as many again: the newest of those that they link to."""
        found = {note.number: note for note in self._nearest(query, k)}
        links = {link for note in found.values() for link in note.links} - found.keys()
        room = max(0, min(k, MOST_MEMORIES - len(found)))
        linked = [note.number for note in reversed(self.notes) if note.number in links][:room]
        return [note.shown_text for note in self.notes if note.number in (*found, *linked)]


def _describe(ask: Asker, note: LinkedNote) -> Task[None]:
    prompt = stage_prompt(
        "Describe this note so that it can be found again. Give its key words, one sentence on "
        "what it is about, and a few broad tags.",
        '{"keywords": a list of words, "context": a sentence, "tags": a list of words}',
        note=note.content,
    )
    if found := (yield from ask.structured("a-mem-note", prompt, _Description)):
        note.keywords, note.context, note.tags = found.keywords, found.context, found.tags


def _evolve(ask: Asker, note: LinkedNote, neighbours: dict[str, LinkedNote]) -> Task[None]:
    name: Any = Literal[tuple(neighbours)]
    rewrite = create_model("Rewrite", __base__=_Rewrite, note=(name, ...))
    few = Field(max_length=len(neighbours))
    fields: dict[str, Any] = {"links": (list[name], few), "rewrites": (list[rewrite], few)}
    prompt = stage_prompt(
        "A new note is being filed beside its neighbours. Link it to those that are about the same "
        "matter. If it changes what a neighbour means, rewrite that neighbour's context and tags. "
        "Either list may be empty.",
        f'{{"links": a list from {", ".join(neighbours)}, "rewrites": a list of '
        '{"note": a neighbour\'s name, "context": a sentence, "tags": a list of words}}',
        new_note=note.for_the_model(),
        neighbours={key: each.for_the_model() for key, each in neighbours.items()},
    )
    shape = create_model("Evolution", __base__=Strict, **fields)
    found: Any = yield from ask.structured("a-mem-evolution", prompt, shape)
    if found:
        note.links = sorted({neighbours[key].number for key in found.links})
        for each in found.rewrites:
            neighbours[each.note].context, neighbours[each.note].tags = each.context, each.tags
