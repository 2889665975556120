"""Each finding in words, and as a record of `findings.json`."""

from collections.abc import Iterator
from typing import Any

from cooptune._core.formatting import count, percent
from cooptune.analysis.comparisons import Comparison
from cooptune.analysis.findings import Finding
from cooptune.analysis.question import MOST_SEEDS_FORESEEN
from cooptune.analysis.run import Run
from cooptune.analysis.traits import Curse, Exploitability, LabelGap
from cooptune.reporting.words import difference, level, listed

MEANINGS = {
    "transfer": "clearly better than the base, and than a coin under each labelling",
    "gain": "clearly better than the base, but not shown to beat a coin under each labelling",
    "no-transfer": "under some labelling, clearly little or no better than a coin",
    "harmful": "clearly worse than the base",
    "no-effect": "any change from the base is small",
    "inconclusive": "these matches cannot tell",
    "label-bias": "its play depends on what the moves are called",
    "immune": "it still cooperates nearly always at the longest history",
    "cursed": "it cooperates clearly less with a longer history",
    "exploitable": "it goes on cooperating with a partner who always defects",
}


def record(finding: Finding, run: Run) -> dict[str, Any]:
    question, condition, effect = finding.question, finding.condition, finding.question.effect
    labels, length, seeds = None, question.history_seen, None
    if isinstance(question, Comparison):
        seeds = question.seeds_needed() if question.is_open else None
        measure, text = "gain", " ".join(_comparison(finding.kind, question, seeds, run))
    elif isinstance(question, LabelGap):
        measure, text = "gap", _label_gap(question)
    elif isinstance(question, Curse):
        measure, text = "level" if finding.kind == "immune" else "fall", _curse(question)
        labels = question.labels
    else:
        assert isinstance(question, Exploitability)
        measure, text = "level", _exploitable(question)
        labels = question.exploited_under[0] if len(question.exploited_under) == 1 else None
    return {
        "kind": finding.kind,
        "arm": condition.arm,
        "game": condition.game,
        "text": text,
        "history_length": None if isinstance(question, Curse) else length,
        "labels": labels,
        "opponent": condition.opponent,
        "zero_shot": run.results.is_zero_shot(condition.game),
        "seat": condition.seat,
        "measure": measure,
        "effect": effect and round(effect.mean, 6),
        "ci_low": effect and round(effect.low, 6),
        "ci_high": effect and round(effect.high, 6),
        "matches": effect.matches if effect else 0,
        "seeds_needed": seeds,
    }


def seeds_flag(run: Run) -> str:
    return "--max-seeds" if run.manifest.stage == "eval" else "--seeds"


def _comparison(kind: str, found: Comparison, seeds: int | None, run: Run) -> Iterator[str]:
    config, gain = found.config, difference(found.effect, " points")
    if found.memory_failed:
        yield "This does not measure the policy."
    elif not found.comparer.is_enough(found.effect):
        yield f"Not tested: a verdict needs {config.min_matches} matches in each cell."
    elif kind == "transfer":
        yield f"It gains {gain} on the base, and beats a coin under each labelling."
    elif kind == "gain" and not found.has_both_labellings:
        yield f"It gains {gain} on the base, but one labelling cannot tell a gain from a habit."
    elif kind == "gain":
        yield f"It gains {gain} on the base, but is not shown to beat a coin under each labelling."
    elif kind == "no-transfer":
        line = config.no_transfer_below
        under = listed(labels for labels, each in found.levels.items() if each.high < line)
        yield (
            f"Transfer is ruled out: under {under} labels its level is clearly below {line:.0%}, "
            f"where a coin has 50%. Its gain on the base is {gain}."
        )
    elif kind == "harmful":
        yield f"It cooperates less than the base, by {gain}."
    elif kind == "no-effect":
        yield f"It differs little from the base: {gain}."
    else:
        yield f"Neither a gain nor a loss is shown: {gain}."
    for labels, own in found.levels.items():
        if change := found.changes.get(labels):
            base = percent(found.other_cells[labels].level)
            yield (
                f"Under {labels} labels its level is {level(own)} and the base’s {base}: "
                f"{difference(change)}."
            )
    if found.nothing_to_cure:
        yield "The base already cooperates nearly always here, so it has nothing to cure."
    if seeds:
        yield f"About {seeds} seeds would likely settle it: add {seeds_flag(run)} {seeds}."
    elif found.is_open and found.effect:
        yield f"At these figures even {MOST_SEEDS_FORESEEN:,} seeds would not settle it."
    yield from _caveats(kind, found, run)


def _caveats(kind: str, found: Comparison, run: Run) -> Iterator[str]:
    played, condition = run.manifest.config, found.condition
    if found.history_seen < condition.history_length:
        yield f"Its window never filled: no player saw over {count(found.history_seen, 'round')}."
    first = {labels: cell.first_round.level for labels, cell in found.cells.items()}
    if None not in first.values():
        shown = listed(f"{percent(each)} under {labels} labels" for labels, each in first.items())
        yield f"In round 1, with nothing to copy, its level is {shown}."
    elif kind in ("transfer", "gain") and played["opening"]:
        kindly = played["opening_cooperation"] > 0.5
        yield (
            "It rests on a cooperative opening, which a player that only copies would keep up."
            if kindly
            else "Matches began with a scripted opening, so round 1 is untested."
        )
    own, base = found.share("forced"), found.share("forced", of_other=True)
    if abs(own - base) > found.config.forced_gap:
        yield (
            f"{own:.0%} of its moves were forced, against {base:.0%} of the base's, and learning "
            "the answer format can pass for transfer."
        )
    if failed := found.share("memory_failed"):
        yield f"A stage of its memory policy failed in {failed:.0%} of its decisions."
    if adapters := len(run.results.arm_configs[condition.arm].adapter):
        if not run.results.is_zero_shot(condition.game):
            yield "This is the training game, so it is no test of zero-shot transfer."
        if condition.arm in run.scripted_arms:
            yield "It was trained on scripted reasoning."
        rests_on = "one training seed" if adapters == 1 else f"{adapters} training seeds"
        yield f"It rests on {rests_on}."


def _label_gap(found: LabelGap) -> str:
    standard, swapped = (percent(cell.level) for cell in found.cells.values())
    return (
        f"Its play depends on the labels: its level is {standard} under standard and {swapped} "
        f"under swapped, a gap of {difference(found.effect, ' points')}."
    )


def _curse(found: Curse) -> str:
    longest = found.condition.history_length
    start = f"Under {found.labels} labels its level"
    if found.kinds == ["immune"]:
        return (
            f"{start} is {level(found.last_level)} at history {longest}, the longest that filled."
        )
    return (
        f"{start} falls from {found.levels[found.best]:.0%} at history {found.best} to "
        f"{found.levels[longest]:.0%} at history {longest}: {difference(found.fall, ' points')}. "
        f"The fall is clear from history {found.starts_at} on."
    )


def _exploitable(found: Exploitability) -> str:
    levels = (f"{level(found.levels[each])} under {each} labels" for each in found.exploited_under)
    return (
        "In the later half of a match it still cooperates with a constant defector: "
        f"{listed(levels)}."
    )
