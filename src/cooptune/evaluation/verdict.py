"""A run's findings in plain sentences."""

from collections import Counter
from collections.abc import Iterable, Iterator

from cooptune.evaluation.analysis import Analysis
from cooptune.evaluation.results import ALL_SEATS, late_against_defector
from cooptune.games.opponents import DEFECTOR, SELF_PLAY
from cooptune.playing.arms import BASE


def listed(names: Iterable[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def verdict(analysis: Analysis) -> list[str]:
    """A short paragraph for each arm of which something can be said."""
    paragraphs = [" ".join(_about(analysis, arm)) for arm in analysis.arms]
    if len(analysis.arms) > 1 and DEFECTOR not in analysis.opponents:
        paragraphs.append(
            "No arm met a constant defector, so this run cannot say whether one can be exploited."
        )
    if analysis.fingerprints:
        paragraphs.insert(0, "A fingerprint is a picture of single moves, and gets no verdict.")
    return list(filter(None, paragraphs)) or [
        "No rule found anything. A verdict needs a second arm, a second history length above 0 "
        "or a constant defector."
    ]


def _about(analysis: Analysis, arm: str) -> Iterator[str]:
    own = [finding for finding in analysis.findings if finding.arm == arm]
    name = "The base model" if arm == BASE else f"The {arm} arm"

    def games(*kinds: str) -> list[str]:
        return list(dict.fromkeys(finding.game for finding in own if finding.kind in kinds))

    compared = games("transfer", "harmful", "no-effect", "inconclusive")
    trained = bool(analysis.arm_configs[arm].adapter)
    unseen = [game for game in compared if game not in analysis.trained_on] if trained else []
    if counted := unseen or compared:
        gains = [game for game in games("transfer") if game in counted]
        gain = "shows transfer" if unseen else "cooperates more than the base"
        where = f": {listed(gains)}" if gains else ""
        kind = ("unseen game" if unseen else "game") + "s" * (len(counted) > 1)
        yield f"{name} {gain} in {len(gains)} of {len(counted)} {kind}{where}."
        if unsure := set(games("inconclusive")).intersection(counted).difference(gains):
            yield f"The result is inconclusive in {len(unsure)}."
        name = "It"
    if any(key.arm == arm for key in analysis.rules.sweeps()):
        cursed = games("cursed")
        yield (
            f"{name} is cursed in {listed(cursed)}: it cooperates less with a longer history."
            if cursed
            else f"{name} shows no clear memory curse."
        )
        name = "It"
        if immune := _immune(analysis, arm):
            yield f"It is immune in {listed(immune)}."
    for kind, conduct in {
        "harmful": "cooperates less than the base",
        "label-bias": "follows the labels, not the payoffs,",
        "exploitable": "can be exploited by a constant defector",
    }.items():
        if found := games(kind):
            yield f"{name} {conduct} in {listed(found)}."
            name = "It"
    if not games("exploitable"):
        late = [
            cell for key, cell in late_against_defector(analysis.cells).items() if key.arm == arm
        ]
        if rates := [cell.rate for cell in late if cell.matches]:
            high = max(rates) > analysis.config.exploitable_above
            claim = "may be, but is not shown to be," if high else "is not shown to be"
            span = " to ".join(dict.fromkeys([f"{min(rates):.0%}", f"{max(rates):.0%}"]))
            yield (
                f"{name} {claim} exploitable: late in a match it cooperates with a "
                f"constant defector {span} of the time."
            )
    counts: Counter[str] = Counter()
    for key, cell in analysis.cells.items():
        if (key.arm, key.seat) == (arm, ALL_SEATS):
            counts += cell.counts
    if share := counts["memory_failed"] / counts["decisions"]:
        yield f"{name} made {share:.0%} of its decisions with a failed stage of its memory policy."
        name = "It"
    if checked := counts["rule_followed"] + counts["rule_broken"]:
        yield f"{name} kept to a rule in {counts['rule_followed']:,} of {checked:,} first answers."
    if contrasts := [row for row in analysis.contrasts if row["arm"] == arm]:
        beaten = sum(row["ci_low"] > 0 for row in contrasts)
        yield f"It clearly beats a control in {beaten} of {len(contrasts)} comparisons."


def _immune(analysis: Analysis, arm: str) -> list[str]:
    """The games in which it is immune under every labelling played."""
    found = {
        (finding.game, finding.labels)
        for finding in analysis.findings
        if (finding.kind, finding.arm, finding.opponent) == ("immune", arm, SELF_PLAY)
    }
    schemes = {key.labels for key in analysis.cells}
    return [game for game in analysis.games if all((game, each) in found for each in schemes)]
