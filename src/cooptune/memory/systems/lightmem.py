"""LightMem (Fang et al., arXiv:2510.18866), in our own words and code.

Text is compressed, cut into topics and gathered, so that few calls extract entries from it.
Nothing is rewritten while text comes in. An offline pass then settles what has gone out of date.
"""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from cooptune.memory.config import SystemConfig
from cooptune.memory.forms import Sentence, Strict, filled_in, stage_prompt
from cooptune.memory.retrieval import likeness
from cooptune.memory.systems.interface import ResumableSystem, as_text, nearest
from cooptune.models.asking import Asker
from cooptune.models.interface import Message
from cooptune.models.prompt_length import estimate_tokens
from cooptune.models.scheduler import Task

# In the order in which they are dropped. None of them negates, counts, or names anyone.
_EMPTY_WORDS = (
    *("um", "uh", "basically", "actually", "really", "just", "quite", "very"),
    *("the", "a", "an", "that", "so", "also", "is", "are", "am", "be", "of", "and"),
)


class _Entries(Strict):
    entries: Annotated[list[Sentence], Field(max_length=20)]


class _Review(Strict):
    action: Literal["keep", "update", "delete"]
    text: Annotated[str, Field(max_length=400)]


@dataclass
class Entry:
    """One thing that is worth remembering."""

    at: int
    text: str
    is_new: bool = True
    """No offline pass has yet held the older entries against it."""


def compressed(text: str, keep: float) -> str:
    """The text less its emptiest words, with at least this share of all its words left."""
    pieces = re.findall(r"\S+\s*", text)
    words = [piece.strip() for piece in pieces]
    empty = [place for each in _EMPTY_WORDS for place, word in enumerate(words) if word == each]
    dropped = set(empty[: int(round(len(words) * (1 - keep), 6))])
    return "".join(piece for place, piece in enumerate(pieces) if place not in dropped)


class LightMem(ResumableSystem):
    """A buffer of messages, topics that wait for extraction, and the entries that came of them."""

    def __init__(self, config: SystemConfig, state: Any = None) -> None:
        self._config = config
        self._buffer: list[str] = []
        self._topics: list[list[str]] = []
        self._latest = 0
        self.entries = [Entry(**entry) for entry in state or ()]

    def state(self) -> Any:
        return list(map(asdict, self.entries))

    def forget(self, before: int) -> None:
        self.entries = [entry for entry in self.entries if entry.at >= before]

    def write(self, ask: Asker, exchange: Sequence[Message], at: int) -> Task[None]:
        self._latest = at
        for message in exchange:
            self._buffer.append(compressed(as_text(message), self._config.keep))
            if _tokens(self._buffer) >= self._config.buffer_tokens:
                self._cut_into_topics()
            if sum(map(_tokens, self._topics)) >= self._config.extract_tokens:
                yield from self._extract(ask)

    def rest(self, ask: Asker) -> Task[None]:
        self._cut_into_topics()
        if self._topics:
            yield from self._extract(ask)
        yield from self._update(ask)

    def recall(self, query: str, k: int) -> list[str]:
        texts = [entry.text for entry in self.entries]
        return [texts[place] for place in nearest(query, texts, k, self._config.encoder)]

    def _cut_into_topics(self) -> None:
        for place, text in enumerate(self._buffer):
            before = self._buffer[place - 1 : place]
            if (
                before
                and likeness(text, before, self._config.encoder)[0] >= self._config.same_topic
            ):
                self._topics[-1].append(text)
            else:
                self._topics.append([text])
        self._buffer = []

    def _extract(self, ask: Asker) -> Task[None]:
        prompt = stage_prompt(
            "These are shortened messages, oldest first, in topics. Write down each fact in them "
            "that is worth remembering, in that order, as a sentence that stands alone.",
            '{"entries": a list of sentences}',
            topics=self._topics,
        )
        self._topics = []
        if found := (yield from ask.structured("lightmem-extraction", prompt, _Entries)):
            self.entries += [Entry(self._latest, text) for text in dict.fromkeys(found.entries)]

    def _update(self, ask: Asker) -> Task[None]:
        """The offline pass. Only a newer entry can change an older one."""
        kept = []
        for place, entry in enumerate(self.entries):
            newer = [each.text for each in self.entries[place + 1 :] if each.is_new]
            scores = likeness(entry.text, newer, self._config.encoder)
            line = self._config.update_above
            alike = [text for text, score in zip(newer, scores, strict=True) if score >= line]
            review = (yield from _reviewed(ask, entry.text, alike)) if alike else None
            if review and review.action == "update":
                entry.text = review.text
            if not review or review.action != "delete":
                kept.append(entry)
        self.entries = [Entry(entry.at, entry.text, is_new=False) for entry in kept]


def _tokens(texts: Sequence[str]) -> int:
    return sum(map(estimate_tokens, texts))


def _reviewed(ask: Asker, entry: str, newer: Sequence[str]) -> Task[_Review | None]:
    prompt = stage_prompt(
        "Hold this entry against the newer ones. Delete it if they contradict or repeat it. Update "
        "it if they add to it. Else keep it.",
        '{"action": "keep" or "update" or "delete", "text": the updated entry, or ""}',
        entry=entry,
        newer=newer,
    )

    def fault_in(review: _Review) -> None:
        if review.action == "update":
            filled_in(review.text)

    return ask.structured("lightmem-update", prompt, _Review, fault_in)
