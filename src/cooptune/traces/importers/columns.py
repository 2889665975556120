"""From a row as someone saved it to traces: which column is which."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import ValidationError

from cooptune.games.game import PAPER_GAMES, Game, loosely
from cooptune.games.loading import load_game
from cooptune.traces.importers.advice import fields_found, looks_like_text, suggested_options
from cooptune.traces.importers.cells import SECTIONS, Cells, Unfolder, cell_name, ending_name
from cooptune.traces.importers.chats import is_a_reason
from cooptune.traces.importers.config import TEXT_FIELDS, ReadConfig, TraceField
from cooptune.traces.importers.exchanges import exchanges
from cooptune.traces.importers.filters import meets
from cooptune.traces.importers.layouts import alpaca_chat
from cooptune.traces.importers.move_words import MoveWords, as_key, plain_number, plain_word
from cooptune.traces.importers.paths import plain_name, require_parsed, wildcards_in
from cooptune.traces.importers.rows import Fault
from cooptune.traces.importers.tool_calls import as_text, calls_in
from cooptune.traces.record import ImportedTrace
from cooptune.traces.sft import first_problem
from cooptune.traces.thinking import without_end_tokens

_OTHER_NAMES = {
    "response": ("completion", "output"),
    "reasoning": ("reasoning_content", "rationale"),
    "prompt": ("instruction",),
    "system": ("system_prompt",),
    "messages": ("conversations", "conversation"),
    "action": ("move", "choice"),
    "history_length": ("hl",),
    "match": ("match_id",),
    "finish_reason": ("finishreason", "done_reason", "stop_reason"),
}
_OF_ONE_DECISION = (
    *TEXT_FIELDS,
    "action",
    "cooperated",
    "payoff",
    "history",
    "turns",
    "answer",
    "finish_reason",
)
"""An element does not take these from the objects around it, unless a path says so."""
_FIELDS_OF_SECTIONS = {
    name: {key: key.partition("_")[2] for key in get_args(TraceField) if key.startswith(name)}
    for name in SECTIONS
}
_NOT_AVAILABLE = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None")
"""As R, pandas, spreadsheets and databases write a missing value."""
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
UNKNOWN_SCALE = "moves are amounts on an unknown scale; give it, such as with amounts=0,20"

Values = dict[str, Any]


@dataclass
class Entry:
    """One player's part of a row: the fields of a trace, not yet checked."""

    values: Values
    cells: Cells

    @property
    def has_text(self) -> bool:
        return any(self.values.get(field) for field in TEXT_FIELDS)


def _names_of(field: str) -> tuple[str, ...]:
    return field, *_OTHER_NAMES.get(field, ())


def _taken_names(config: ReadConfig) -> Iterator[str]:
    """The columns that the user's paths use up, which no other field takes by its own name."""
    for field, paths in config.columns.items():
        for path in paths:
            yield cell_name(path)
            if field in TEXT_FIELDS:
                steps = path.split(".")
                yield from map(plain_name, steps if wildcards_in(path) else steps[:1])


class Columns:
    """Turns a row with anyone's column names into traces."""

    def __init__(self, config: ReadConfig, played: Sequence[Game] = ()) -> None:
        self._config = config
        self._mapped: dict[str, list[str]] = {
            field: list(map(cell_name, names)) for field, names in config.columns.items()
        }
        own_names = {name for field in _OF_ONE_DECISION for name in _names_of(field)}
        self.unfolder = Unfolder(config, not_inherited=own_names)
        taken = set(_taken_names(config))
        self._defaults = {
            field: [name for name in _names_of(field) if name not in taken]
            for field in get_args(TraceField)
            if field not in self._mapped
        }
        self._fallbacks = [  # The likeliest name comes last, and so wins.
            (name, field) for field, names in self._defaults.items() for name in reversed(names)
        ]
        self.players = max([1, *(len(v) for field, v in self._mapped.items() if field != "match")])
        self._of_players = {field: self._for_each_player(field) for field in self._mapped}
        self._moves = MoveWords(config.moves, config.amounts)
        self.game = load_game(config.game) if config.game else None
        # Someone else's "chicken" need not have our moves, so such a game has to be named.
        known = [*map(load_game, PAPER_GAMES), *played, *config.given_games()]
        self.games = {game.id: game for game in known}

    def _for_each_player(self, field: str) -> list[str | None]:
        """One column serves every player, but for a text: those without one have a move alone."""
        names = self._mapped[field]
        if field not in TEXT_FIELDS or len(names) == self.players:
            return [names[player % len(names)] if names else None for player in range(self.players)]
        # `reasoning2` belongs with `move2`, and a name with no such number to the first players.
        whole = max((each for key, each in self._mapped.items() if key != "match"), key=len)
        numbers = [re.findall(r"\d+", name) for name in whole]
        owners = {
            numbers.index(own)
            if numbers.count(own := re.findall(r"\d+", name)) == 1
            else place: name
            for place, name in enumerate(names)
        }
        return list(map(owners.get, range(self.players)))

    @property
    def names_the_response(self) -> bool:
        """Whether the user said where the text is, so that no layout is guessed."""
        return any(self._mapped.get(field) for field in TEXT_FIELDS)

    def absent(self, cells: Cells) -> dict[str, str]:
        """The columns that a row is expected to have and lacks, each with what it is needed for."""
        fields = {*self.sources(cells), *["seat"] * (self.players > 1)}
        joined = self._config.join.key if self._config.join else []
        wanted = {
            "join.key": list(map(cell_name, joined)),
            **self._mapped,
            "where": [name for name in map(cell_name, self._config.where) if name not in fields],
        }
        absent = {name: use for use, names in wanted.items() for name in names if name not in cells}
        texts = (self._mapped.get(field) or self._defaults.get(field, ()) for field in TEXT_FIELDS)
        has_text = any(name in cells for names in texts for name in names)
        return absent if has_text else absent | {"": "response"}

    def complaint(self, record: dict[str, Any], column: str, use: str) -> str:
        """What to say of one of the `absent` columns, where no row has it."""
        if column:
            path = self.unfolder.paths[column]
            return f"has no column '{path}' for {use}. {fields_found(record)}"
        return (
            f"has no response column. {fields_found(record)} If those names are garbled, --set "
            f"encoding=utf-16-le may be the cure. Name it, or one for each player: "
            f"{suggested_options(record)}"
        )

    def is_header(self, cells: list[str]) -> bool:
        """Whether these cells of a table look like the names of its columns."""
        names = [plain_name(cell) for cell in cells if len(cell) < 80 and len(cell.split()) < 4]
        # A path may lead into the JSON in a column.
        paths = (path for field in TEXT_FIELDS for path in self._config.columns.get(field, ()))
        known = {plain_name(part) for path in paths for part in (path, path.split(".")[0])}
        known.update(name for field in TEXT_FIELDS for name in self._defaults.get(field, ()))
        has_text = not known.isdisjoint(names) or any(map(looks_like_text, names))
        return len(names) > len(cells) / 2 and has_text

    def sources(self, cells: Cells) -> dict[str, list[str]]:
        """The columns that each field of a trace is taken from."""
        usual = {field: [name] for name, field in self._fallbacks if cells.get(name) is not None}
        return usual | {field: names for field, names in self._mapped.items() if names}

    def entries(self, cells: Cells, row_id: str, element: str) -> Iterator[Entry]:
        """One for each player of a row. `element` ends the ids of the row's traces."""
        for player in range(self.players):
            values = self._values(cells, player)
            values["id"] = f"{values.get('id', row_id)}{element}"
            if self.players > 1:
                values.setdefault("seat", player + 1)
                values["id"] += f"/p{player + 1}"
            yield Entry(values, cells)

    def why_unwanted(self, entry: Entry) -> str | None:
        """What an entry is counted as, if it is to give no trace."""
        cells, values = entry.cells, entry.values
        if not entry.has_text and (self.players > 1 or self.unfolder.depth):
            return "players with no text"
        for path, conditions in self._config.where.items():
            if not meets(cells.get(name := cell_name(path), values.get(name)), conditions):
                return "rows that do not match `where`"
        is_rejected = "completion" in cells and str(cells.get("label")).casefold() == "false"
        if is_rejected or plain_number(str(values.get("weight"))) == "0":
            return "rows that are marked as not to be learnt, such as by a weight of 0"
        return None

    def traces(self, entry: Entry, notes: Counter[str]) -> Iterator[ImportedTrace]:
        """An entry's trace, or one for each decision of its chat. `notes` counts the others."""
        values = dict(entry.values)

        def states_a_move(reply: str) -> bool:
            return self._moves.is_stated_in(reply, self.without_text(values), self.games)

        for exchange in exchanges(dict(values), self._config.turns, states_a_move, notes):
            trace = self._trace(exchange)
            if not trace.response and {trace.game, trace.id.casefold()} & {"total", "totals"}:
                notes["rows of totals"] += 1
                continue
            if not self._moves.settle(trace, trace.game_among(self.games)):
                notes[UNKNOWN_SCALE] += 1
            yield trace

    def without_text(self, values: Values) -> ImportedTrace:
        """A trace with only an entry's place and game."""
        kept = ("id", "game", "drawn_game", "labels", "match", "round", "seat", "action")
        return self._trace({key: values[key] for key in kept if key in values} | {"response": ""})

    def move_of(self, entry: Entry) -> str | None:
        """The label of an entry's move, if it has one of its game's."""
        if "action" not in entry.values and entry.has_text:
            *_, trace = None, *self.traces(entry, Counter())
        else:
            trace = self.without_text(entry.values)
            self._moves.settle(trace, trace.game_among(self.games))
        game = trace and trace.game_among(self.games)
        return trace.action if trace and game and trace.action in game.labelling().labels else None

    def _trace(self, values: Values) -> ImportedTrace:
        for field in ("history", "drawn_game", "generated_steps"):
            if isinstance(values.get(field), str):
                values[field] = require_parsed(values[field], field)
        sections = {name: _section(values, name) for name in SECTIONS}
        for field in {"labels", "answer"} & values.keys():
            values[field] = plain_word(str(values[field]))
        if "game" in values:
            values["game"] = self._game_id(str(values["game"]))
        if self.game:
            values.setdefault("game", self.game.id)
        for field, value in values.items():
            if isinstance(value, str) and not value.isascii() and _HALF_A_CHARACTER.search(value):
                raise Fault(f"{field} holds half of a character, such as an emoji that was cut")
        if isinstance(values.get("response"), str):
            values["response"] = without_end_tokens(values["response"]).strip()
        try:
            return ImportedTrace.model_validate(values | sections)
        except ValidationError as error:
            field = str(error.errors()[0]["loc"][0])
            field = SECTIONS.get(field, field)
            cure = f"if it means something else, set columns.{field}=[]"
            raise Fault(f"{first_problem(error)} ({cure})") from None

    def _game_id(self, name: str) -> str:
        """A known game's id, however it is spelt. Any other valid id stays as it is."""
        word = plain_word(name)
        known = (each for each in self.games if plain_word(each) == word)
        return next(known, name if loosely(name) == word else word)

    def _values(self, row: Cells, player: int) -> Values:
        values = {field: row[name] for name, field in self._fallbacks if row.get(name) is not None}
        if not plain_number(str(values.get("payoff"))):  # It may be a whole table.
            values.pop("payoff", None)
        if player:  # A column that goes by its usual name is the first player's text.
            values = {field: value for field, value in values.items() if field not in TEXT_FIELDS}
        own = {field: names[player] or "" for field, names in self._of_players.items()}
        values |= {field: row.get(name) if name else None for field, name in own.items()}
        if "finish_reason" not in own:
            endings = (row.get(ending_name(own.get(field, ""))) for field in TEXT_FIELDS)
            reasons = filter(is_a_reason, (*endings, values.get("finish_reason")))
            values["finish_reason"] = next(reasons, None)
        if "tool_calls" in row and isinstance(values.get("response"), str):
            values["response"] += "".join(as_text(*call) for call in calls_in({**row}))
        if parts := self._mapped.get("match") or self._match_column(row):
            values["match"] = "/".join(as_key(row.get(name, "")) for name in parts)
        if "instruction" in row and values.get("prompt") is row["instruction"]:
            # With a seat or a round, the history is one of moves, and not Alpaca's earlier turns.
            earlier = None if values.keys() & {"seat", "round"} else values.pop("history", None)
            turns = {**row, "history": earlier}.items()
            values["prompt"] = alpaca_chat({k: v for k, v in turns if v not in _NOT_AVAILABLE})
        for field, value in values.items():
            if isinstance(value, str):
                value = value.strip()
                if value in _NOT_AVAILABLE and field != "id" and not self._is_a_move(field, value):
                    value = ""
                values[field] = value or ("" if field in TEXT_FIELDS else None)
        return {field: value for field, value in values.items() if value is not None}

    def _match_column(self, row: Cells) -> list[str]:
        return [name for name in self._defaults.get("match", ()) if row.get(name) is not None][-1:]

    def _is_a_move(self, field: str, value: str) -> bool:
        """A game may well have a move that is called "none"."""
        names = (*self._config.moves, *(self.game.moves if self.game else ()))
        return field == "action" and plain_word(value) in map(plain_word, names)


def _section(values: Values, name: str) -> Values | None:
    """Take the fields of one section out of `values`."""
    fields = _FIELDS_OF_SECTIONS[name]
    return {fields[key]: values.pop(key) for key in fields if key in values} or None
