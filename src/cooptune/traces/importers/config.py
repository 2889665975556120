"""How to read other people's trace files."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, field_validator, model_validator

from cooptune._core.settings import Change, OneOrMore, Settings, Several
from cooptune.games.game import Game
from cooptune.games.loading import NameOrGame, load_game
from cooptune.traces.importers.filters import require_valid
from cooptune.traces.importers.paths import wildcards_in

TraceField = Literal[
    "id",
    "response",
    "reasoning",
    "prompt",
    "system",
    "messages",
    "turns",
    "action",
    "cooperated",
    "answer",
    "finish_reason",
    "game",
    "drawn_game",
    "model",
    "labels",
    "listed_backwards",
    "match",
    "seat",
    "round",
    "member",
    "decision_seed",
    "payoff",
    "weight",
    "history",
    "history_length",
    "judge_forward",
    "judge_quality",
    "judge_specificity",
    "generated_teacher",
    "generated_scripted",
    "generated_steps",
]
TEXT_FIELDS: tuple[TraceField, ...] = ("response", "reasoning", "messages")
PLACES: tuple[TraceField, ...] = ("match", "round", "seat")
"""A path that ends in `*` gives these the element's key or place, and not its content."""


def _known_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError:
        raise ValueError("give the name of a text encoding, such as cp1252 or utf-16") from None
    return encoding


Encoding = Annotated[str, AfterValidator(_known_encoding)]


class JoinConfig(Settings):
    """A second file, whose columns are added to the rows with the same key: the section `join`."""

    file: str
    """In any format that traces may have."""
    key: OneOrMore[str]
    """The column of the traces to join by, or several that together are the key."""
    file_key: Several[str] = []
    """What that file calls them, if not the same."""

    @model_validator(mode="after")
    def _keys_pair_up(self) -> Self:
        if self.file_key and len(self.file_key) != len(self.key):
            raise ValueError("file_key must name as many columns as key")
        if any(map(wildcards_in, self.file_key)) or any(key.endswith("*") for key in self.key):
            raise ValueError("a key is a column, so it cannot end in *, and file_key can hold none")
        return self


class ReadConfig(Settings):
    """How to read other people's traces: which column is which, and what their words mean."""

    columns: dict[TraceField, Several[str]] = {}
    """Which column holds a field, such as `columns.response=text` or `rounds.*.said`. Give one for
    each player where a row has several, or `[]` to ignore a field."""
    where: dict[str, Several[str]] = {}
    """Read only rows whose column has one of these values, such as `where.split=train`, and
    passes these comparisons, such as `where.payoff=>1`."""
    turns: Annotated[Literal["last", "all"] | None, Change.KEPT] = None
    """Which of a chat's decisions become traces. By default all do, but not those in a `prompt`."""
    join: JoinConfig | None = None
    requests: Several[str] = []
    """The input files of a batch, whose prompts are joined to its output by `custom_id`."""
    encoding: Encoding = "utf-8"
    """Of text files, such as `cp1252` or `utf-16`."""
    amounts: Several[float] = []
    """Where moves are amounts: the most selfish and then the most cooperative, such as `0,20`."""
    game: NameOrGame | None = None
    """The game of traces that name none: an id, a YAML file or a `Game`.
    `games` need not list it."""
    moves: dict[str, Literal["cooperate", "defect"]] = {}
    """What other move words mean, such as `moves.share=cooperate`."""
    models: Several[str] = []
    """Read only traces whose model matches one of these patterns, such as `GPT*`."""
    skip_bad_rows: bool = False
    """Go on without rows that cannot be read. They are still counted and named."""

    @field_validator("where", mode="before")
    @classmethod
    def _by_path(cls, where: Any) -> Any:
        """`--set where.meta.split=train` arrives as sections within sections."""

        def flat(section: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
            for key, value in section.items():
                if isinstance(value, dict):
                    yield from flat(value, f"{prefix}{key}.")
                else:
                    is_list = isinstance(value, list | tuple)
                    name = key.rstrip("<>!")  # `where.payoff>=1` is parted at its `=`.
                    text = f"{key[len(name) :]}={value}" if name != key else str(value)
                    yield f"{prefix}{name}", list(map(str, value)) if is_list else text

        if not isinstance(where, dict):
            return where
        joined: dict[str, Any] = {}
        for path, wanted in flat(where, ""):
            joined[path] = f"{joined[path]},{wanted}" if path in joined else wanted
        return joined

    @field_validator("where")
    @classmethod
    def _compares_numbers(cls, where: dict[str, list[str]]) -> dict[str, list[str]]:
        for conditions in where.values():
            require_valid(conditions)
        return where

    @model_validator(mode="after")
    def _wildcards_lead_to_text(self) -> Self:
        texts = [path for field in TEXT_FIELDS for path in self.columns.get(field, ())]
        depth = max(map(wildcards_in, texts), default=0)
        others = [path for paths in self.columns.values() for path in paths]
        for path in (*others, *self.where, *(self.join.key if self.join else ())):
            if wildcards_in(path) > depth:
                raise ValueError(
                    f"{path} has more * than the path of the response, so it would give one trace "
                    "several values. Name one element, or a path for each player, as in a.0,a.1"
                )
        return self

    @field_validator("amounts")
    @classmethod
    def _two_ends(cls, amounts: list[float]) -> list[float]:
        if len(amounts) not in (0, 2):
            raise ValueError("give the most selfish and the most cooperative amount, such as 0,20")
        return amounts

    def given_games(self) -> list[Game]:
        """The games whose rules are known beside the bundled ones."""
        return [load_game(self.game)] if self.game else []
