"""The same game in other clothes. A player that has understood it plays them all alike."""

from typing import Any, Literal

from cooptune._core.settings import merge
from cooptune.games.game import Game

Variation = Literal["payoffs", "wording", "letters", "words"]
MARK = "+"
"""Joins a game's id to its variation. No id of a user's can hold it."""
FACTOR, BONUS = 13, 7
# Each label has its own first letter, so that one token tells the moves apart.
_ALPHABETS = {
    "letters": list("JFQZKVWMHG"),
    "words": ["Oak", "Elm", "Fir", "Yew", "Birch", "Ivy", "Pine", "Lime", "Teak", "Cedar"],
}


def original_id(game_id: str) -> str:
    """The id of the game that this is a variation of, or else its own."""
    return game_id.partition(MARK)[0]


def variation_of(game_id: str) -> str:
    """Which variation this id names. Empty for a game as it was given."""
    return game_id.partition(MARK)[2]


def varied(game: Game, variation: Variation) -> Game:
    """The game under a variation. `wording` changes the prompt, and here only the id."""
    changes = _rescaled(game) if variation == "payoffs" else {}
    if variation in _ALPHABETS:
        changes = {"labels": _ALPHABETS[variation][: len(game.moves)]}
    built = Game.build(merge(game.model_dump(), changes), f"{game.id} under {variation}")
    return built.model_copy(update={"id": f"{game.id}{MARK}{variation}"})


def _rescaled(game: Game) -> dict[str, Any]:
    """Every number is new, and every player prefers just what it did before."""

    def points(old: float | list[float]) -> Any:
        return list(map(points, old)) if isinstance(old, list) else round(FACTOR * old + BONUS, 9)

    def formula(old: str | None) -> str | None:
        return old and f"{FACTOR} * ({old}) + {BONUS}"

    scaling = f" What you end up with is multiplied by {FACTOR}, and {BONUS} is added."
    return {
        "rules": game.rules and game.rules + scaling,
        "payoffs": {outcome: points(old) for outcome, old in game.payoffs.items()},
        "payoff": formula(game.payoff_formula),
        "roles": {
            name: {"payoff": formula(role.payoff_formula)} for name, role in game.roles.items()
        },
    }
