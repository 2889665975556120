"""A repeated game, as data. Moves are numbered by their place in `Game.moves`."""

import hashlib
import math
import re
from functools import cache, cached_property
from itertools import pairwise, product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from cooptune._core.errors import CooptuneError, unknown
from cooptune._core.resources import DATA
from cooptune._core.settings import Settings, merge
from cooptune._core.yaml_settings import read_yaml
from cooptune.games.formula import Formula, checked_formula
from cooptune.games.labels import Labelling, LabelScheme

Round = tuple[int, ...]
"""One move for each seat."""

MOST_PLAYERS_IN_A_TABLE = 5
TRAINING_GAME = "public-goods"
PAPER_GAMES = (TRAINING_GAME, "prisoners-dilemma", "trust", "travelers-dilemma")

Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=60)]


def _number_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _one_word(name: str) -> str:
    if not re.fullmatch(r"[^\s,]{1,60}", name):
        raise ValueError("a move's name is one word, with no space or comma")
    return name


def _by_name(moves: Any) -> Any:
    if not isinstance(moves, list | tuple | range):
        return moves
    names = [str(name) for name in moves]
    if len(set(names)) < len(names):
        raise ValueError("a move is listed twice")
    return dict.fromkeys(names, "")


def _label_word(label: str) -> str:
    if not re.fullmatch(r"[^\W\d_][^\W_]{0,19}", label):
        raise ValueError("a label is one word of up to 20 letters and digits, from a letter")
    return label


Label = Annotated[str, AfterValidator(_label_word)]
Text = Annotated[str, BeforeValidator(_number_as_text)]
MoveName = Annotated[Text, AfterValidator(_one_word)]


class Game(Settings):
    """A game in which all players move at once, round after round.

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
    moves: Annotated[dict[MoveName, Text], BeforeValidator(_by_name)] = Field(
        min_length=2, max_length=10
    )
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

    @classmethod
    def load(cls, name: str | Path) -> "Game":
        """A bundled game by its id, such as `trust`, or your own from a YAML file."""
        return load_game(str(name))

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = list(self.moves)
        if self.cooperative not in (names[0], names[-1]):
            raise ValueError(f"cooperative must be '{names[0]}' or '{names[-1]}', an end of moves")
        if self.labels and len({label.casefold() for label in self.labels}) != len(names):
            raise ValueError(f"labels must be {len(names)} different words, one for each move")
        if self.labels and len(self.labels) > len(names):
            raise ValueError("labels gives a word twice")
        if (self.payoff_formula is None) == (not self.payoffs):
            raise ValueError("give either payoffs, a table, or payoff, a formula")
        if not self.formula:
            self._check_table()
        return self

    def _check_table(self) -> None:
        names = list(self.moves)
        if self.players > MOST_PLAYERS_IN_A_TABLE:
            raise ValueError(f"over {MOST_PLAYERS_IN_A_TABLE} players need a formula as payoff")
        if len({isinstance(payoff, list) for payoff in self.payoffs.values()}) > 1:
            raise ValueError("payoffs must be all single numbers or all lists")
        if len(self._table) < len(self.payoffs):
            raise ValueError("payoffs gives one outcome twice; the order of the others is ignored")
        for moves in product(range(len(names)), repeat=self.players):
            if self._key(moves) not in self._table:
                raise ValueError(f"payoffs lacks '{' '.join(names[move] for move in moves)}'")

    @cached_property
    def amounts(self) -> tuple[float, ...]:
        """Each move as a number, in a game with a formula."""
        try:
            amounts = tuple(map(float, self.moves))
        except ValueError:
            amounts = (math.nan,)
        steps = {(later > earlier) - (later < earlier) for earlier, later in pairwise(amounts)}
        if not all(map(math.isfinite, amounts)) or steps not in ({1}, {-1}):
            raise ValueError("with a formula, moves must be amounts in order, such as [0, 5, 10]")
        return amounts

    @property
    def formula(self) -> Formula | None:
        """`payoff`, ready to evaluate."""
        if self.payoff_formula is None:
            return None
        return checked_formula(self.payoff_formula, self.amounts, self.players)

    def labelling(self, scheme: LabelScheme = "standard", backwards: bool = False) -> Labelling:
        """What a prompt calls each move under this scheme, and the order in which it lists them."""
        return Labelling(len(self.moves), scheme, backwards, tuple(self.labels))

    @cached_property
    def symmetric(self) -> bool:
        """Whether every seat has the same payoffs."""
        return not any(isinstance(payoff, list) for payoff in self.payoffs.values())

    @cached_property
    def _table(self) -> dict[Round, list[float]]:
        names = list(self.moves)
        table = {}
        for outcome, payoff in self.payoffs.items():
            played = outcome.replace(",", " ").split()
            if len(played) != self.players or not set(played) <= set(names):
                raise ValueError(f"payoffs: '{outcome}' must be {self.players} moves from {names}")
            if isinstance(payoff, list) and len(payoff) != self.players:
                raise ValueError(f"payoffs: '{outcome}' needs {self.players} numbers")
            key = self._key(tuple(map(names.index, played)))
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
        # Format version 1 had neither, and its folders know their games by the other fields.
        unused = {name for name in ("payoff_formula", "labels") if not getattr(self, name)}
        return hashlib.sha256(self.model_dump_json(exclude=unused).encode()).hexdigest()

    def level(self, move: int) -> float:
        """How cooperative a move is, in even steps from 0 for defection to 1."""
        return abs(move - self.defect) / (len(self.moves) - 1)


def loosely(name: str) -> str:
    """An id in the form in which `stag_hunt` and `stag-hunt` are the same."""
    return name.replace("_", "-")


def others(moves: Round, seat: int) -> Round:
    """The moves of every seat but this one."""
    return moves[:seat] + moves[seat + 1 :]


@cache
def bundled_games() -> dict[str, Game]:
    """The games that come with cooptune, by id."""
    return {path.stem: _read_game(path) for path in sorted((DATA / "games").glob("*.yaml"))}


def load_game(name: str | Game) -> Game:
    """A bundled game by its id, the user's from a YAML file, or a game that is already one."""
    if isinstance(name, Game):
        return name
    if not name.lower().endswith((".yaml", ".yml")):
        if name not in bundled_games():
            raise CooptuneError(unknown("game", name, bundled_games()) + " Or give a .yaml file.")
        return bundled_games()[name]
    game = _read_game(Path(name))
    _require_own_id(game, name)
    return game


def _require_own_id(game: Game, source: str) -> None:
    if bundled_games().get(game.id, game).model_dump() != game.model_dump():
        raise CooptuneError(f"{source}: the id '{game.id}' is a bundled game's. Choose another.")


def _read_game(path: Path) -> Game:
    return Game.build(read_yaml(path, yes_is_a_word=True), str(path))


def _name_or_game(value: Any) -> str | Game:
    if isinstance(value, str):
        return value
    if not isinstance(value, Game | dict):
        raise ValueError("give a game's id, its YAML file, or a cooptune.Game")
    # An object is built anew too, since a changed copy of one keeps the original's cached table.
    game = Game.build(merge(value, {}), "The game")
    _require_own_id(game, "The game")
    # So that a folder resumes whichever way a bundled game is given.
    return game.id if game.id in bundled_games() else game


def _id_of(value: Any) -> Any:
    return load_game(_name_or_game(value)).id if isinstance(value, Game | dict) else value


NameOrGame = Annotated[
    str | Game, PlainValidator(_name_or_game), PlainSerializer(lambda game: game)
]
"""A setting that takes an id, a YAML file or the game itself, which a manifest keeps whole."""
GameId = Annotated[str, BeforeValidator(_id_of)]
"""A setting that only refers to a game."""
