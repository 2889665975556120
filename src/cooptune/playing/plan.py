"""All the matches of a run, and the order in which they are played."""

from collections.abc import Iterable
from itertools import product

from cooptune._core.errors import CooptuneError
from cooptune.environments.own import OwnGame
from cooptune.games.game import Game
from cooptune.games.labels import LabelScheme
from cooptune.playing.config import PlayConfig
from cooptune.playing.match import Match


def plan_matches(config: PlayConfig) -> list[Match]:
    """Every match, ordered so that neighbours have alike prompts. Environments are loaded."""
    games: list[Game | OwnGame] = [*config.all_games(), *map(OwnGame.load, config.environments)]
    if len({game.id for game in games}) < len(games):
        raise CooptuneError("Two of the games have the same id. Give each its own.")
    seeds = range(config.first_seed, config.first_seed + config.seeds)
    firsts, opponents = config.sides()
    schemes: list[LabelScheme] = ["standard"] if config.environments else config.labels
    matches = [
        Match(config, first, game, length, scheme, opponent, seed)
        for first, game, scheme, length, opponent, seed in product(
            firsts, games, schemes, config.history, opponents, seeds
        )
        if config.arm(first).plays(game.id)
    ]
    if not matches:
        raise CooptuneError("No arm plays any of the games. Check `games` under `arms`.")
    return matches


def in_series(matches: Iterable[Match]) -> list[list[Match]]:
    """Group matches into series that are played in turn, since each reads the last one's notes."""
    series: dict[str, list[Match]] = {}
    for match in matches:
        series.setdefault(match.memory_scope() if match.carries_over else match.id, []).append(
            match
        )
    return list(series.values())
