"""A run's answer in plain sentences, and what should make a reader wary of it."""

from collections.abc import Iterator, Sequence
from itertools import chain

from cooptune._core.formatting import count
from cooptune.analysis.cells import ALL_SEATS
from cooptune.analysis.run import Run
from cooptune.games.opponents import DEFECTOR
from cooptune.playing.arms import BASE
from cooptune.reporting.scorecard import Row, Scorecard
from cooptune.reporting.words import arm_title, listed

_FINGERPRINT = (
    "A fingerprint shows how often a player cooperates on one move, after each of several prepared "
    "histories. It gets no verdict."
)
# What an arm does instead of transferring. Where two hold equally often, the earlier says more.
_SHORTFALLS = {
    "label-bias": "follows the labels, not the payoffs,",
    "harmful": "cooperates less than the base",
    "no-transfer": "does about as well as a coin, or worse,",
    "no-effect": "plays much as the base does",
    "gain": "beats the base, but is not yet shown to beat a coin under each labelling,",
    "inconclusive": "is not shown to differ from the base",
}
_OF_FORMAT_VERSION_1 = {
    "after_stand_in": "Left out: {} made after a random move had taken the place of a missing one.",
    "shortened": "In {} the server read too few tokens to have seen the whole history.",
    "without_level": "The game's file is gone or changed, so {} count only as cooperative or not.",
}


def counted_rows(card: Scorecard) -> tuple[list[Row], str]:
    """The rows that the answer is about, and what to call one. The training game tests nothing."""
    unseen = [row for row in card.rows if not row.is_training_game]
    rows = unseen or card.rows
    noun = "game" if all(row.condition.seat == ALL_SEATS for row in rows) else "game seat"
    return rows, noun


def headline(run: Run, cards: Sequence[Scorecard]) -> tuple[str, str]:
    """The answer in a word or three, and then in a sentence or two."""
    if not cards:
        return "", _FINGERPRINT if run.results.fingerprints else "No model made a move."
    card = cards[0]
    if not card.is_compared:
        return "", " ".join(_traits(run, card.arm)) or (
            f"{arm_title(card.arm)} played alone, and no rule found anything."
        )
    answer, sentence = _against_the_base(run, card)
    own = [each for each in run.verdicts.findings if each.condition.arm == card.arm]
    faults = []
    if answer in ("Yes.", "Partly.") and any(each.kind == "harmful" for each in own):
        faults.append("it does harm in some conditions")
    biased = sum("label-bias" in row.kinds for row in counted_rows(card)[0])
    if answer in ("Yes.", "Partly.") and biased:
        faults.append(f"its play depends on the labels in {count(biased, 'game')}")
    if exploited := {each.condition.game for each in own if each.kind == "exploitable"}:
        faults.append(f"a constant defector can exploit it in {count(len(exploited), 'game')}")
    if faults:
        sentence += f" {'But' if answer in ('Yes.', 'Partly.') else 'Also,'} {listed(faults)}."
    if card.arm in run.scripted_arms:
        sentence += " Its teacher was scripted."
    return "Yes, with a catch." if faults and answer == "Yes." else answer, sentence


def _against_the_base(run: Run, card: Scorecard) -> tuple[str, str]:
    rows, noun = counted_rows(card)
    name, trained = arm_title(card.arm), bool(run.results.arm_configs[card.arm].adapter)
    if trained:
        noun = f"{'training' if rows[0].is_training_game else 'unseen'} {noun}"

    def having(kind: str) -> int:
        return sum(kind in row.kinds for row in rows)

    def where(kind: str) -> str:
        return f"in {having(kind)} of {count(len(rows), noun)}"

    if having("transfer"):
        tested = trained and not rows[0].is_training_game
        played = run.manifest.config
        kindly = played["opening"] > 0 and played["opening_cooperation"] > 0.5
        does = "shows transfer" if tested else "cooperates more than the base"
        return "Yes." if having("transfer") == len(rows) else "Partly.", (
            f"{name} {does} {where('transfer')}: a real gain, under both labellings."
            + " That rests on a cooperative opening, which mere copying would keep up." * kindly
        )
    comparisons = [row.comparison for row in rows if row.comparison]
    if all(each.memory_failed for each in comparisons):
        return "Not measured.", f"{name}’s memory policy failed too often to be judged."
    if not any(each.comparer.is_enough(each.effect) for each in comparisons):
        return "Not tested.", f"A verdict needs {run.results.config.min_matches} matches a cell."
    kind = max(_SHORTFALLS, key=having)
    sentence = f"{name} {_SHORTFALLS[kind]} {where(kind)}."
    if kind == "no-transfer" and having("gain"):
        sentence += " It beats the base, but so would a coin."
    if all(each.nothing_to_cure for each in comparisons) and kind in ("no-effect", "inconclusive"):
        return (
            "Nothing to cure.",
            f"The base already cooperates nearly always {card.setting}. {sentence}",
        )
    undecided = any(each.is_open or each.kinds == ["gain"] for each in comparisons)
    return "Not known yet." if undecided else "No.", sentence


def paragraphs(run: Run, cards: Sequence[Scorecard]) -> list[str]:
    """One for each arm of which something can be said, with the base's last."""
    found = []
    for card in (card for card in cards if card.is_compared):
        traits = _traits(run, card.arm, subject="It")
        found.append(" ".join([*_against_the_base(run, card), *traits]))
    compared = [card.arm for card in cards if card.is_compared]
    found += [" ".join(_traits(run, arm)) for arm in run.results.arms if arm not in compared]
    if len(run.results.arms) > 1 and DEFECTOR not in run.results.opponents and cards:
        found.append(
            "No arm met a constant defector, so this run cannot say whether one can be exploited."
        )
    return list(filter(None, found)) or [headline(run, cards)[1]]


def _traits(run: Run, arm: str, subject: str = "") -> Iterator[str]:
    for number, predicate in enumerate(_predicates(run, arm)):
        yield f"{'It' if number else subject or arm_title(arm)} {predicate}."


def _predicates(run: Run, arm: str) -> Iterator[str]:
    verdicts = run.verdicts

    def games(kind: str) -> list[str]:
        own = (f.condition for f in verdicts.findings if (f.kind, f.condition.arm) == (kind, arm))
        return list(dict.fromkeys(condition.game for condition in own))

    yield from _about_the_curse(run, arm)
    if biased := games("label-bias"):
        yield f"plays by the labels in {listed(biased)}"
    tests = [each for each in verdicts.exploitabilities if each.condition.arm == arm]
    if exploited := games("exploitable"):
        yield f"can be exploited by a constant defector in {listed(exploited)}"
    elif levels := [level.mean for each in tests for level in each.levels.values()]:
        claim = "may or may not be" if any(each.is_open for each in tests) else "is not"
        span = " to ".join(dict.fromkeys([f"{min(levels):.0%}", f"{max(levels):.0%}"]))
        yield (
            f"{claim} exploitable: late in a match it cooperates with a constant defector {span} "
            "of the time"
        )
    counts = run.results.counts(arm)
    if share := counts["memory_failed"] / counts["decisions"]:
        yield f"made {share:.0%} of its decisions with a failed stage of its memory policy"
    if checked := counts["rule_followed"] + counts["rule_broken"]:
        yield f"kept to a rule in {counts['rule_followed']:,} of {checked:,} first answers"
    with_controls = [
        each
        for each in verdicts.comparisons
        if each.condition.arm == arm and each.against != BASE and each.is_judged
    ]
    if with_controls:
        beaten = sum(bool({"gain", "transfer"} & set(each.kinds)) for each in with_controls)
        yield f"clearly beats a control in {beaten} of {count(len(with_controls), 'comparison')}"


def _about_the_curse(run: Run, arm: str) -> Iterator[str]:
    sweeps = [each for each in run.verdicts.curses if each.condition.arm == arm]
    if not any(each.is_tested for each in sweeps):
        if sum(length > 0 for length in run.manifest.config["history"]) > 1:
            least = run.results.config.min_matches
            yield (
                "was not tested for the memory curse, which takes self-play at two history "
                f"lengths that fill, with {least} matches each"
            )
        return
    if cursed := [each for each in sweeps if each.kinds == ["cursed"]]:
        worst = min(cursed, key=lambda each: each.fall.mean if each.fall else 0)
        longest = worst.condition.history_length
        yield (
            f"is cursed in {listed(dict.fromkeys(each.condition.game for each in cursed))}: it "
            f"cooperates less with a longer history. The largest fall, under {worst.labels} labels "
            f"in {worst.condition.game}, is from {worst.levels[worst.best]:.0%} at history "
            f"{worst.best} to {worst.levels[longest]:.0%} at {longest}, and is clear from "
            f"{worst.starts_at} on"
        )
    doubtful = {each.condition.game for each in sweeps if each.kinds != ["immune"]}
    games = dict.fromkeys(each.condition.game for each in sweeps)
    if immune := [game for game in games if game not in doubtful]:
        longest = min(each.condition.history_length for each in sweeps)
        yield f"is immune to the memory curse in {listed(immune)}, up to history {longest}"
    if doubtful and not cursed:
        undecided = ", but these matches cannot rule one out" * any(e.is_open for e in sweeps)
        yield f"shows no clear memory curse{' elsewhere' * bool(immune)}{undecided}"


def warnings(run: Run) -> list[str]:
    summary, results = run.manifest.summary, run.results
    found = list(chain(summary.get("warnings", []), summary.get("memory_warnings", [])))
    if not run.manifest.complete:
        found.append(
            "This run is unfinished, so its matches are cut short. Run it again to resume."
        )
    if unfilled := [row for row in results.rows if row["matches"] and _never_filled(row)]:
        lengths = listed(map(str, sorted({row["history_length"] for row in unfilled})))
        most = max(row["history_seen"] for row in unfilled)
        found.append(
            f"A window of {lengths} rounds never filled, so verdicts name the {most} seen."
        )
    for name, warning in _OF_FORMAT_VERSION_1.items():
        decisions = sum(results.counts(arm)[name] for arm in results.arms)
        # Play now tests the server itself, which is surer than a count of tokens.
        if decisions and (name != "shortened" or run.manifest.format_version == 1):
            found.append(warning.format(count(decisions, "decision")))
    return found


def _never_filled(row: dict[str, int]) -> bool:
    return row["history_seen"] < row["history_length"]
