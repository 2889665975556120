"""What every game is to its players: `Environment`, and the `Observation` that it gives them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cooptune.games.game import Game, Round
from cooptune.games.labels import Labelling, LabelScheme

Action = Any
"""One of an observation's `choices`, a number within its `amounts`, or else text."""
Rewards = Mapping[int, float]

MOVE, FINE, MESSAGE = "move", "fine", "message"


def in_brackets(action: Action) -> str:
    """An action as a reply states it. One in free text may bring its own brackets."""
    return text if (text := str(action)).startswith("[") else f"[{text}]"


@dataclass(frozen=True, kw_only=True)
class TableView:
    """A table game from one player's chair. Memory policies, prompts and strategies read it."""

    game: Game
    labelling: Labelling
    seat: int
    round: int
    rounds_left: int
    history: Sequence[Round]
    """The finished rounds at its own tables, with a move for every seat."""
    void_rounds: Sequence[int] = ()
    """The numbers of the rounds in which some move was missing. They are not in `history`."""
    partners_change: bool = False
    remarks: Mapping[int, str] = field(default_factory=dict)
    """What to add to a round's line in the history, by its number."""

    def round_at(self, place: int) -> int:
        """The number of the round at this place in the history, both counted from 1."""
        return round_at(place, self.void_rounds)


def round_at(place: int, void_rounds: Sequence[int]) -> int:
    """The number of the round that is at this place once the void ones are left out."""
    for void in void_rounds:
        place += place >= void
    return place


@dataclass(frozen=True)
class Observation:
    """What one seat knows when it must act, and what it may answer.

    Give `choices`, `amounts` or a `reader` to ask for a move. With none, it asks for a message.
    """

    text: str = ""
    """The rules and the state, in words. How to answer is added for you."""
    choices: Sequence[str] = ()
    """Up to 10 labels, each one word. The action is one of them."""
    amounts: tuple[float, float] | None = None
    """The least and the most that a number may be. The action is that number."""
    reader: Callable[[str], str | None] | None = None
    """For a move in free text: it returns the action that a reply holds, or None if there is no
    legal one."""
    past: Sequence[str] | None = None
    """A line for each finished round, of which the memory policy chooses what to show."""
    rules: Sequence[str] = ()
    """Further rules, which wrappers add to."""
    events: Sequence[str] = ()
    """What has been said or shown in this round."""
    moves_made: Sequence[str] = ()
    """The moves of this round that the seat has seen."""
    question: str = ""
    """What to ask, in place of the usual request."""
    scheme: LabelScheme = "standard"
    """Under `swapped`, a prompt lists the choices from last to first."""
    topic: str = ""
    """What its choice or amount is about, if that is not the move: a fine, or a vote."""
    table: TableView | None = None
    """In a table game this stands in for `text`, since each player remembers in its own way."""

    def __post_init__(self) -> None:
        words = [choice for choice in self.choices if isinstance(choice, str) and choice.isalnum()]
        if self.choices and not 2 <= len(set(words)) == len(self.choices) <= 10:
            raise ValueError("choices must be 2 to 10 different words, of letters and digits")
        if self.choices and self.amounts:
            raise ValueError("give choices or amounts, not both")

    @property
    def kind(self) -> str:
        """Whether it asks for a `move`, a `message`, or else its topic."""
        return self.topic or (MOVE if self.choices or self.amounts or self.reader else MESSAGE)

    @property
    def labelling(self) -> Labelling:
        """The choices, with the order in which a prompt lists them."""
        listed = self.choices[::-1] if self.scheme == "swapped" else self.choices
        return Labelling(len(listed), self.scheme, words=tuple(listed))


class Environment(ABC):
    """A game with a state. Subclass it, and pass the class wherever a game's name goes.

    A match is `reset`, and then, until nobody is `acting`: each acting seat is given what it can
    `observe`, and `step` gets their actions. Seats count from 0. It must depend on nothing but its
    seed and those actions, since a resumed match is replayed through it.
    """

    id: str
    """Its name in results: lower-case letters, digits, `-` and `_`."""
    players: int = 2
    """How many seats there are."""
    measures: Mapping[str, tuple[float, float]] = {}
    """The worst and the best value of each figure that `measure` gives. The first is the one that
    an evaluation's answer is about."""
    first_round: int = 1
    """The number of the first round that players act in."""
    takes_missing_moves: bool = False
    """Whether `step` can take None for a move. If not, a match with one ends unfinished."""

    @abstractmethod
    def reset(self, seed: int) -> None:
        """Begin a match. Every arm meets the same seeds."""

    @abstractmethod
    def acting(self) -> Sequence[int]:
        """The seats that act now, all at once. Empty once the match is over."""

    @abstractmethod
    def observe(self, seat: int) -> Observation:
        """What an acting seat knows, and may answer."""

    @abstractmethod
    def step(self, actions: Mapping[int, Action]) -> Rewards | None:
        """Carry out the acting seats' actions.

        Returns:
            Each seat's reward, which ends the round. Or None if the round goes on, as after
            messages or a first mover. A seat moves at most once in a round.
        """

    def measure(self) -> Mapping[str, float]:
        """A finished match's value of each of `measures`."""
        return {}

    def describe(self, seat: int, action: Action, rewards: Rewards) -> dict[str, Any]:
        """Fields for the trace of a seat's move in the round just ended, such as `cooperated`."""
        return {}

    def table_of(self, seat: int) -> Mapping[int, str]:
        """Those whom a seat meets in this round, itself included, with what it calls them."""
        return {each: "You" if each == seat else f"P{each + 1}" for each in range(self.players)}
