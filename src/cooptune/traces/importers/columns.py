"""From a row as someone saved it to traces: which column is which, and what its words mean."""

import ast
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, get_args

from pydantic import ValidationError

from cooptune.games.game import Game, bundled_games, load_game, loosely
from cooptune.games.labels import Labelling
from cooptune.traces.importers.chats import split_chat, text_of
from cooptune.traces.importers.config import ReadConfig, TraceField
from cooptune.traces.importers.formats import Fault
from cooptune.traces.moves import read_move
from cooptune.traces.record import Trace
from cooptune.traces.sft import first_problem

_OTHER_NAMES = {
    "response": ("completion", "output"),
    "reasoning": ("reasoning_content", "rationale"),
    "messages": ("conversations", "conversation"),
    "action": ("move", "choice"),
    "history_length": ("hl",),
}
_TEXT_FIELDS = ("response", "reasoning", "messages")
_SECTIONS = {"judge": "judge_forward", "generated": "generated_teacher"}
"""A trace's nested fields, each with its first column."""
_LOOKS_LIKE = {
    "response": r"\w*(reasoning|rationale|response|completion|text)_?\d?",
    "action": r"\w*(move|action|choice)_?\d?",
    "model": r"(agent|player|model)_?\d",
}
MOVE_WORDS = {
    **dict.fromkeys(("c", "cooperate", "cooperated", "cooperation", "contribute"), True),
    **dict.fromkeys(("d", "defect", "defected", "defection", "keep", "free-ride"), False),
}


@lru_cache(maxsize=4096)
def _column(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


@lru_cache(maxsize=4096)
def _word(text: str) -> str:
    return _column(re.sub("['’]", "", text)).replace("_", "-")


def _flattened(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        column = prefix + _column(name)
        if column in _SECTIONS and isinstance(value, str) and value.lstrip().startswith("{"):
            value = _parsed(value, column)
        if isinstance(value, dict) and "role" not in value:
            yield from _flattened(value, f"{column}_")
        elif value == value:  # pandas saves a missing value as NaN.
            yield column, value


def _parsed(text: str, column: str) -> Any:
    """A list or object in a table's cell, as JSON or as pandas writes it."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            return parse(text)
    raise Fault(f"{column} is not JSON (to ignore it, set columns.{column}=[])")


class Columns:
    """Turns a row with anyone's column names into a `Trace`."""

    def __init__(self, config: ReadConfig) -> None:
        self._config = config
        self._mapped: dict[str, list[str]] = {
            field: list(map(_column, names)) for field, names in config.columns.items()
        }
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
        self._moves = MOVE_WORDS | {_word(w): m == "cooperate" for w, m in config.moves.items()}
        self.game = load_game(config.game) if config.game else None
        self.games = bundled_games() | {game.id: game for game in config.given_games()}

    def missing(self, names: Iterable[str]) -> str | None:
        """Why a table with these columns cannot be read, and the options that would read it."""
        names = [name.strip() for name in names if name.strip()]
        present = set(map(_column, names))
        listed = f"Its columns are: {', '.join(names)[:400]}."
        for field, wanted in self._mapped.items():
            if absent := [name for name in wanted if name not in present]:
                return f"has no column '{absent[0]}' for {field}. {listed}"
        usable = (
            self._mapped.get(field) or self._defaults.get(field, []) for field in _TEXT_FIELDS
        )
        if any(present.intersection(columns) for columns in usable):
            return None
        guesses = {
            field: ",".join(_column(name) for name in names if re.fullmatch(shape, _column(name)))
            for field, shape in _LOOKS_LIKE.items()
        }
        guesses["response"] = guesses["response"] or "NAME"
        options = " ".join(
            f"--set columns.{key}={value}" for key, value in guesses.items() if value
        )
        return f"has no response column. {listed} Name it, or one for each player: {options}"

    def is_header(self, cells: list[str]) -> bool:
        names = [_column(cell) for cell in cells if len(cell) < 80 and len(cell.split()) < 4]
        like_text = any(re.fullmatch(_LOOKS_LIKE["response"], name) for name in names)
        return len(names) > len(cells) / 2 and (like_text or not self.missing(names))

    def names_in(self, fields: dict[str, Any]) -> list[str]:
        return [name for name, _ in _flattened(fields)]

    def trace(self, fields: dict[str, Any], player: int, fallback_id: str) -> Trace | None:
        """None for a player who left no text in a row of several, as scripted ones do."""
        values = self._values(dict(_flattened(fields)), player)
        if self.players > 1:
            if not any(values.get(field) for field in _TEXT_FIELDS):
                return None
            values.setdefault("seat", player + 1)
            values["id"] = f"{values.get('id', fallback_id)}/p{player + 1}"
        values.setdefault("id", fallback_id)
        _join_text(values)
        for field in ("history", "generated_steps"):
            if isinstance(values.get(field), str):
                values[field] = _parsed(values[field], field)
        sections = {name: _section(values, f"{name}_") for name in _SECTIONS}
        for field in {"labels", "answer"} & values.keys():
            values[field] = _word(str(values[field]))
        if "game" in values:
            values["game"] = self._game_id(str(values["game"]))
        if self.game:
            values.setdefault("game", self.game.id)
        try:
            trace = Trace.model_validate(values | sections)
        except ValidationError as error:
            field = str(error.errors()[0]["loc"][0])
            field = _SECTIONS.get(field, field)
            cure = f"if it means something else, set columns.{field}=[]"
            raise Fault(f"{first_problem(error)} ({cure})") from None
        self._settle_move(trace, self.games.get(trace.game or ""))
        return trace

    def _game_id(self, name: str) -> str:
        """A known game's id, however it is spelt. Any other valid id stays as it is."""
        word = _word(name)
        known = (each for each in self.games if _word(each) == word)
        return next(known, name if loosely(name) == word else word)

    def _values(self, row: dict[str, Any], player: int) -> dict[str, Any]:
        values = {field: row[name] for name, field in self._fallbacks if row.get(name) is not None}
        for field, names in self._mapped.items():
            values[field] = row.get(names[player % len(names)]) if names else None
        for field, value in values.items():
            if isinstance(value, str):
                # JSON can hold half an emoji, which no file or tokenizer can.
                value = value.encode(errors="replace").decode()
                values[field] = value.strip() or ("" if field in _TEXT_FIELDS else None)
        return {field: value for field, value in values.items() if value is not None}

    def _stated(self, response: str, labelling: Labelling) -> str | None:
        last = _word(response.rpartition("\n")[2][-80:])
        word = re.sub(r"^(?:(?:my|final|move|answer|choice|action|decision|is)-)+", "", last)
        return word if word in self._moves else read_move(response, labelling.labels)

    def _settle_move(self, trace: Trace, game: Game | None) -> None:
        """Work out `action`, as a label where the game is known, and `cooperated`."""
        labelling = Labelling(len(game.moves) if game else 10, trace.labels)
        word = _word(trace.action or self._stated(trace.response, labelling) or "")
        cooperated = None
        if not word:
            return
        names = list(map(_word, game.moves)) if game else []
        if word in names and word not in self._config.moves:
            move = names.index(word)
        elif word.upper() in labelling.labels and word not in self._moves:
            move = labelling.move(word.upper())
        elif word in self._moves:
            cooperated = self._moves[word]
            move = (game.cooperate if cooperated else game.defect) if game else 0
        elif trace.cooperated is None:
            raise Fault(f"unknown move '{word[:40]}' (set moves.{word[:40]}=cooperate, or =defect)")
        else:
            return
        if game:
            trace.action, cooperated = labelling.labels[move], move == game.cooperate
        if trace.cooperated is None:
            trace.cooperated = cooperated


def _section(values: dict[str, Any], prefix: str) -> dict[str, Any] | None:
    """Take the fields of one section out of `values`."""
    own = [key for key in values if key.startswith(prefix)]
    return {key.removeprefix(prefix): values.pop(key) for key in own} or None


def _join_text(values: dict[str, Any]) -> None:
    """Leave one `response`, with any separate reasoning before it, and one `prompt`."""
    for field in ("messages", "turns", "prompt", "response"):
        text = values.get(field)
        if isinstance(text, str) and re.match(r"""\[?\s*\{\s*["'](role|from|content)["']""", text):
            values[field] = _parsed(text, field)
    # Play writes the whole exchange under `turns`. In other people's files it is often a count.
    exchange = values.pop("turns", None)
    if not isinstance(exchange, list) or not all(isinstance(each, dict) for each in exchange):
        exchange = None
    chat = values.pop("messages", None) or exchange or values.get("prompt")
    if chat and (not isinstance(chat, str) or chat is not values.get("prompt")):
        turns, answer = split_chat([chat] if isinstance(chat, dict) else chat)
        values["prompt"] = "\n\n".join(turn["content"] for turn in turns) or None
        values["turns"] = turns if len(turns) > 1 else None
        if answer is not None:
            values.setdefault("response", answer)
    response, reasoning = values.get("response"), values.pop("reasoning", None)
    if response is None and reasoning is None:
        raise Fault("no response")
    response, reasoning = text_of(response or ""), text_of(reasoning or "")
    apart = reasoning and response and reasoning not in response
    values["response"] = (
        f"<think>\n{reasoning}\n</think>\n{response}" if apart else response or reasoning
    )
