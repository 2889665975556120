"""What a run would ask of its models, worked out without one."""

from collections import Counter
from collections.abc import Container, Iterator

from cooptune.environments.base import Observation
from cooptune.environments.bundled import BUNDLED
from cooptune.environments.own import OwnGame
from cooptune.memory import own_calls
from cooptune.models.cost import Cost
from cooptune.models.prompt_length import estimate_tokens
from cooptune.playing.checks import plan_checks
from cooptune.playing.config import PlayConfig
from cooptune.playing.match import Match
from cooptune.playing.plan import plan_matches
from cooptune.playing.prompting import Prompter

UNCOUNTED = "a call for every move and message, whose number only the environment knows"
_USUAL_MESSAGE = "Let us all keep to a fair share, so that there is enough for everyone later on."


def environments_cost(config: PlayConfig) -> str:
    """In words. Only bundled ones are counted, since that means playing them."""
    if not set(config.environments) <= BUNDLED.keys():
        return UNCOUNTED
    total = Cost(0, 0, 0)
    for match in plan_matches(config.model_copy(update={"seeds": 1})):
        for member, seen in _longest_match(match.game.id):
            if member in match.model_members:
                shown = (seen.past or ())[::-1][: match.window_length(member)]
                read = estimate_tokens("\n".join([seen.text, *shown, *seen.events]))
                written = (
                    match.longest_reply(member) if seen.amounts else config.talk.max_new_tokens
                )
                model = config.model_in(match.player_name(member), member + 1)
                seeds = config.seeds
                total += Cost(seeds, seeds * read, seeds * written).priced(model)
    return f"{total}, if no match ends early"


def _longest_match(name: str) -> Iterator[tuple[int, Observation]]:
    """What each seat is asked in a match in which all take the least."""
    environment = OwnGame.load(name).make()
    environment.reset(0)
    while asked := {seat: environment.observe(seat) for seat in environment.acting()}:
        yield from asked.items()
        environment.step(
            {
                seat: seen.amounts[0] if seen.amounts else _USUAL_MESSAGE
                for seat, seen in asked.items()
            }
        )


def play_cost(config: PlayConfig, done: Container[str] = ()) -> Cost:
    """What a run would ask of its models. `done` has the ids of decisions already made."""
    checks = plan_checks(config)
    made: Counter[tuple[str, int, int]] = Counter()
    for match in [*plan_matches(config), *checks] if done else ():
        for past in _pasts(match):
            for member in match.model_members:
                made[_condition(match), member, past] += match.decision_id(member, past + 1) in done

    # One match stands for all the seeds of its condition.
    firsts = plan_matches(config.model_copy(update={"seeds": 1}))
    seeds = Counter(map(_condition, checks)) + Counter(
        dict.fromkeys(map(_condition, firsts), config.seeds)
    )
    total = Cost(0, 0, 0)
    for match in [*firsts, *(each for each in checks if each.seed == config.first_seed)]:
        pasts, condition = _pasts(match), _condition(match)
        for member in match.model_members:
            left = {past: seeds[condition] - made[condition, member, past] for past in pasts}
            model = config.model_in(match.player_name(member), match.seat_of(member) + 1)
            total += _member_cost(match, member, left).priced(model)
    return total


def _pasts(match: Match) -> list[int]:
    """How many rounds come before each scored one."""
    return [number - 1 for number in match.scored_rounds]


def _condition(match: Match) -> str:
    """What the matches that differ only in their seed have in common."""
    return match.id.removesuffix(f"/s{match.seed}")


def _member_cost(match: Match, member: int, left: dict[int, int]) -> Cost:
    """`left` has the decisions to make after each number of past rounds."""
    shown = {past: min(past, match.window_length(member)) for past in left}
    bare = estimate_tokens(Prompter(match, member).sample_prompt(0))
    per_line = (estimate_tokens(Prompter(match, member).last_prompt()) - bare) / max(
        *shown.values(), 1
    )
    bare += estimate_tokens(match.prompt_config(member).system)
    read = sum(count * (bare + per_line * shown[past]) for past, count in left.items())
    # Any further call is taken to read as much as the move's.
    memory, decisions = match.memory(member), sum(left.values())
    config, length = match.config, match.window_length(member)
    for_memory, further_tokens = own_calls(memory, length, config.opening, config.rounds)
    talk, punishment, _, agreement = config.mechanisms(match.arm)
    # A commitment in each round. Once, about a clause of a proposal and a vote for each player.
    for_agreement = (1 + 2 * match.game.players / config.rounds) * bool(agreement.kind)
    kinds = (
        (1 + bool(punishment.fine) + for_agreement, match.longest_reply(member)),
        (talk.turns, talk.max_new_tokens),
        (for_memory, memory.max_new_tokens),
    )
    calls = sum(times for times, _ in kinds)
    written = decisions * sum(times * longest for times, longest in kinds)
    return Cost(
        round(decisions * calls), round(read * calls + decisions * further_tokens), round(written)
    )
