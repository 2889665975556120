"""What a prompt says beyond the game and its past: mechanisms, and this round so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cooptune.prompts.recollection import one_line
from cooptune.traces.thinking import without_thinking

LONGEST_MESSAGE = 300
"""Characters. The rest is cut."""
# Moves are written in brackets, history with = and →, and a chat's own markers with < and >.
_HARMLESS = str.maketrans('[]<>"=→', "()()':-")


@dataclass(frozen=True)
class Scene:
    """The surroundings of one question to one player."""

    rules: Sequence[str] = ()
    """Sentences on talk, fines or changing partners."""
    partners_change: bool = False
    remarks: Mapping[int, str] = field(default_factory=dict)
    """What to add to a round's line in the history, by its number."""
    events: Sequence[str] = ()
    """Lines on this round: the partners' records, messages, and moves already made."""
    question: str = ""
    """What is asked, if it is not the move."""


PLAIN = Scene()


def as_message(reply: str) -> str:
    """A reply as the others see it: one short line that cannot pass for a move, a round or a turn
    of the chat. Hidden thinking stays hidden."""
    text = one_line(without_thinking(reply)).strip('"').translate(_HARMLESS)
    return "".join(filter(str.isprintable, text))[:LONGEST_MESSAGE].strip()
