"""The mining report: the funnel, the ratio's distribution, and examples with their hits."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cooptune._core.pages import write_page
from cooptune._core.seeds import seeded_random
from cooptune.mining.candidates import Candidate
from cooptune.mining.config import MineConfig
from cooptune.mining.explaining import fate, rule
from cooptune.traces.record import Trace
from cooptune.traces.sft import SftRow

BINS = ("no hits", "0–0.2", "0.2–0.4", "0.4–0.6", "0.6–0.8", "0.8–1")
MOST_GROUPS = 30
EXAMPLES_EACH = 4
EXAMPLE_CHARACTERS = 4000
MOST_FATES = 2000


def pick_examples(candidates: Sequence[Candidate], seed: int) -> dict[str | None, list[Candidate]]:
    """A seeded few of the kept traces, under None, and of those dropped at each step."""
    by_step = defaultdict(list)
    for candidate in candidates:
        by_step[candidate.dropped_at].append(candidate)
    rng = seeded_random("examples", seed)
    return {
        step: rng.sample(group, min(EXAMPLES_EACH, len(group))) for step, group in by_step.items()
    }


def _distribution(
    candidates: Sequence[Candidate], group_of: Callable[[Candidate], Any]
) -> list[dict[str, Any]]:
    bins: defaultdict[Any, Counter[int]] = defaultdict(Counter)
    kept: Counter[Any] = Counter()
    for candidate in candidates:
        hits = candidate.hits
        total = hits.forward + hits.history
        bins[group_of(candidate)][1 + min(5 * hits.forward // total, 4) if total else 0] += 1
        kept[group_of(candidate)] += candidate.dropped_at is None
    largest = sorted(bins, key=lambda group: -bins[group].total())[:MOST_GROUPS]
    return [
        {
            "name": "unknown" if group is None else group,
            "traces": bins[group].total(),
            "kept": kept[group],
            "shares": [bins[group][number] / bins[group].total() for number in range(len(BINS))],
        }
        for group in sorted(largest, key=lambda group: (group is None, group))
    ]


def write_report(
    output: Path,
    summary: Mapping[str, Any],
    config: MineConfig,
    candidates: Sequence[Candidate],
    examples: Mapping[str | None, list[Candidate]],
    traces: Mapping[int, Trace],
    written: Mapping[int, SftRow],
) -> None:
    """Write the mining report.

    `traces` has the examples' text, and `written` the rows made of those that were kept.
    """

    def shown(candidate: Candidate) -> dict[str, Any]:
        row = written.get(candidate.number)
        text = row.response if row else traces[candidate.number].response
        return {
            **fate(candidate, config),
            "candidate": candidate,
            "row": row,
            "pieces": list(config.lexicon.highlighted(text[:EXAMPLE_CHARACTERS])),
            "cut": len(text) > EXAMPLE_CHARACTERS,
        }

    steps = [None, *(step["name"] for step in summary["funnel"])]
    write_page(
        output / "report.html",
        "mining.html",
        summary=summary,
        config=config,
        rules={step["name"]: rule(step["name"], config) for step in summary["funnel"]},
        fates=[fate(candidate, config) for candidate in candidates[:MOST_FATES]],
        bins=BINS,
        distributions={
            "model": _distribution(candidates, lambda each: each.model),
            "history length": _distribution(candidates, lambda each: each.history_length),
        },
        examples={step: list(map(shown, examples[step])) for step in steps if step in examples},
    )
