"""The one interface between a player and its past.

A policy is a function of a `Past` and a `MemoryConfig` that returns a `Recollection`. One that
asks the model is a generator, and calls `past.ask` with `yield from`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from cooptune.games.game import Game, Round
from cooptune.memory.config import MemoryConfig
from cooptune.models.asking import Asker
from cooptune.models.scheduler import Task
from cooptune.prompts.recollection import Recollection, history_line


@dataclass(frozen=True)
class Place:
    """Where a decision is made, as far as stored notes are concerned."""

    folder: Path
    memory_scope: str
    """The key under which the player's notes are kept between matches."""
    match: str
    partner: str


@dataclass(frozen=True, kw_only=True)
class Past:
    """What one seat could remember when it is about to move. A memory policy is given one.

    `window()` has the rounds that its history length allows, by their number from 1. Each is a
    tuple with a move for every seat, and moves and seats count from 0. `labels[move]` is what the
    prompt calls a move, and `state` is what the seat's last `Recollection` left.
    """

    game: Game
    """Its `cooperate` and `defect` are moves, and it knows each move's `level` and `payoff`."""
    labels: Sequence[str]
    """The label of each move."""
    seat: int
    """Counted from 0."""
    history: Sequence[Round]
    """Every round so far, oldest first."""
    lines: Sequence[str] = ()
    """In an environment, its own words for each round. The rounds then hold no moves, and `game` is
    None."""
    length: int
    """The seat's history length."""
    random: Random
    """Seeded for this decision."""
    state: Mapping[str, Any]
    """What this seat's last recollection left. Empty at its first decision."""
    ask: Asker
    """The seat's own model."""
    prompt: Callable[[Recollection], str]
    """The prompt that a recollection would give."""
    place: Place
    """The run and match, for a policy that stores notes."""

    @property
    def round(self) -> int:
        """The number of the round now being played."""
        return len(self.history) + 1

    def window(self, length: int | None = None) -> dict[int, Round]:
        """The latest rounds by number: `length` at most, and never more than the seat's history."""
        shown = self.length if length is None else min(length, self.length)
        start = max(0, len(self.history) - shown)
        return dict(enumerate(self.history[start:], start + 1))

    def before(self, recent: int) -> dict[int, Round]:
        """The rounds of the window that come before the latest `recent`, by number."""
        return {n: moves for n, moves in self.window().items() if n < self.round - recent}

    def line(self, number: int) -> str:
        """A round as the prompt shows it."""
        if self.lines:
            return self.lines[number - 1]
        return self.line_of(number, self.history[number - 1])

    def line_of(self, number: int, moves: Round) -> str:
        """The line that a round would have with these moves."""
        return history_line(self.game, self.labels, self.seat, number, moves)

    def cue(self) -> str:
        """A query to retrieve by. The prompt would not do: an encoder reads only its start."""
        question = "How do the other players play, and what should I do next?"
        return " ".join([question, *map(self.line, self.window(1))])


Policy = Callable[[Past, MemoryConfig], Recollection | Task[Recollection]]
"""A memory policy: `policy(past, config)` returns the `Recollection` that a prompt will show."""
