"""From a row as someone saved it to traces: which column is which."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from pydantic import ValidationError

from cooptune.games.game import RESERVED_IDS, Game, loosely
from cooptune.games.loading import load_game
from cooptune.traces.importers.advice import LOOKS_LIKE, fields_found, suggested_options
from cooptune.traces.importers.config import ReadConfig, TraceField
from cooptune.traces.importers.exchanges import exchanges
from cooptune.traces.importers.formats import Fault
from cooptune.traces.importers.layouts import alpaca_chat
from cooptune.traces.importers.move_words import MoveWords, plain_word
from cooptune.traces.importers.paths import ABSENT, plain_name, require_parsed, value_at
from cooptune.traces.record import Trace
from cooptune.traces.sft import first_problem

_OTHER_NAMES = {
    "response": ("completion", "output"),
    "reasoning": ("reasoning_content", "rationale"),
    "prompt": ("instruction",),
    "system": ("system_prompt",),
    "messages": ("conversations", "conversation"),
    "action": ("move", "choice"),
    "history_length": ("hl",),
}
_TEXT_FIELDS = ("response", "reasoning", "messages")
_SECTIONS = {"judge": "judge_forward", "generated": "generated_teacher"}
"""A trace's nested fields, each with its first column."""
_FIELDS_OF_SECTIONS = {
    name: {key: key.partition("_")[2] for key in get_args(TraceField) if key.startswith(name)}
    for name in _SECTIONS
}
_NOT_AVAILABLE = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None")
"""As R, pandas, spreadsheets and databases write a missing value."""
UNKNOWN_SCALE = "moves are amounts on an unknown scale; give it, such as with amounts=0,20"


def _flattened(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        column = prefix + plain_name(name)
        if column in _SECTIONS and isinstance(value, str) and value.lstrip().startswith("{"):
            value = require_parsed(value, column)
        if isinstance(value, dict) and "role" not in value and column != "drawn_game":
            yield from _flattened(value, f"{column}_")
        elif value == value:  # pandas saves a missing value as NaN.
            yield column, value


def _matches(cell: Any, wanted: str) -> bool:
    """Text must be the same but for its case. A number may be written in any form."""
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return plain_word(str(cell)) == plain_word(wanted)
    return str(cell).strip().casefold() == wanted.casefold()


class Columns:
    """Turns a row with anyone's column names into traces."""

    def __init__(self, config: ReadConfig, played: Sequence[Game] = ()) -> None:
        self._config = config
        self._mapped: dict[str, list[str]] = {
            field: list(map(plain_name, names)) for field, names in config.columns.items()
        }
        paths = [*(name for names in config.columns.values() for name in names), *config.where]
        self._paths = {plain_name(path): path for path in paths}
        taken = {name for names in self._mapped.values() for name in names}
        self._defaults = {
            field: [name for name in (field, *_OTHER_NAMES.get(field, ())) if name not in taken]
            for field in get_args(TraceField)
            if field not in self._mapped
        }
        self._fallbacks = [  # The likeliest name comes last, and so wins.
            (name, field) for field, names in self._defaults.items() for name in reversed(names)
        ]
        self.players = max([1, *map(len, self._mapped.values())])
        self._moves = MoveWords(config)
        self.game = load_game(config.game) if config.game else None
        # Someone else's "chicken" need not have our moves, so such a game has to be named.
        known = [*map(load_game, RESERVED_IDS), *played, *config.given_games()]
        self.games = {game.id: game for game in known}

    @property
    def names_the_response(self) -> bool:
        """Whether the user said where the text is, so that no layout is guessed."""
        return any(self._mapped.get(field) for field in _TEXT_FIELDS)

    def cells(self, fields: dict[str, Any]) -> dict[str, Any]:
        """A row's values by their plain names, with those that the user's paths lead to."""
        row = dict(_flattened(fields))
        for name, path in self._paths.items():
            if name not in row and (value := value_at(fields, path)) is not ABSENT:
                row[name] = value
        return row

    def missing(self, fields: dict[str, Any], row: dict[str, Any]) -> str | None:
        """Why a row cannot be read, and the options that would read it. `row` is its `cells`."""
        filters = [("where", list(map(plain_name, self._config.where)))]
        for field, wanted in [*self._mapped.items(), *filters]:
            if absent := [self._paths[name] for name in wanted if name not in row]:
                return f"has no column '{absent[0]}' for {field}. {fields_found(fields)}"
        if self._has_text(set(row)):
            return None
        return (
            f"has no response column. {fields_found(fields)} Name it, or one for each player: "
            f"{suggested_options(fields)}"
        )

    def has_all(self, row: dict[str, Any]) -> bool:
        """Whether `missing` would find nothing, without the work of saying what."""
        return self._paths.keys() <= row.keys() and self._has_text(set(row))

    def _has_text(self, names: set[str]) -> bool:
        usable = (
            self._mapped.get(field) or self._defaults.get(field, []) for field in _TEXT_FIELDS
        )
        return any(names.intersection(columns) for columns in usable)

    def is_header(self, cells: list[str]) -> bool:
        """Whether these cells of a table look like the names of its columns."""
        names = [plain_name(cell) for cell in cells if len(cell) < 80 and len(cell.split()) < 4]
        shape = f"{LOOKS_LIKE['response']}|{LOOKS_LIKE['reasoning']}"
        # A path may lead into the JSON in a column.
        reached = {
            key for key, path in self._paths.items() if plain_name(path.split(".")[0]) in names
        }
        has_text = self._has_text({*names, *reached}) or any(re.fullmatch(shape, n) for n in names)
        return len(names) > len(cells) / 2 and has_text

    def is_wanted(self, row: dict[str, Any]) -> bool:
        """Whether the row passes every `where`."""
        return all(
            any(_matches(row.get(plain_name(path)), wanted) for wanted in allowed)
            for path, allowed in self._config.where.items()
        )

    def sources(self, row: dict[str, Any]) -> dict[str, list[str]]:
        """The columns that each field of a trace is taken from."""
        usual = {field: [name] for name, field in self._fallbacks if row.get(name) is not None}
        return usual | {field: names for field, names in self._mapped.items() if names}

    def traces(
        self, row: dict[str, Any], player: int, row_id: str, notes: Counter[str]
    ) -> Iterator[Trace]:
        """One player's trace, or one for each turn of its chat. `notes` counts what gives none."""
        values = self._values(row, player)
        values.setdefault("id", row_id)
        if self.players > 1:
            if not any(values.get(field) for field in _TEXT_FIELDS):
                notes["players with no text"] += 1
                return
            values.setdefault("seat", player + 1)
            values["id"] = f"{values['id']}/p{player + 1}"
        for exchange in exchanges(values, self._config.turns == "all", notes):
            trace = self._trace(exchange)
            if not trace.response and {trace.game, trace.id.casefold()} & {"total", "totals"}:
                notes["rows of totals"] += 1
                continue
            if not self._moves.settle(trace, trace.game_among(self.games)):
                notes[UNKNOWN_SCALE] += 1
            yield trace

    def _trace(self, values: dict[str, Any]) -> Trace:
        for field in ("history", "drawn_game", "generated_steps"):
            if isinstance(values.get(field), str):
                values[field] = require_parsed(values[field], field)
        sections = {name: _section(values, name) for name in _SECTIONS}
        for field in {"labels", "answer"} & values.keys():
            values[field] = plain_word(str(values[field]))
        if "game" in values:
            values["game"] = self._game_id(str(values["game"]))
        if self.game:
            values.setdefault("game", self.game.id)
        try:
            return Trace.model_validate(values | sections)
        except ValidationError as error:
            field = str(error.errors()[0]["loc"][0])
            field = _SECTIONS.get(field, field)
            cure = f"if it means something else, set columns.{field}=[]"
            raise Fault(f"{first_problem(error)} ({cure})") from None

    def _game_id(self, name: str) -> str:
        """A known game's id, however it is spelt. Any other valid id stays as it is."""
        word = plain_word(name)
        known = (each for each in self.games if plain_word(each) == word)
        return next(known, name if loosely(name) == word else word)

    def _values(self, row: dict[str, Any], player: int) -> dict[str, Any]:
        values = {field: row[name] for name, field in self._fallbacks if row.get(name) is not None}
        for field, names in self._mapped.items():
            values[field] = row.get(names[player % len(names)]) if names else None
        if "instruction" in row and values.get("prompt") is row["instruction"]:
            # With a seat or a round, the history is one of moves, and not Alpaca's earlier turns.
            earlier = None if values.keys() & {"seat", "round"} else values.pop("history", None)
            parts = (row | {"history": earlier}).items()
            values["prompt"] = alpaca_chat({k: v for k, v in parts if v not in _NOT_AVAILABLE})
        for field, value in values.items():
            if isinstance(value, str):
                # JSON can hold half an emoji, which no file or tokenizer can.
                value = value.encode(errors="replace").decode().strip()
                if value in _NOT_AVAILABLE and field != "id" and not self._is_a_move(field, value):
                    value = ""
                values[field] = value or ("" if field in _TEXT_FIELDS else None)
        return {field: value for field, value in values.items() if value is not None}

    def _is_a_move(self, field: str, value: str) -> bool:
        """A game may well have a move that is called "none"."""
        names = (*self._config.moves, *(self.game.moves if self.game else ()))
        return field == "action" and plain_word(value) in map(plain_word, names)


def _section(values: dict[str, Any], name: str) -> dict[str, Any] | None:
    """Take the fields of one section out of `values`."""
    fields = _FIELDS_OF_SECTIONS[name]
    return {fields[key]: values.pop(key) for key in fields if key in values} or None
