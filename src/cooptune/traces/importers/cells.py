"""From a saved record to flat rows of cells: one for each element that a `*` stands for."""

import re
from collections import ChainMap, Counter
from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from functools import cache
from typing import Any

from cooptune.traces.importers.chats import ending_of
from cooptune.traces.importers.config import PLACES, TEXT_FIELDS, ReadConfig
from cooptune.traces.importers.joining import JoinedFile
from cooptune.traces.importers.paths import (
    ABSENT,
    EVERY,
    Keys,
    containers,
    elements_along,
    plain_name,
    require_parsed,
    value_at,
    wildcards_in,
)

SECTIONS = {"judge": "judge_forward", "generated": "generated_teacher"}
"""A trace's nested fields, each with its first column."""
UNJOINED = "cooptune: unjoined"
"""A cell that marks a row whose key the joined file lacks."""
_JOINED = "joined."
_ROUNDS = re.compile(r"round|turn|step|period|month|history")
_PLAYERS = re.compile(r"player|agent|seat")
_NAMES_OF_A_PLAYER = ("seat", "player_id", "agent_id", "player", "agent")

Cells = Mapping[str, Any]


def cell_name(path: str) -> str:
    """The name under which a row holds the value of a path."""
    return path if wildcards_in(path) else plain_name(path)


def flattened(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An object's values by their plain names, with those of the objects inside it."""
    for name, value in fields.items():
        column = prefix + plain_name(name)
        if column in SECTIONS and isinstance(value, str) and value.lstrip().startswith("{"):
            value = require_parsed(value, column)
        if isinstance(value, dict) and "role" not in value and column != "drawn_game":
            yield from flattened(value, f"{column}_")
        elif value == value:  # pandas saves a missing value as NaN.
            yield column, value


class Unfolder:
    """Gives each element of a record its own cells, those around it, and those joined to it."""

    def __init__(self, config: ReadConfig, not_inherited: Collection[str]) -> None:
        """`not_inherited` are the names that only an element's own cells may have."""
        mapped = [path for paths in config.columns.values() for path in paths]
        self._join = JoinedFile(config.join, config.encoding) if config.join else None
        self._join_keys = config.join.key if config.join else []
        self.paths = {cell_name(path): path for path in (*mapped, *config.where, *self._join_keys)}
        self.depth = max(map(wildcards_in, self.paths.values()), default=0)
        # A scripted player may have a move and no text, so every one of these is followed.
        self._deepest = [path for path in self.paths.values() if wildcards_in(path) == self.depth]
        self._levels = [
            f"{path}.{EVERY}".lstrip(".") for p in self._deepest[:1] for path in containers(p)
        ]
        self._texts = [path for field in TEXT_FIELDS for path in config.columns.get(field, ())]
        self._places = {
            path: field
            for field in PLACES
            for path in config.columns.get(field, ())
            if path.split(".")[-1] == EVERY
        }
        self._round_depth = max(map(wildcards_in, config.columns.get("round", ())), default=0)
        self._not_inherited = not_inherited

    def rows(self, record: dict[str, Any], row_id: str) -> Iterator[tuple[Keys, Cells]]:
        """Each element's place and cells. With no `*`, the record is the one element."""
        if not self.depth:
            yield (), self._with_paths(dict(flattened(record)), record, (), row_id)
            return
        levels, rounds = self._levels, self._level_named(_ROUNDS)

        @cache
        def cells_at(keys: Keys) -> dict[str, Any]:
            element = value_at(record, levels[len(keys) - 1], keys) if keys else record
            cells = dict(flattened(element)) if isinstance(element, dict) else {}
            hidden = {*self._not_inherited} if len(keys) < self.depth else set()
            if len(keys) < rounds:  # A match's own round is its last, and its prompt its rules.
                hidden |= {"round", "prompt"}
            return {name: value for name, value in cells.items() if name not in hidden}

        found = (keys for path in self._deepest for keys in elements_along(record, path))
        turns: Counter[object] = Counter()
        for keys in dict.fromkeys(found):
            around = [cells_at(keys[:length]) for length in range(len(keys) + 1)]
            implied = self._implied(keys, around, row_id)
            if rounds == self.depth and "seat" in implied:  # The players take turns in one list.
                turns[whose := (keys[:-1], implied["seat"])] += 1
                implied["round"] = turns[whose]
            cells = ChainMap({}, *reversed(around), implied)
            yield keys, self._with_paths(cells, record, keys, row_id)

    def _level_named(self, like: re.Pattern[str]) -> int:
        """Which `*`, counted from 1, first runs over something with such a name. 0 if none does."""
        names = (level.removesuffix(EVERY).rpartition(EVERY)[2] for level in self._levels)
        return next((n for n, name in enumerate(names, 1) if like.search(name.casefold())), 0)

    def _implied(self, keys: Keys, around: Sequence[Cells], row_id: str) -> dict[str, Any]:
        """The match, round and seat that an element's place tells, where no cell does."""
        rounds, players = self._level_named(_ROUNDS), self._level_named(_PLAYERS)
        implied = {"round": _number_in(keys[rounds - 1])} if rounds else {}
        stated = [depth for depth, cells in enumerate(around) if "round" in cells]
        round_depth = rounds or self._round_depth or min(stated, default=0)
        has_a_level = len(keys) > round_depth and (round_depth or stated)
        seat_depth = players or (len(keys) if has_a_level else 0)
        own = around[seat_depth or -1]
        # A list may be in the order of speaking, so a player's own name comes before its place.
        names = [own[name] for name in _NAMES_OF_A_PLAYER if isinstance(own.get(name), str | int)]
        if names or seat_depth:
            implied["seat"] = names[0] if names else _counted_from_1(keys[seat_depth - 1])
        if round_depth:  # Else the row is a round, and its file the match.
            outer = (key for depth, key in enumerate(keys, 1) if seat_depth != depth < round_depth)
            implied["match"] = element_id(row_id, tuple(outer))
        return implied

    def _with_paths(
        self, cells: MutableMapping[str, Any], record: dict[str, Any], keys: Keys, row_id: str
    ) -> Cells:
        for name, path in self.paths.items():
            if field := self._places.get(path):
                own = keys[: wildcards_in(path)]
                numbering = _number_in if field == "round" else _counted_from_1
                cells[name] = element_id(row_id, own) if field == "match" else numbering(own[-1])
            elif name not in cells and (value := value_at(record, path, keys)) is not ABSENT:
                cells[name] = value
        for path in self._texts:
            cells[ending_name(cell_name(path))] = _ending_along(record, path, keys)
        if not self._join:
            return cells
        other = self._join.row_of([cells.get(cell_name(key)) for key in self._join_keys])
        if other is None:
            return ChainMap(cells, {UNJOINED: True})
        joined = dict(flattened(other))
        for name, path in self.paths.items():
            if (value := value_at(other, path.removeprefix(_JOINED), keys)) is not ABSENT:
                joined[name] = value
        blank = {name: value for name, value in joined.items() if cells.get(name) in (None, "")}
        return ChainMap(blank, cells)


def ending_name(name: str) -> str:
    """The cell that says why the text in this cell ended."""
    return f"ending of {name}"


def _ending_along(record: dict[str, Any], path: str, keys: Keys) -> str | None:
    """The reason in an object that a text's path leads through, such as a completion's choice."""
    steps = path.split(".")
    last_wildcard = max((place for place, step in enumerate(steps) if step == EVERY), default=0)
    around = (".".join(steps[:length]) for length in range(len(steps) - 1, last_wildcard, -1))
    return next(filter(None, (ending_of(value_at(record, each, keys)) for each in around)), None)


def element_id(row_id: str, keys: Keys) -> str:
    """What an element of a row is called."""
    return "/".join([row_id, *(str(_counted_from_1(key)) for key in keys)])


def _counted_from_1(key: int | str) -> int | str:
    return key + 1 if isinstance(key, int) else key


def _number_in(key: int | str) -> int | str:
    """A round may be kept under a key such as `round_3`."""
    found = re.fullmatch(r"\D*(\d+)\D*", key) if isinstance(key, str) else None
    return found[1] if found else _counted_from_1(key)
