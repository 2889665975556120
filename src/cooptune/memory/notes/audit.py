"""Was a saved note used? Counts for each note, from a run's traces."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, get_args

from cooptune.traces.record import Failure, Trace

AUDIT_STEPS = ("saved", "retrieved", "in_prompt", "checked", "followed", "followed_in_the_end")


def audit(traces: Iterable[Trace]) -> list[dict[str, Any]]:
    """A row for each arm and note. Every figure but `position` is a number of decisions."""
    counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    positions: defaultdict[tuple[str, str], float] = defaultdict(float)
    for trace in traces:
        for use in trace.memory.notes if trace.memory else ():
            retried = use.followed_after_retry is not None
            counts[trace.arm, use.id].update(
                saved=1,
                retrieved=int(use.retrieved),
                in_prompt=int(use.position is not None),
                checked=int(use.followed is not None),
                followed=int(bool(use.followed)),
                followed_in_the_end=int(
                    bool(use.followed_after_retry if retried else use.followed)
                ),
                **{use.failure or "": 1},
            )
            positions[trace.arm, use.id] += use.position or 0
    return [
        {"arm": arm, "note": note}
        | {step: own[step] for step in AUDIT_STEPS}
        | {"position": positions[arm, note] / own["in_prompt"] if own["in_prompt"] else None}
        | {"failures": {name: own[name] for name in get_args(Failure) if own[name]}}
        for (arm, note), own in sorted(counts.items())
    ]
