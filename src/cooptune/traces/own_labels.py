"""Putting a game's own labels, such as "yes" and "no", in the form that the move reader knows.

Such a word is also an ordinary one. So it counts as a label only where it is marked as one, stands
alone, or ends a clause.
"""

import re
from collections.abc import Sequence

from cooptune.games.labels import LABEL_SPELLING

_ENDS_A_CLAUSE = r"(?=[ ]*(?:$|[.,;:!?()]|\b(?:or|and|since|because|again|this|instead|over)\b))"
BRACKETED_WORD = re.compile(r"^\W*\[([^\W\d_]\w{0,19})\]\W*$", re.MULTILINE)


def as_usual_labels(reply: str, words: Sequence[str]) -> str:
    """The reply with A0 for the first of `words`, A1 for the second, and so on."""
    usual = {word.casefold(): f"A{place}" for place, word in enumerate(words)}
    word = f"(?:{'|'.join(map(re.escape, words))})"
    # A capital letter other than the words "A" and "I" can only be a label.
    letters = [each for each in words if re.fullmatch("[B-HJ-Z]", each)]
    places = (
        rf"(?<=[\[*\"'`“{{>]){word}(?=[\]*\"'`”}}<])",
        rf"^{word}(?=[ .!]*$)",
        rf"(?<=[\w:=] ){word}\b{_ENDS_A_CLAUSE}",
        *(rf"(?-i:\b{letter}\b)" for letter in letters),
    )

    def replaced(found: re.Match[str]) -> str:
        return usual.get(found[0].casefold(), "something") if found["own"] else "something"

    # An A0 that is no label of this game must not be read as one.
    pattern = f"(?P<own>{'|'.join(places)})|{LABEL_SPELLING.pattern}"
    return re.sub(pattern, replaced, reply, flags=re.IGNORECASE | re.MULTILINE)
