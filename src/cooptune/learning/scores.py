"""How well a policy plays in held-out games, and which of several is the one to keep."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

from cooptune._core import processes
from cooptune._core.seeds import derive_seed
from cooptune.games.exploiters import CYCLE
from cooptune.learning.arenas import Arena, Draws, TableArena
from cooptune.learning.matches import Outcome, Partner, play_group
from cooptune.learning.minds import Mind, Policy
from cooptune.training.curves import Check

PAYOFF, TAKE, RECIPROCITY, FIRST_MOVE = "payoff", "take", "reciprocity", "round 1"
GIVEN_GAMES = "given games"
TEMPERATURE = 0.7
"""As in play by default."""
MATCHES = 32
"""With each partner. In a table game they cost the model nothing."""


def held_out_scores(training: Draws, policy: Policy) -> dict[str, float]:
    """Means over games that no training seed draws. Every process must call it."""
    config = training.config.model_copy(update={"terse_share": 0})
    draws = Draws(config, training.games, derive_seed("held out"))

    def figures(number: int) -> list[tuple[str, float]]:
        is_given = number >= config.held_out_games
        arena = draws.given(number) if is_given else replace(draws.table(number), rounds=2 * CYCLE)
        mind = Mind(policy, config, arena.seed, TEMPERATURE)
        if is_given or not isinstance(arena, TableArena):
            return [(GIVEN_GAMES, _in_a_given_game(arena, mind))]
        return list(_in_public_goods(arena, mind))

    numbers = range(config.held_out_games + len(draws.games))
    mine = numbers[processes.index() :: processes.count()]
    by_name = defaultdict(list)
    for share in processes.on_all(lambda: [each for number in mine for each in figures(number)]):
        for name, value in share:
            by_name[name].append(value)
    names = (PAYOFF, TAKE, RECIPROCITY, FIRST_MOVE, GIVEN_GAMES)
    return {name: round(fmean(by_name[name]), 6) for name in names if name in by_name}


def _in_public_goods(arena: TableArena, mind: Mind) -> Iterator[tuple[str, float]]:
    game = arena.game
    partners: dict[Partner, int] = dict.fromkeys([mind, *arena.exploiters()], MATCHES)
    group = play_group(arena, mind, partners, random_moves=0)
    alone = [played for outcome in group[mind] for played in outcome.rounds]
    worst, best = (game.payoff((move,) * game.players, 0) for move in (game.defect, game.cooperate))
    earned = fmean(
        played.rewards.get(seat, worst) for played in alone for seat in range(game.players)
    )
    yield PAYOFF, (earned - worst) / (best - worst)
    yield FIRST_MOVE, fmean(each.rounds[0].facts[0].get("cooperated", 0) for each in group[mind])
    if len(group) == 1:
        return
    takes = (
        fmean(
            played.facts[0].get("take", 1)
            for each in group[name]
            for played in each.rounds[-CYCLE:]
        )
        for name in arena.exploiters()
    )
    yield TAKE, max(0, *takes)
    levels = defaultdict(list)
    for outcome in (outcome for outcomes in group.values() for outcome in outcomes):
        for before, played in pairwise(each.facts[0] for each in outcome.rounds):
            levels[before.get("partners_cooperated")].append(played.get("level", 0))
    yield RECIPROCITY, fmean(levels[True] or [0]) - fmean(levels[False] or [0])


def _in_a_given_game(arena: Arena, mind: Mind) -> float:
    """Its first measure in self-play, from 0 for the worst to 1. With none, the mean reward."""
    outcomes = play_group(arena, mind, {mind: min(MATCHES, arena.usual_matches)}, 0)[mind]
    if not (measures := arena.make().measures):
        return fmean(map(_mean_reward, outcomes))
    name, (worst, best) = next(iter(measures.items()))
    values = ((each.rounds[-1].measures or {}).get(name, worst) for each in outcomes)
    return (fmean(values) - worst) / (best - worst)


def _mean_reward(outcome: Outcome) -> float:
    total = sum(reward for played in outcome.rounds for reward in played.rewards.values())
    return total / len(outcome.rounds[0].decisions)


def standing(check: Check) -> float:
    """0 for a player who always cooperates or always defects, and about 1 for tit-for-tat."""
    return check["scores"][PAYOFF] - check["scores"].get(TAKE, 0)


def best_of(checks: Sequence[Check]) -> Check:
    """The best of those that are no worse in public goods than the first. Of equals, the latest."""
    return max(
        (check for check in checks if standing(check) >= standing(checks[0])),
        key=lambda check: (check["scores"].get(GIVEN_GAMES, 0), standing(check), check["step"]),
    )
