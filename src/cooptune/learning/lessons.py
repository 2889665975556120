"""From a group of matches to weighted replies, which is all that a step trains on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from cooptune._core.seeds import seeded_random
from cooptune.environments.base import Action
from cooptune.games.exploiters import take
from cooptune.learning.arenas import Arena, Draws, TableArena
from cooptune.learning.config import LearnConfig
from cooptune.learning.credit import credits
from cooptune.learning.matches import Outcome, Partner, play_group, run_tasks
from cooptune.learning.minds import Act, Mind, Policy

RANDOM_MOVES = 0.6
"""At a table in each round. With fewer a model learns a grudge, and with more to forgive all."""
SHARPNESS = 0.03
"""A listed reply's target is softmax(credit / this)."""
LEAST_TARGET = 0.02
SHARE_WITH_EARLIER = 0.25
"""The groups in which earlier weights are a partner. Each costs a second set of answers."""


class Lesson(NamedTuple):
    """A reply to make likelier, or with a negative weight less likely."""

    prompt: str
    response: str
    weight: float


def lessons_of(
    number: int, draws: Draws, policy: Policy, earlier: Sequence[Policy]
) -> list[Lesson]:
    """Play the group with this number. `earlier` has each checkpoint's policy, from the start."""
    config, drawn = draws.config, draws.table(number)
    rehearsed = []
    if config.from_adapter and config.rehearsal:
        rehearsed = _rehearsal(drawn, Mind(earlier[0], config, drawn.seed, 1.0), config.rehearsal)
    # A pool that loses money is no dilemma. It is there so that rehearsal holds on to that.
    if rehearsed and not draws.games and take(drawn.game, 0) is None:
        return rehearsed
    arena = draws.given(number) if draws.games else drawn
    learner = Mind(policy, config, arena.seed, 1.0)
    others: list[Partner] = [*arena.exploiters()]
    if (rng := seeded_random("partner", arena.seed)).random() < SHARE_WITH_EARLIER:
        others.append(Mind(rng.choice(earlier), config, arena.seed, 1.0))
    half = (config.matches or arena.usual_matches) // 2
    partners: dict[Partner, int] = {learner: half if others else 2 * half}
    partners |= {other: max(half // len(others), 2) for other in others}
    acts = _credited(play_group(arena, learner, partners, RANDOM_MOVES), arena, config)
    known = {lesson.prompt for lesson in rehearsed}
    return [*rehearsed, *weighted([each for each in acts if each[0].prompt not in known])]


def _rehearsal(arena: TableArena, start: Mind, weight: float) -> list[Lesson]:
    """What the starting adapter says in round 1, where only the payoffs can tell it its move."""
    prompt = arena.prompt(first := arena.first_round())
    run_tasks(start.work_out(prompt, first))
    return [
        Lesson(prompt, act.response, weight * chance)
        for act, chance in start.answers(prompt)
        if act.response and chance >= LEAST_TARGET
    ]


def _credited(
    group: Mapping[Partner, Sequence[Outcome]], arena: Arena, config: LearnConfig
) -> Iterator[tuple[Act, float]]:
    """Each of the learner's acts with its credit. Matches with one partner are compared."""
    paid = [
        reward
        for outcomes in group.values()
        for outcome in outcomes
        for played in outcome.rounds
        for reward in played.rewards.values()
    ]
    least, most = min(paid, default=0), max(paid, default=0)
    for outcomes in group.values():
        rewards = _rewards(outcomes, least) / (most - least or 1)
        worth = credits(rewards, config.credit, config.alignment)
        worst, credited = min(worth.min(), -1), worth.shape[1] - arena.uncredited_rounds
        for outcome, own in zip(outcomes, worth.tolist(), strict=True):
            for place, seat, act in outcome.acts:
                if place < credited:
                    yield act, worst if act.action is None else own[place][seat]


def _rewards(outcomes: Sequence[Outcome], least: float) -> np.ndarray:
    """By match, round and seat. A match that is over earns nothing more, and breaking one off by
    a missing move never pays."""
    rounds = max(len(outcome.rounds) for outcome in outcomes)
    rewards = np.zeros((len(outcomes), rounds, len(outcomes[0].rounds[0].decisions)))
    for own, outcome in zip(rewards, outcomes, strict=True):
        if outcome.is_unfinished:
            own[len(outcome.rounds) - 1 :] = min(least, 0)
        for place, played in enumerate(outcome.rounds):
            for seat, reward in played.rewards.items():
                own[place, seat] = reward
    return rewards


def weighted(acts: Sequence[tuple[Act, float]]) -> list[Lesson]:
    """Replies whose weights have sizes that add up to 1.

    Where a prompt's replies can be listed, the best ones become its target. Policy gradient would
    stall there, as soon as the model is sure. Any other reply gets its credit as a signed weight,
    less the mean of the replies to its prompt.
    """
    seen: defaultdict[str, defaultdict[Action, list[float]]] = defaultdict(
        lambda: defaultdict(list)
    )
    replies: defaultdict[str, dict[Act, None]] = defaultdict(dict)
    for act, credit in acts:
        seen[act.prompt][act.action].append(credit)
        if act.response:
            replies[act.prompt][act] = None
    lessons = []
    for prompt in sorted(replies):
        own = sorted(replies[prompt], key=lambda act: str(act.response))
        worth = np.array([fmean(seen[prompt][act.action]) for act in own])
        if len(own) > 1 and own[0].is_listed:
            worth = softmax(worth / SHARPNESS)
            worth[worth < LEAST_TARGET] = 0
        elif len(own) > 1:
            worth = (worth - worth.mean()).round(9)
        elif sum(map(len, seen[prompt].values())) > 1:
            continue  # It always says the same here, so there is nothing to compare.
        lessons += [
            Lesson(prompt, str(act.response), weight)
            for act, weight in zip(own, worth.tolist(), strict=True)
            if weight
        ]
    total = sum(abs(lesson.weight) for lesson in lessons)
    return [lesson._replace(weight=lesson.weight / total) for lesson in lessons]
