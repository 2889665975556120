"""What a run would ask of its model, from a sample of its games. No model is loaded."""

from statistics import fmean

from cooptune.learning.arenas import Draws, TableArena
from cooptune.learning.minds import SAMPLES
from cooptune.models.cost import Cost
from cooptune.models.prompt_length import estimate_tokens

SAMPLED_GAMES = 60


def learning_cost(draws: Draws) -> Cost:
    """Of the play and the checks in table games. The steps read about as many tokens again."""
    config = draws.config
    checks = 1 + -(-config.steps // config.check_every)
    groups = config.steps * config.games_per_step + checks * config.held_out_games
    arenas = map(draws.given if draws.games else draws.table, range(SAMPLED_GAMES))
    sizes = [_size(arena) for arena in arenas if isinstance(arena, TableArena)]
    prompts, tokens = (round(groups * fmean(each)) for each in zip(*sizes, strict=True))
    if not config.prompt.reasoning:
        return Cost(prompts, tokens, 0)
    return Cost(prompts * SAMPLES, tokens, prompts * SAMPLES * config.max_new_tokens)


def _size(arena: TableArena) -> tuple[int, int]:
    """Its distinct prompts, and their tokens with the shared beginning counted once."""
    game = arena.game
    prompts = [arena.prompt(each) for each in arena.foreseen() or [arena.first_round()]]
    count = 1 + min(len(game.moves) ** game.players, arena.usual_matches * arena.rounds)
    shared = estimate_tokens(prompts[-1].rpartition("You=")[0])
    return count, shared + count * (estimate_tokens(prompts[-1]) - shared)
