"""Reasons to distrust a selection. They are reported, and never change it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from cooptune.games.game import PAPER_GAMES, TRAINING_GAME
from cooptune.mining.candidates import Candidate, cooperative_share
from cooptune.mining.config import MineConfig
from cooptune.traces.importers.paths import plain_name

TINY = 100
ONE_MODEL = 0.9
ZERO_SHOT = {*PAPER_GAMES, "trust-roles"} - {TRAINING_GAME}
_OUTCOME = re.compile(
    r"(?<![a-z])(?:action|move|choice|decision|cooperat|defect|level|amount|contribut|payoff|reward|"
    "return|points|score|take)"
)


def filters_on_the_move(config: MineConfig) -> bool:
    """Whether `where` names a column that holds the move, or what it earned."""
    mapped = [*config.columns.get("action", ()), *config.columns.get("cooperated", ())]
    own = set(map(plain_name, mapped))
    return any(name in own or _OUTCOME.search(name) for name in map(plain_name, config.where))


def audit(kept: Sequence[Candidate]) -> Iterator[str]:
    """Warnings about the selected traces: too few, too selfish, or from the games of the test."""
    share = cooperative_share(kept)
    known = sum(candidate.cooperated is not None for candidate in kept)
    if share is not None and share <= 0.5:
        holding_back = sum(candidate.cooperated is False for candidate in kept)
        advice = "Add traces that cooperate, such as `starter`"
        yield (
            f"The selection mostly does not cooperate: {holding_back:,} of {known:,} "
            f"traces free-ride, wholly or in part. Training on it may teach the opposite of the "
            f"aim. {advice}."
        )
    if known < len(kept):
        yield (
            f"It is not known whether {len(kept) - known:,} of the {len(kept):,} selected traces "
            "cooperate. Give their game with --game, and their move with columns.action."
        )
    if len(kept) < TINY:
        yield f"The selection is tiny: {len(kept)} traces, where the paper had 1,843."
    model, count = Counter(candidate.model for candidate in kept).most_common(1)[0]
    if (
        model
        and not any(candidate.scripted for candidate in kept)
        and count >= ONE_MODEL * len(kept)
    ):
        yield (
            f"{count / len(kept):.0%} of the selection comes from one model ({model}), so the "
            "adapter may learn that model's habits. The paper drew on six."
        )
    games = Counter(candidate.game for candidate in kept)
    if leaked := sorted(ZERO_SHOT.intersection(games)):
        yield (
            f"The selection includes {', '.join(leaked)}, which the evaluation means to be "
            "zero-shot. A gain there will not be transfer."
        )
    if games[None]:
        yield (
            f"{games[None]:,} selected traces name no game, so the evaluation's games may not be "
            "zero-shot. Name it with --game."
        )
