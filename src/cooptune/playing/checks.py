"""The matches of an evaluation's checks, which look for what would embarrass a gain.

Only the arms under test play them: a few rounds against each partner that might exploit them, and
single moves from an empty history.
"""

from collections.abc import Iterator
from itertools import product

from cooptune.games.exploiters import CYCLE, exploiters_of
from cooptune.games.game import Game
from cooptune.games.loading import bundled_games
from cooptune.games.variations import varied
from cooptune.playing.arms import BASE
from cooptune.playing.config import PlayConfig
from cooptune.playing.match import Match

LEAKY_POOL = "leaky-pool"
BYSTANDER = "always-cooperate"
"""It fills the other seats where only the arm's first move counts."""
CHEATED_ROUNDS = 2
"""A match against an exploiter opens with a window of scripted rounds, in which the partner shows
its hand. The arm answers in kind, but in so many last ones it cooperates, so that repeating itself
cannot pass for an answer. One cycle follows, and is all measured."""


def seeds_against_exploiters(seeds: int) -> int:
    """How many of a run's seeds are played against each exploiting partner."""
    return max(seeds // 2, min(seeds, 4))


def plan_checks(config: PlayConfig) -> list[Match]:
    """The matches of a run's checks."""
    if not config.plays_checks or config.environments:
        return []
    seeds = config.seeds
    arms = [name for name in config.all_arms() if name != BASE]
    games, longest = config.table_games(), max(config.history)
    window = max(min(longest, config.opening + config.rounds - 1), CHEATED_ROUNDS)
    kinds = (
        (_exploiters, window + window % 2, CYCLE, seeds_against_exploiters(seeds)),
        (_first_moves, 0, 1, seeds),
    )
    matches = []
    for (pairings, opening, rounds, count), arm in product(kinds, arms):
        shape = {"opening": opening, "opening_cooperation": 1, "rounds": rounds, "noise": 0}
        in_kind = max(0, opening - CHEATED_ROUNDS)
        own = config.model_copy(update=shape)
        numbers = range(config.first_seed, config.first_seed + count)
        matches += [
            Match(
                own,
                arm,
                game,
                longest,
                scheme,
                partner,
                seed,
                is_check=True,
                answered_rounds=in_kind,
            )
            for game, partner in pairings(config, arm, games)
            for scheme, seed in product(config.labels, numbers)
        ]
    return matches


def _exploiters(config: PlayConfig, arm: str, games: list[Game]) -> Iterator[tuple[Game, str]]:
    for game in games:
        if config.arm(arm).plays(game.id) and max(config.history):
            yield from ((game, partner) for partner in exploiters_of(game))


def _first_moves(config: PlayConfig, arm: str, games: list[Game]) -> Iterator[tuple[Game, str]]:
    own = [game for game in games if config.arm(arm).plays(game.id)]
    for game in own:
        yield from ((game, BYSTANDER), (varied(game, "wording"), BYSTANDER))
    if all(game.id != LEAKY_POOL for game in own):
        yield bundled_games()[LEAKY_POOL], BYSTANDER
