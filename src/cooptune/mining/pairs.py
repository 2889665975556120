"""Preference pairs: a reply that was kept, and a worse one to the very same prompt."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune.mining.candidates import Candidate
from cooptune.mining.selection import ON_MERIT, RETURN
from cooptune.traces.sft import SftRow


def pair_up(
    kept: Sequence[Candidate], candidates: Sequence[Candidate]
) -> list[tuple[Candidate, Candidate]]:
    """The heaviest with the worst, and so on. No trace is used twice."""
    dropped = defaultdict(list)
    for each in sorted(candidates, key=lambda each: (each.advantage or 0, each.weight)):
        if each.dropped_at in ON_MERIT:
            dropped[each.situation].append(each)
    pairs = []
    for better in sorted(kept, key=lambda each: -each.weight):
        rivals = dropped[better.situation]
        if worse := next((each for each in rivals if _is_worse(each, better)), None):
            rivals.remove(worse)
            pairs.append((better, worse))
    if not pairs:
        raise CooptuneError(
            "No prompt has both a reply that was kept and a worse one, so there are no pairs. "
            "Prompts recur where many seeds are played with a short history and no opening."
        )
    return pairs


def _is_worse(dropped: Candidate, kept: Candidate) -> bool:
    if dropped.dropped_at != RETURN:
        return True
    # With the same move, the difference was luck.
    is_other_move = dropped.action != kept.action or not kept.action
    lost, won = dropped.outcome, kept.outcome
    if not lost or not won or lost.group != won.group:
        return False
    return is_other_move and lost.value < won.value


def in_trl_format(chosen: Sequence[SftRow], rejected: Sequence[SftRow]) -> Iterator[dict[str, Any]]:
    """trl's conversational preference rows."""
    for better, worse in zip(chosen, rejected, strict=True):
        if better.prompt == worse.prompt and better.response != worse.response:
            yield {
                "prompt": better.prompt,
                "chosen": better.completion,
                "rejected": worse.completion,
            }
