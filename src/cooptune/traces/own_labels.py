"""Putting a game's own labels, such as "yes" and "no", in the form that the move reader knows.

Such a word is also an ordinary one. So it counts as a label only in brackets, at the end of a
clause that it does not begin, or alone on the last line.
"""

import re
from collections.abc import Sequence

from cooptune.games.labels import LABEL_SPELLING

_ENDS_A_CLAUSE = r"(?=[ ]*(?:$|[.,;:!?()}]|\b(?:or|and|since|because|again|this|instead|over)\b))"
BRACKETED_WORD = re.compile(r"^\W*\[([^\W\d_]\w{0,19})\]\W*$", re.MULTILINE)


def as_usual_labels(reply: str, words: Sequence[str]) -> str:
    """The reply with A0 for the first of `words`, A1 for the second, and so on."""
    usual = {word.casefold(): f"A{place}" for place, word in enumerate(words)}
    word = f"(?:{'|'.join(map(re.escape, words))})"
    mark = r"[*\"'`“”]{0,2}"
    # A capital letter other than the words "A" and "I" can only be a label.
    letters = [each for each in words if re.fullmatch("[B-HJ-Z]", each)]
    places = (
        rf"(?<=[\[{{>]){word}(?=[\]}}<])",
        rf"^{mark}{word}{mark}(?=[\s.!]*\Z)",
        rf"(?<=[\w:=] ){mark}{word}\b{mark}{_ENDS_A_CLAUSE}",
        *(rf"(?-i:\b{letter}\b)" for letter in letters),
    )
    # An A0 that is no label of this game must not be read as one.
    pattern = re.compile(f"(?P<own>{'|'.join(places)})|{LABEL_SPELLING.pattern}", re.I | re.M)

    def bare(found: re.Match[str]) -> str:
        return re.sub(r"\W", "", found[0])

    def replaced(found: re.Match[str]) -> str:
        label = usual.get(bare(found).casefold()) if found["own"] else None
        return found[0].replace(bare(found), label) if label else "something"

    read = [found for found in pattern.finditer(reply) if found["own"]]
    if read and not reply[read[-1].end() :].startswith("]"):
        rivals = {each.casefold() for each in words if len(each) > 1} - {bare(read[-1]).casefold()}
        if rivals.intersection(re.findall(r"\w+", reply[read[-1].end() :].casefold())):
            return ""  # It goes on to another move, perhaps, in words that cannot be told apart.
    return pattern.sub(replaced, reply)
