"""What a prompt shows of the past. A memory policy chooses it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cooptune.games.game import Game, Round
from cooptune.traces.record import NoteUse


@dataclass(frozen=True)
class Review:
    """What a policy makes of the move that followed."""

    notes: list[NoteUse]
    objection: str = ""
    """If given, the player is told this and asked once more."""


@dataclass(frozen=True)
class Recollection:
    """What a memory policy puts into one prompt: rounds, and any text around them.

    `rounds` has the rounds to show, by their number, as `Past.window` gives them. `lines` of text
    go before them, and `state` comes back to the policy at the seat's next decision.
    """

    rounds: dict[int, Round]
    """The visible rounds by number, oldest first."""
    lines: Sequence[str] = ()
    """Text to show before those rounds."""
    state: Mapping[str, Any] = field(default_factory=dict)
    """JSON for this seat's next decision. It is logged, so that a resumed run has it too."""
    first: Sequence[str] = ()
    """Text to open the prompt with."""
    last: Sequence[str] = ()
    """Text to close it with."""
    reply: str | None = None
    """The player's reply, if the policy has already obtained it."""
    review: Callable[[str, int | None], Review] | None = None
    """Called with the prompt and the move, which is None if it was invalid."""


def history_line(game: Game, labels: Sequence[str], seat: int, number: int, moves: Round) -> str:
    """One round as this seat's prompt shows it, such as `R3: You=A0, P2=A1 → 0.0`."""
    partners = (f"P{other + 1}={labels[move]}" for other, move in enumerate(moves) if other != seat)
    own = labels[moves[seat]]
    return f"R{number}: You={own}, {', '.join(partners)} → {game.payoff(moves, seat)}"


def one_line(text: str) -> str:
    """Text without line breaks, so that a model's or a user's words cannot pass for a round."""
    return " ".join(text.split())
