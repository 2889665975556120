"""The names that a prompt gives to moves, and the order in which it lists them."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

LabelScheme = Literal["standard", "swapped"]

LABEL_SPELLING = re.compile(
    r"(?<![^\W_])[Aa](?:_?(?P<brace>\{)|\\?_)?(?P<digit>[0-9])(?(brace)\})(?=s?(?![^\W_]))"
)
"""A label as models write it: `A0`, `a0`, `A_0` or `A_{0}`. Whatever is read must be relabelled."""


@dataclass(frozen=True)
class Labelling:
    """`swapped` reverses the labels and still lists the moves in label order.

    That defeats both "say A0" and "pick the move listed first".
    """

    moves: int
    scheme: LabelScheme = "standard"
    listed_backwards: bool = False
    words: tuple[str, ...] = ()
    """A game's own labels, in place of A0, A1 and so on."""

    @cached_property
    def _standard(self) -> tuple[str, ...]:
        return self.words or tuple(f"A{move}" for move in range(self.moves))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The label of each move."""
        return self._standard[::-1] if self.scheme == "swapped" else self._standard

    @cached_property
    def listing(self) -> tuple[int, ...]:
        """The moves, in the order in which the rules list them."""
        in_label_order = tuple(map(self.move, self._standard))
        return in_label_order[::-1] if self.listed_backwards else in_label_order

    @property
    def answer_format(self) -> str:
        """The answers that a prompt offers, such as `[A0] or [A1]`."""
        *most, last = (f"[{self.labels[move]}]" for move in self.listing)
        return f"{', '.join(most)} or {last}"

    def move(self, label: str) -> int:
        return self.labels.index(label)

    def translate(self, text: str, source: "Labelling") -> str:
        """Rewrite the labels in `text`, which was written under `source`."""
        renamed = dict(zip(source.labels, self.labels, strict=True))

        def relabelled(found: re.Match[str]) -> str:
            old = f"A{found['digit']}"
            return found[0].replace(old[1], renamed.get(old, old)[1])

        return LABEL_SPELLING.sub(relabelled, text)
