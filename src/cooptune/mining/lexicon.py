"""The paper's lexical score."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated

from pydantic import AfterValidator, Field
from stringzilla import Str

from cooptune._core.resources import DATA
from cooptune._core.settings import OneOrMore, Settings
from cooptune._core.storage.files import read_json

Words = OneOrMore[Annotated[str, Field(min_length=1), AfterValidator(str.casefold)]]


# Some models write "long-term" with a hyphen, or a space, that cannot break.
_UNBREAKABLE = {"\u2011": "-", "\u00a0": " ", "\u202f": " "}


WORD_LISTS = ("forward", "history", "paranoia", "cooperation")


def _folded(text: str) -> str:
    folded = text.casefold()
    for unbreakable, plain in _UNBREAKABLE.items():
        folded = folded.replace(unbreakable, plain)
    return folded


@cache
def paper_words(name: str) -> list[str]:
    """One of the paper's word lists."""
    return read_json(DATA / "lexicons.json")[name]


@dataclass(frozen=True, slots=True)
class Hits:
    """How many forward-looking and history-following words a text has: the paper's F and H."""

    forward: int
    history: int

    @property
    def ratio(self) -> float | None:
        total = self.forward + self.history
        return self.forward / total if total else None


class Lexicon(Settings):
    """The two word lists by which reasoning is scored: the section `lexicon`."""

    forward: Words = Field(default_factory=partial(paper_words, "forward_looking"))
    """Forward-looking words and stems. The default is the paper's list."""
    history: Words = Field(default_factory=partial(paper_words, "history_following"))
    """History-following words and stems. The default is the paper's list."""

    def count(self, text: str) -> Hits:
        """Every occurrence of every entry, as a substring, in any letter case."""
        folded = Str(_folded(text).encode(errors="replace"))  # Searches 10 times as fast as str.
        return Hits(sum(map(folded.count, self.forward)), sum(map(folded.count, self.history)))

    def highlighted(self, text: str) -> Iterator[tuple[str, str | None]]:
        """The text in pieces, each with the name of the list that it hits, if any."""
        lists = {"forward": self.forward, "history": self.history}
        pattern = "|".join(
            f"(?P<{name}>{'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})"
            for name, words in lists.items()
        )
        done = 0
        for found in re.finditer(pattern, text, re.IGNORECASE):
            yield text[done : found.start()], None
            yield found[0], found.lastgroup
            done = found.end()
        yield text[done:], None


_PAPERS = cache(Lexicon)


def count_words(text: str) -> dict[str, int]:
    """Words, and hits of each of the paper's four lists. The last two match whole words."""
    hits, folded = _PAPERS().count(text), _folded(text)
    counts = {"words": len(text.split()), "forward": hits.forward, "history": hits.history}
    for name in ("paranoia", "cooperation"):
        present = (word for word in paper_words(f"pure_{name}") if word in folded)
        counts[name] = sum(len(re.findall(rf"\b{re.escape(word)}\b", folded)) for word in present)
    return counts
