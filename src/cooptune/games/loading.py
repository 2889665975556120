"""Finding a game by its id or its file, and the settings that name one."""

from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer, PlainValidator

from cooptune._core.errors import CooptuneError
from cooptune._core.settings import merge
from cooptune.games.game import BUNDLED_GAMES, PAPER_GAMES, Game


@cache
def bundled_games() -> dict[str, Game]:
    """The games that come with cooptune, by id."""
    return {path.stem: Game.load(path) for path in sorted(BUNDLED_GAMES.glob("*.yaml"))}


def load_game(name: str | Game) -> Game:
    """A bundled game by its id, the user's from a YAML file, or a game that is already one."""
    if isinstance(name, Game):
        return name
    if ".py:" in name:
        raise CooptuneError(
            f"{name} is an environment, and this needs a table game. To mine an environment's "
            "traces, give its id with --set games=ID."
        )
    if name.endswith(".py"):
        raise CooptuneError(f"Name the environment's class too, as in {name}:CLASS.")
    game = bundled_games().get(name) or Game.load(name)
    _require_own_id(game, name)
    return game


def _require_own_id(game: Game, source: str) -> None:
    if game.id in PAPER_GAMES and not _is_bundled(game):
        raise CooptuneError(f"{source}: the id '{game.id}' is a bundled game's. Choose another.")


def _is_bundled(game: Game) -> bool:
    bundled = bundled_games().get(game.id)
    return bundled is not None and bundled.model_dump() == game.model_dump()


def name_or_game(value: Any) -> str | Game:
    """A setting's value as the name of a table game, or as a checked copy of one."""
    if isinstance(value, str):
        return value
    if not isinstance(value, Game | dict):
        raise ValueError("give a game's id, its YAML file, or a cooptune.Game")
    # An object is built anew too, since a changed copy of one keeps the original's cached table.
    game = Game.build(merge(value, {}), "The game")
    _require_own_id(game, "The game")
    # So that a folder resumes whichever way a bundled game is given.
    return game.id if _is_bundled(game) else game


def _id_of(value: Any) -> Any:
    return load_game(name_or_game(value)).id if isinstance(value, Game | dict) else value


NameOrGame = Annotated[str | Game, PlainValidator(name_or_game), PlainSerializer(lambda game: game)]
"""A setting that takes an id, a YAML file or the game itself, which a manifest keeps whole."""
GameId = Annotated[str, BeforeValidator(_id_of)]
"""A setting that only refers to a game."""
