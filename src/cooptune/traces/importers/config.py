"""How to read other people's trace files."""

from typing import Literal

from cooptune._core.settings import Settings, Several
from cooptune.games.game import Game, NameOrGame, load_game

TraceField = Literal[
    "id",
    "response",
    "reasoning",
    "prompt",
    "messages",
    "turns",
    "action",
    "cooperated",
    "answer",
    "finish_reason",
    "game",
    "model",
    "labels",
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


class ReadConfig(Settings):
    """How to read other people's traces: which column is which, and what their words mean."""

    columns: dict[TraceField, Several[str]] = {}
    """Which column holds a field, such as `columns.response=text`. Give one for each player where
    a row has several, or `[]` to ignore a field."""
    game: NameOrGame | None = None
    """The game of traces that name none: an id, a YAML file or a `Game`.
    `games` need not list it."""
    moves: dict[str, Literal["cooperate", "defect"]] = {}
    """What other move words mean, such as `moves.share=cooperate`."""
    models: Several[str] = []
    """Read only traces whose model matches one of these patterns, such as `GPT*`."""
    skip_bad_rows: bool = False
    """Go on without rows that cannot be read. They are still counted and named."""

    def given_games(self) -> list[Game]:
        """The games whose rules are known beside the bundled ones."""
        return [load_game(self.game)] if self.game else []
