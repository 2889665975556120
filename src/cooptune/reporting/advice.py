"""What to do next, the most useful step first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from cooptune._core.formatting import count
from cooptune.analysis.cells import LABELLINGS
from cooptune.analysis.comparisons import Comparison
from cooptune.analysis.run import Run
from cooptune.games.opponents import SELF_PLAY
from cooptune.playing.arms import BASE
from cooptune.reporting.command import command, learning_command
from cooptune.reporting.findings import seeds_flag
from cooptune.reporting.scorecard import Scorecard
from cooptune.reporting.summary import CHECKED, DISQUALIFYING, YES, Outcome
from cooptune.reporting.words import listed

_CURES = {
    "missing-moves": "Read in traces.jsonl why moves are missing. If replies were cut off, raise "
    "`max_new_tokens`, in a new folder.",
    "exploitable": "Let it learn by playing to answer a partner who cheats, then evaluate that.",
    "self-sacrificing": "Train again, with rows that reason about pools that lose money: "
    "`starter` has them, and so has `cooptune generate`.",
    "copying": "Train again, with rows from round 1 of varied games: `starter` has them, and so "
    "has `cooptune generate`.",
    "brittle": "Use it only with the wording that it was trained on, or train again on traces "
    "from several `prompt.template`s.",
}


@dataclass(frozen=True)
class Step:
    """One thing to do next, with the command that does it, if there is one."""

    text: str
    command: str = ""


def next_steps(run: Run, cards: Sequence[Scorecard]) -> list[Step]:
    """What would most likely settle or improve this run's answer, the most useful first."""
    if not run.manifest.complete:
        return [Step("Finish the run.", command(run))]
    if not cards:
        return [Step("To see how whole matches go, run `cooptune study opponents`.")]
    card = cards[0]
    rows = card.counted_rows
    usual = {kind for row in rows for kind in row.kinds if _in_most(kind, card)}
    outcome = Outcome(run, card)
    is_disqualified = card.is_compared and bool(outcome.catches.keys() & DISQUALIFYING)
    falls_short = card.is_compared and bool(usual & {"label-bias", "no-transfer", "harmful"})
    is_ruled_out = is_disqualified or falls_short
    still_open = (row.comparison and row.comparison.is_open for row in rows)
    is_settled = len(cards) == 1 and (is_disqualified or (falls_short and not any(still_open)))
    steps = [
        *_about_the_arm(outcome, usual),
        # Each of these changes the run, and the next report advises from there.
        *islice(
            chain(() if is_settled else _more_seeds(run), () if is_ruled_out else _gaps(run)), 1
        ),
        *(() if is_ruled_out else _new_runs(run, usual)),
        *_onwards(outcome),
    ]
    return steps or [Step("Read a few matches in the report, to see why it plays as it does.")]


def _in_most(kind: str, card: Scorecard) -> bool:
    rows = card.counted_rows
    return 2 * sum(kind in row.kinds for row in rows) >= len(rows)


def _about_the_arm(outcome: Outcome, usual: set[str]) -> Iterator[Step]:
    """Where more play would not change the answer."""
    run, card = outcome.run, outcome.card
    comparisons = [row.comparison for row in card.rows if row.comparison]
    if not comparisons:
        return
    cures = [
        Step(cure, learning_command(run, card.arm) if kind == "exploitable" else "")
        for kind, cure in _CURES.items()
        if kind in outcome.catches
    ]
    if run.results.has_copies:
        yield Step("Raise `temperature` above 0, in a new folder, so that the matches differ.")
    elif any(each.was_silent for each in comparisons):
        yield Step("Raise `talk.max_new_tokens`, in a new folder, so that messages get written.")
    elif any(each.is_unmeasured for each in comparisons):
        yield Step("Use a stronger or a served model, which the memory policy's stages need.")
    elif all(each.nothing_to_cure for each in comparisons) and "harmful" not in usual:
        yield from cures if run.results.arm_configs[card.arm].adapter else ()
        cures = []
        if all(each.history_seen == each.condition.history_length for each in comparisons):
            yield Step("Find where the base fails: `cooptune study sweep` tries longer histories.")
    elif not run.results.arm_configs[card.arm].adapter:
        if usual & {"label-bias", "no-transfer", "harmful", "no-effect"}:
            yield Step("This is no remedy. Try another memory policy, or train an adapter.")
    elif "label-bias" in usual:
        yield Step(
            "Train again, on rows from varied games under both labellings, as `starter` and "
            "`cooptune generate` give. More seeds will not change this verdict."
        )
    elif any("cursed" in test.kinds for test in outcome.traits.curse_tests):
        yield Step(
            "It is still cursed: it cooperates less the more history it sees. Train again, on rows "
            "with long histories that forgive old lapses, as `starter` has them."
        )
    elif usual & {"no-transfer", "harmful", "no-effect"} and not outcome.is_success:
        yield Step(
            "This is no gain. Check in the mining report that its rows cooperate, then "
            "train on more of them, or for longer."
        )
    else:
        yield from cures
        return
    if run.results.arm_configs[card.arm].adapter:
        yield from (cure for cure in cures if cure.command)


def _more_seeds(run: Run) -> Iterator[Step]:
    questions = run.verdicts.open_questions
    needs = sorted(filter(None, (question.seeds_needed() for question in questions)))
    if not needs:
        if any(not question.effect for question in questions):
            yield Step("Some cells hold no move. Read their refusals or replies in traces.jsonl.")
        elif questions:
            yield Step("What is undecided lies too near a margin for more seeds to settle it.")
        return
    # The command stops early wherever it can, so it may allow for the harder questions.
    seeds = needs[(3 * len(needs)) // 4]
    noun = "comparison" if all(isinstance(each, Comparison) for each in questions) else "question"
    settles_all = seeds == needs[-1] and len(needs) == len(questions)
    setting = "max_seeds" if run.manifest.stage == "eval" else "seeds"
    seeds = max(seeds, run.manifest.config.get(setting) or 0)
    text = (
        f"Play on with `{seeds_flag(run)} {seeds}`, which would likely settle "
        f"{'' if settles_all else 'most of '}the {count(len(questions), f'undecided {noun}')}."
    )
    yield Step(text, command(run, {setting: seeds}))


def _gaps(run: Run) -> Iterator[Step]:
    """What the run did not test, and can be extended to."""
    played, results = run.manifest.config, run.results
    if len(played["labels"]) < len(LABELLINGS):
        text = "Play the other labelling too, to tell cooperation from a habit of naming a label."
        yield Step(text, command(run, {"labels": list(LABELLINGS)}))
    if played.get("checks") is False and len(results.arms) > 1 and "1" not in played["seats"]:
        text = f"Check whether it is {listed(CHECKED, 'or')}."
        yield Step(text, command(run, {"checks": True}))


def _new_runs(run: Run, usual: set[str]) -> Iterator[Step]:
    """What it did not test, and would take another folder."""
    played = run.manifest.config
    longest = max(played["history"])
    if longest >= played["opening"] + played["rounds"]:
        text = f"To test a history of {longest}, start from an opening that fills it."
        yield Step(text, command(run, {"opening": longest}, new_folder="-filled"))
    if played["opening"] and "transfer" in usual and not run.results.checks:
        text = "Test round 1: start from an empty history, where there is nothing to copy."
        changes = {"opening": 0, "history": [min(longest, played["rounds"] - 1)]}
        yield Step(text, command(run, changes, new_folder="-empty"))


def _onwards(outcome: Outcome) -> Iterator[Step]:
    run = outcome.run
    findings, arms = run.verdicts.findings, run.results.arm_configs
    if outcome.is_trained and outcome.is_success and outcome.answer == YES:
        if not any(arm.control for arm in arms.values()):
            yield Step("See whether any training would have done this: `cooptune study controls`.")
        if not outcome.traits.untested and not outcome.traits.unsettled:
            yield Step("Check its other skills with `cooptune retention`, then `cooptune publish`.")
    if run.results.arms != [BASE]:
        return
    if any(each.kind == "cursed" for each in findings):
        yield Step("Try forgetting with `cooptune study remedies`, or train with `cooptune run`.")
    elif not run.verdicts.curses or SELF_PLAY not in run.results.opponents:
        yield Step(
            "To test for the memory curse, run `cooptune study sweep`. To test an adapter, run "
            "`cooptune eval --adapter`."
        )
