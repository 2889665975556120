"""What a run would ask of its models, worked out without one."""

from collections import Counter
from collections.abc import Container

from cooptune.memory.policies.registry import own_calls
from cooptune.models.cost import Cost
from cooptune.models.prompt_length import estimate_tokens
from cooptune.playing.config import PlayConfig
from cooptune.playing.match import Match, plan_matches


def play_cost(config: PlayConfig, done: Container[str] = ()) -> Cost:
    """What a run would ask of its models. `done` has the ids of decisions already made."""
    made: Counter[tuple[str, int, int]] = Counter()
    for match in plan_matches(config, with_openings=False) if done else ():
        for past in range(config.opening, match.last_round):
            for seat in match.model_seats:
                made[_condition(match), seat, past] += match.decision_id(seat, past + 1) in done

    total = Cost(0, 0, 0)
    for match in plan_matches(config.model_copy(update={"seeds": 1}), with_openings=False):
        pasts = range(config.opening, match.last_round)
        for seat in match.model_seats:
            left = {past: config.seeds - made[_condition(match), seat, past] for past in pasts}
            total += _seat_cost(match, seat, left).priced(config.model_in(seat + 1))
    return total


def _condition(match: Match) -> str:
    """What the matches that differ only in their seed have in common."""
    return match.id.removesuffix(f"/s{match.seed}")


def _seat_cost(match: Match, seat: int, left: dict[int, int]) -> Cost:
    """`left` has the decisions to make after each number of past rounds."""
    shown = {past: min(past, match.window_length(seat)) for past in left}
    bare = estimate_tokens(match.sample_prompt(seat, 0))
    per_line = (estimate_tokens(match.last_prompt(seat)) - bare) / max(*shown.values(), 1)
    read = sum(count * (bare + per_line * shown[past]) for past, count in left.items())
    # A policy's own call is taken to read as much as the decision's.
    memory, decisions = match.memory(seat), sum(left.values())
    extra = own_calls(memory)
    written = decisions * (match.config.max_new_tokens + extra * memory.max_new_tokens)
    return Cost(round(decisions * (1 + extra)), round(read * (1 + extra)), round(written))
