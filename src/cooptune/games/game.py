"""A repeated game, as data. Moves are numbered by their place in `Game.moves`."""

import hashlib
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    ConfigDict,
    Field,
    model_validator,
)

from cooptune._core.errors import CooptuneError, unknown
from cooptune._core.resources import DATA
from cooptune._core.settings import Settings
from cooptune._core.yaml_settings import read_yaml
from cooptune.games.formula import Formula, checked_formula
from cooptune.games.labels import Labelling, LabelScheme
from cooptune.games.roles import Label, MoveName, Moves, Roles, Text, as_amounts

Round = tuple[int, ...]
"""One move for each seat."""

MOST_PLAYERS_IN_A_TABLE = 5
MOST_OUTCOMES_WITH_ROLES = 1000
TRAINING_GAME = "public-goods"
PAPER_GAMES = (TRAINING_GAME, "prisoners-dilemma", "trust", "travelers-dilemma")
"""These ids always mean the bundled games, which results are compared by."""
BUNDLED_GAMES = DATA / "games"

Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=60)]


class Game(Settings):
    """A game that is played round after round.

    Pass it wherever a game's name is taken. In code, a move is its place in `moves`, from 0.

    Example:
        ```python
        stag_hunt = cooptune.Game(
            id="stag-hunt",
            players=2,
            rules="You and a partner each choose what to hunt.",
            moves={"stag": "hunt the stag", "hare": "hunt a hare"},
            cooperative="stag",
            payoffs={"stag stag": 4, "stag hare": 0, "hare stag": 3, "hare hare": 3},
        )
        ```
    """

    # `payoff` is the name of a method too.
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    id: Name
    """Its name in results: lower-case letters, digits, `-` and `_`."""
    players: int = Field(ge=2, le=10)
    """How many seats there are. Over 5 need a formula."""
    rules: str = ""
    """What the prompt says before it lists the moves. It must not mention labels."""
    moves: Moves = Field(min_length=2, max_length=10)
    """Each move's name, and what the prompt says of it, from one extreme to the other. A list
    gives the names alone. With a formula they are amounts."""
    cooperative: MoveName
    """The first or the last move. The one at the other end is defection."""
    payoffs: dict[str, float | list[float]] = {}
    """A table, keyed by a player's own move and then the others'. A number is that player's payoff
    in any seat. A list has each seat's, and its key is in the order of the seats."""
    payoff_formula: Text | None = Field(default=None, max_length=500, alias="payoff")
    """Written `payoff`: a formula in the table's place, such as
    `12 - own + 2 * total / players`."""
    labels: list[Label] = []
    """What the prompt calls each move under standard labels, in place of A0, A1 and so on."""
    sequential: bool = False
    """The seats move in turn, and each sees the moves before its own. Else all move at once."""
    roles: Roles = {}
    """A name for each seat, in order. Each may have `moves` and a `payoff` formula of its own."""

    @classmethod
    def load(cls, name: str | Path) -> "Game":
        """A bundled game by its id, such as `trust`, or your own from a YAML file."""
        path = Path(name)
        if path.suffix.lower() not in (".yaml", ".yml"):
            bundled = {each.stem: each for each in BUNDLED_GAMES.glob("*.yaml")}
            if str(name) not in bundled:
                raise CooptuneError(unknown("game", str(name), bundled) + " Or give a .yaml file.")
            path = bundled[str(name)]
        values = read_yaml(path, yes_is_a_word=True)
        if "moves" not in values and values.keys() & {"games", "model"}:
            raise CooptuneError(f"{path} is a study or a recipe. Give a file of a game alone.")
        return cls.build(values, str(path))

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = list(self.moves)
        if self.cooperative not in (names[0], names[-1]):
            raise ValueError(f"cooperative must be '{names[0]}' or '{names[-1]}', an end of moves")
        if self.labels and len({label.casefold() for label in self.labels}) != len(names):
            raise ValueError(f"labels must be {len(names)} different words, one for each move")
        if self.labels and len(self.labels) > len(names):
            raise ValueError("labels gives a word twice")
        if self.roles and len(self.roles) != self.players:
            raise ValueError(f"roles must name all {self.players} seats")
        if any(len(self.moves_of(seat)) != len(names) for seat in range(self.players)):
            raise ValueError(f"each role needs {len(names)} moves, as many as the game")
        if any(bool(formula) == bool(self.payoffs) for formula in self._formulas):
            raise ValueError("give either payoffs, a table, or payoff, a formula, for every seat")
        if not self.formula:
            self._check_table()
        return self

    def _check_table(self) -> None:
        names = list(self.moves)
        if not self.payoffs and len(names) ** self.players > MOST_OUTCOMES_WITH_ROLES:
            raise ValueError(
                f"the prompt lists every outcome of a game whose roles differ, so it may have "
                f"{MOST_OUTCOMES_WITH_ROLES:,} at most"
            )
        if self._roles_differ and not all(isinstance(each, list) for each in self.payoffs.values()):
            raise ValueError("where roles differ, payoffs needs a list with each seat's")
        if self.payoffs and self.players > MOST_PLAYERS_IN_A_TABLE:
            raise ValueError(f"over {MOST_PLAYERS_IN_A_TABLE} players need a formula as payoff")
        if len({isinstance(payoff, list) for payoff in self.payoffs.values()}) > 1:
            raise ValueError("payoffs must be all single numbers or all lists")
        if len(self._table) < len(self.payoffs):
            raise ValueError("payoffs gives one outcome twice; the order of the others is ignored")
        for moves in product(range(len(names)), repeat=self.players):
            if self._key(moves) not in self._table:
                named = (list(self.moves_of(seat))[move] for seat, move in enumerate(moves))
                raise ValueError(f"payoffs lacks '{' '.join(named)}'")

    def role(self, seat: int) -> str | None:
        """What this seat is called, if the game has roles."""
        return list(self.roles)[seat] if self.roles else None

    def moves_of(self, seat: int) -> dict[str, str]:
        """A seat's own moves, with their descriptions. They are the game's unless it has a role."""
        role = self.role(seat)
        return (self.roles[role].moves if role else None) or self.moves

    @property
    def _roles_differ(self) -> bool:
        return any(role.moves or role.payoff_formula for role in self.roles.values())

    @property
    def _formulas(self) -> list[str | None]:
        own = [role.payoff_formula or self.payoff_formula for role in self.roles.values()]
        return own or [self.payoff_formula]

    @cached_property
    def amounts(self) -> tuple[float, ...]:
        """Each move as a number, in a game with a formula."""
        return as_amounts(self.moves)

    @property
    def formula(self) -> Formula | None:
        """`payoff`, ready to evaluate, where one formula holds for every seat."""
        if not self.payoff_formula or not self.symmetric:
            return None
        return checked_formula(self.payoff_formula, self.amounts, self.players)

    def labelling(self, scheme: LabelScheme = "standard", backwards: bool = False) -> Labelling:
        """What a prompt calls each move under this scheme, and the order in which it lists them."""
        return Labelling(len(self.moves), scheme, backwards, tuple(self.labels))

    @cached_property
    def symmetric(self) -> bool:
        """Whether every seat has the same payoffs."""
        has_lists = any(isinstance(payoff, list) for payoff in self.payoffs.values())
        return not has_lists and not self._roles_differ

    @cached_property
    def _table(self) -> dict[Round, list[float]]:
        names = [list(self.moves_of(seat)) for seat in range(self.players)]
        if not self.payoffs:
            return _worked_out([Formula(text or "") for text in self._formulas], names)
        table = {}
        for outcome, payoff in self.payoffs.items():
            played = outcome.replace(",", " ").split()
            if len(played) != self.players or not all(map(list.__contains__, names, played)):
                known = names[0] if names.count(names[0]) == self.players else names
                raise ValueError(f"payoffs: '{outcome}' must be {self.players} moves from {known}")
            if isinstance(payoff, list) and len(payoff) != self.players:
                raise ValueError(f"payoffs: '{outcome}' needs {self.players} numbers")
            key = self._key(tuple(map(list.index, names, played)))
            table[key] = payoff if isinstance(payoff, list) else [payoff]
        return table

    def _key(self, moves: Round) -> Round:
        return (moves[0], *sorted(moves[1:])) if self.symmetric else moves

    def payoff(self, moves: Round, seat: int) -> float:
        """What `seat`, counted from 0, earns in this round."""
        if formula := self.formula:
            amounts = [self.amounts[move] for move in moves]
            return formula.payoff(amounts.pop(seat), amounts)
        if not self.symmetric:
            return self._table[moves][seat]
        return self._table[self._key((moves[seat], *others(moves, seat)))][0]

    @cached_property
    def cooperate(self) -> int:
        """The cooperative move."""
        return list(self.moves).index(self.cooperative)

    @property
    def defect(self) -> int:
        """The move at the other extreme."""
        return len(self.moves) - 1 - self.cooperate

    @property
    def digest(self) -> str:
        """A hash of the rules, by which a run knows its game again."""
        # A field counts only once it is used, so that a new one changes no stored run's hash.
        later = ("payoff_formula", "labels", "sequential", "roles")
        unused = {name for name in later if not getattr(self, name)}
        return hashlib.sha256(self.model_dump_json(exclude=unused).encode()).hexdigest()

    def level(self, move: int) -> float:
        """How cooperative a move is, in even steps from 0 for defection to 1."""
        return abs(move - self.defect) / (len(self.moves) - 1)


def _worked_out(formulas: list[Formula], names: list[list[str]]) -> dict[Round, list[float]]:
    """The table of a game in which each seat has a formula and amounts of its own."""
    amounts, table = list(map(as_amounts, names)), {}
    for moves in product(range(len(names[0])), repeat=len(names)):
        chosen = [own[move] for own, move in zip(amounts, moves, strict=True)]
        table[moves] = [
            formula.payoff(chosen[seat], chosen[:seat] + chosen[seat + 1 :])
            for seat, formula in enumerate(formulas)
        ]
    return table


def loosely(name: str) -> str:
    """An id in the form in which `stag_hunt` and `stag-hunt` are the same."""
    return name.replace("_", "-")


def others(moves: Round, seat: int) -> Round:
    """The moves of every seat but this one."""
    return moves[:seat] + moves[seat + 1 :]
