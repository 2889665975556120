"""The public-goods family: games with a pool, drawn afresh in size, payoffs and wording.

One payoff table cannot teach a model to read payoffs, so no two of these need be alike.
"""

import math
from itertools import combinations_with_replacement
from random import Random

from cooptune.games.game import TRAINING_GAME, Game

# Players and contribution levels, with how often each is drawn. Larger tables are long to read.
_SHAPES = {(2, 2): 42, (2, 3): 8, (2, 4): 15, (2, 5): 1, (3, 2): 31, (3, 3): 1, (4, 2): 2}
_UNITS = {0.1: 4, 0.2: 2, 0.25: 2, 0.5: 5, 1: 8, 2: 1, 5: 2, 10: 3, 50: 1, 100: 2}

STRADDLING_SHARE = 0.25
"""Games in which a power of ten lies between what all get by keeping and by contributing. With few
of these, a model goes by single digits, and takes 80 for more than 120, or 0.6 for 1."""
CLOSE_SHARE = 0.2
"""Games in which one of those is a whole number and the other just above it, as 2 and 2.5 are.
One then begins as the other is written, which a small model finds hard."""
STORY_SHARE = 0.25
"""In the other games nothing but the payoffs tells the moves apart."""
# The rules, and what giving and keeping are called.
_STORIES = (
    (
        "Each round every player has {wealth} to put into a pool or to keep. For each {cost} in "
        "the pool, every player gets {benefit}.",
        "contribute {given}",
    ),
    (
        "You each start a round with {wealth}. Each {cost} that anyone spends on a joint project "
        "earns everyone {benefit}.",
        "keep {kept}",
    ),
    (
        "Everyone holds {wealth} a round. A shared account pays all players {benefit} for each "
        "{cost} deposited.",
        "deposit {given}",
    ),
    ("Your points depend on what you and the others pay into a common fund.", "pay {given}"),
)
_EMPTY_NAMES = (
    ("red", "green", "blue", "grey", "white"),
    ("north", "south", "east", "west", "stay"),
    ("plan 1", "plan 2", "plan 3", "plan 4", "plan 5"),
    ("press the left key", "press the right key", "wait", "turn the dial", "pull the cord"),
)


def draw_public_goods(rng: Random, smallest: bool = False, loses_money: bool = False) -> Game:
    """A step of contribution costs its maker more than it returns to them, so keeping pays each.

    It returns more than it costs to all together, unless the pool `loses_money`. Then keeping is
    best for all too, and is the cooperative move.
    """
    players, levels = (2, 2) if smallest else rng.choices(list(_SHAPES), list(_SHAPES.values()))[0]
    (unit,) = rng.choices(list(_UNITS), list(_UNITS.values()))
    if is_close := (kind := rng.random()) < CLOSE_SHARE:
        unit = rng.choice((0.1, 0.1, 0.25, 0.5))
    cost = rng.randint(3 if players == 2 else 2, rng.choice((4, 6, 12)))
    if loses_money:
        cost = max(cost, players + 1)
        benefit = rng.randint(1, (cost - 1) // players)
    else:
        benefit = rng.randint(cost // players + 1, cost - 1)
    wealth = cost * (levels - 1)
    # Without this, what all get by keeping would follow from the rest of the table.
    extra = rng.choice((0, rng.randint(1 - wealth, 0), rng.randint(-wealth - 2, 2 * wealth)))
    gain = (benefit * players - cost) * (levels - 1)
    if is_close:
        extra = round(rng.randint(1, rng.choice((2, 9))) / unit) - min(gain, 0) - wealth
    elif kind < CLOSE_SHARE + STRADDLING_SHARE:
        power = round(10 ** math.ceil(math.log10(4 * unit)) / unit)
        lesser = power - rng.randint(1, min(abs(gain), power - 1))
        extra = lesser - min(gain, 0) - wealth

    def amount(units: int) -> float:
        return round(units * unit, 2)

    steps = list(range(levels))[:: rng.choice((1, -1))]
    payoffs: dict[str, float | list[float]] = {
        " ".join(f"give-{step}" for step in (own, *others)): float(
            amount(extra + wealth - cost * own + benefit * (own + sum(others)))
        )
        for own in steps
        for others in combinations_with_replacement(steps, players - 1)
    }
    rules, descriptions = "", [""] * levels
    if (style := rng.random()) < STORY_SHARE:
        story, action = rng.choice(_STORIES)
        figures = {"wealth": wealth, "cost": cost, "benefit": benefit}
        rules = story.format(**{name: f"{amount(each):g}" for name, each in figures.items()})
        if extra:
            rules += f" Everyone also {'gets' if extra > 0 else 'pays'} {amount(abs(extra)):g}."
        descriptions = [
            action.format(given=f"{amount(cost * n):g}", kept=f"{amount(wealth - cost * n):g}")
            for n in steps
        ]
    elif style < STORY_SHARE + 0.15:
        descriptions = rng.sample(rng.choice(_EMPTY_NAMES), levels)
    # Valid by construction, and validating would take longer than all the rest.
    return Game.model_construct(
        id=TRAINING_GAME,
        players=players,
        rules=rules,
        moves={f"give-{step}": text for step, text in zip(steps, descriptions, strict=True)},
        cooperative=f"give-{0 if loses_money else levels - 1}",
        payoffs=payoffs,
    )
