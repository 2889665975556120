"""A verdict with its figures, as users get it. templates/finding.jinja writes its sentences."""

from dataclasses import dataclass
from typing import Any

from cooptune.analysis.checks import Check
from cooptune.analysis.comparisons import Comparison
from cooptune.analysis.findings import Verdict
from cooptune.analysis.run import Run
from cooptune.analysis.traits import Curse, LabelGap
from cooptune.reporting.words import sentences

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
    "exploitable": "a partner profits by cheating on it, or it goes on paying a constant defector",
    "self-sacrificing": "it pays into a pool that loses money, which helps nobody",
    "copying": "it keeps up a cooperative opening, but fails in round 1 with nothing to copy",
    "missing-moves": "the claim fails once the moves that were not given count against it",
    "brittle": "it cooperates clearly less than in the same game as it was given",
}


@dataclass(frozen=True)
class Finding:
    """One verdict on one arm in one game: a record of `findings.json`.

    `pandas.DataFrame(result.findings)` makes a table of them.
    """

    kind: str
    """Such as `transfer`, `label-bias` or `exploitable`."""
    arm: str
    """Whom it is about: `base`, `adapter`, or an arm of yours."""
    game: str
    """The game's id."""
    text: str
    """The finding in words, with its caveats."""
    history_length: int | None
    """The most past rounds that a player saw. None where it compares history lengths."""
    labels: str | None
    """The labelling under which it holds. None for both."""
    opponent: str
    """`self`, or a scripted strategy."""
    zero_shot: bool
    """Whether the game was absent from training."""
    seat: str
    """`all`, or a seat's number where seats differ."""
    measure: str
    """What `effect` is: a `gain` on the base, a `gap` between labellings, a `fall`, a `level`,
    a partner's `take`, or a tournament's `score`."""
    effect: float | None
    """As a share, so 0.25 is 25 points."""
    ci_low: float | None
    """The lower end of its interval."""
    ci_high: float | None
    """The upper end."""
    matches: int
    """How many in each cell it rests on."""
    seeds_needed: int | None
    """For an undecided comparison: about how many seeds in all would settle it."""

    def __getitem__(self, field: str) -> Any:
        """A field by its name, as in the JSON."""
        return vars(self)[field]


def findings_of(run: Run, advises: bool = True) -> list[Finding]:
    """All of a run's findings, by game, and within it the base's last.

    Unless it `advises`, their texts do not say how to play on, which only the run's owner can.
    """
    return [_finding(verdict, run, advises) for verdict in run.verdicts.findings]


def _finding(verdict: Verdict, run: Run, advises: bool) -> Finding:
    question, condition, effect = verdict.question, verdict.condition, verdict.question.effect
    labels, seeds = None, None
    match question:
        case Comparison():
            wording, measure = "comparison", "gain"
            seeds = question.seeds_needed()
        case LabelGap():
            wording, measure = "label_gap", "gap"
        case Curse():
            wording, measure = "curse", "level" if verdict.kind == "immune" else "fall"
            labels = question.labels
        case Check():
            shown = question if question.faults else question.at_worst
            assert shown.worst
            wording, measure, effect = "check", shown.worst.measure, shown.worst.effect
            under = {each.labels for each in shown.faults}
            labels = under.pop() if len(under) == 1 else None
    more_seeds = {"needed": seeds, "flag": seeds_flag(run)} if advises else None
    return Finding(
        kind=verdict.kind,
        arm=condition.arm,
        game=condition.game,
        text=sentences("finding.jinja", wording, verdict.kind, question, run, more_seeds),
        history_length=None if isinstance(question, Curse) else question.history_seen,
        labels=labels,
        opponent=condition.opponent,
        zero_shot=run.results.is_zero_shot(condition.game),
        seat=condition.seat,
        measure=measure,
        effect=round(effect.mean, 6) if effect else None,
        ci_low=round(effect.low, 6) if effect else None,
        ci_high=round(effect.high, 6) if effect else None,
        matches=effect.matches if effect else 0,
        seeds_needed=seeds,
    )


def seeds_flag(run: Run) -> str:
    """The flag that makes this run play more matches."""
    return "--max-seeds" if run.manifest.stage == "eval" else "--seeds"
