"""How to read other people's trace files."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, field_validator

from cooptune._core.settings import Settings, Several
from cooptune.games.game import Game
from cooptune.games.loading import NameOrGame, load_game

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
    "seat",
    "round",
    "history",
    "history_length",
    "judge_forward",
    "judge_quality",
    "judge_specificity",
    "generated_teacher",
    "generated_scripted",
    "generated_steps",
]


def _known_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError:
        raise ValueError("give the name of a text encoding, such as cp1252 or utf-16") from None
    return encoding


Encoding = Annotated[str, AfterValidator(_known_encoding)]


class ReadConfig(Settings):
    """How to read other people's traces: which column is which, and what their words mean."""

    columns: dict[TraceField, Several[str]] = {}
    """Which column holds a field, such as `columns.response=text` or `log.said.1`. Give one for
    each player where a row has several, or `[]` to ignore a field."""
    where: dict[str, Several[str]] = {}
    """Read only rows whose column has one of these values, such as `where.split=train`."""
    turns: Literal["last", "all"] = "last"
    """Which of a chat's assistant turns become traces."""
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
                    yield f"{prefix}{key}", list(map(str, value)) if is_list else str(value)

        return dict(flat(where, "")) if isinstance(where, dict) else where

    @field_validator("amounts")
    @classmethod
    def _two_ends(cls, amounts: list[float]) -> list[float]:
        if len(amounts) not in (0, 2):
            raise ValueError("give the most selfish and the most cooperative amount, such as 0,20")
        return amounts

    def given_games(self) -> list[Game]:
        """The games whose rules are known beside the bundled ones."""
        return [load_game(self.game)] if self.game else []
