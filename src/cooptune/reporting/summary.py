"""A run's answer, as the facts that templates/summary.jinja puts into sentences."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from cooptune.analysis.cells import ALL_SEATS
from cooptune.analysis.checks import Check, Exploitability
from cooptune.analysis.comparisons import Comparison
from cooptune.analysis.question import MISSING_MOVES
from cooptune.analysis.run import Run
from cooptune.analysis.traits import Curse
from cooptune.games.variations import original_id
from cooptune.playing.arms import BASE
from cooptune.reporting.scorecard import Scorecard
from cooptune.reporting.words import sentences

_TEMPLATE = "summary.jinja"
# What an arm does instead of transferring. Where two hold equally often, the earlier says more.
_SHORTFALLS = (
    MISSING_MOVES,
    "label-bias",
    "harmful",
    "no-transfer",
    "no-effect",
    "gain",
    "inconclusive",
)
CHECKED = ("exploitable", "self-sacrificing", "brittle")
"""A "Yes" says which of these were not tested."""
DISQUALIFYING = ("exploitable", "self-sacrificing", "copying", MISSING_MOVES)
"""With one of these, a gain in self-play is not the cooperation that was sought."""
YES, PARTLY, NO = "Yes.", "Partly.", "No."


@dataclass(frozen=True)
class Traits:
    """What the verdicts say of one arm, whatever the base does."""

    run: Run
    arm: str

    def games(self, kind: str) -> list[str]:
        """Those in which the arm has this verdict."""
        findings = self.run.verdicts.findings
        own = (each for each in findings if each.kind == kind and each.condition.arm == self.arm)
        return list(dict.fromkeys(each.condition.game for each in own))

    @cached_property
    def counts(self) -> Counter[str]:
        return self.run.results.counts(self.arm)

    @property
    def missing_share(self) -> float:
        return (self.counts["invalid"] + self.counts["refused"]) / self.counts["decisions"]

    def checks(self, fault: str) -> list[Check]:
        """Its checks for this fault that had enough matches, with the worst first."""
        own = (
            c for c in self.run.verdicts.checks if (c.fault, c.condition.arm) == (fault, self.arm)
        )
        return sorted(
            (each for each in own if each.at_worst.is_tested),
            key=lambda each: (each.kinds == [fault], bool(each.kinds), _severity(each)),
            reverse=True,
        )

    @property
    def untested(self) -> list[str]:
        return [fault for fault in CHECKED if not self.checks(fault)]

    @property
    def unsettled(self) -> list[str]:
        """The faults that its figures lean towards, without being clear."""
        doubted = (fault for fault in CHECKED if any(each.is_open for each in self.checks(fault)))
        return [fault for fault in doubted if not self.games(fault)]

    @property
    def check_lines(self) -> list[str]:
        """A sentence or two for each fault that was looked for."""
        found = [*CHECKED, *(["copying"] if self.games("copying") else [])]
        return [
            sentences(_TEMPLATE, "check", checks, self.missing_share >= 0.05)
            for fault in found
            if (checks := self.checks(fault))
        ]

    @cached_property
    def with_controls(self) -> list[Comparison]:
        return [
            each
            for each in self.run.verdicts.comparisons
            if each.condition.arm == self.arm and each.against != BASE and each.is_judged
        ]

    @property
    def controls_beaten(self) -> int:
        return sum(bool({"gain", "transfer"} & set(each.kinds)) for each in self.with_controls)

    @cached_property
    def curse_tests(self) -> list[Curse]:
        return [each for each in self.run.verdicts.curses if each.condition.arm == self.arm]

    @property
    def worst_curse(self) -> Curse | None:
        cursed = (each for each in self.curse_tests if each.kinds == ["cursed"])
        return min(cursed, key=lambda each: each.fall.mean if each.fall else 0, default=None)

    @property
    def doubtful_games(self) -> set[str]:
        """Those in which some test for the curse did not find the arm immune."""
        return {each.condition.game for each in self.curse_tests if each.kinds != ["immune"]}

    @property
    def immune_games(self) -> list[str]:
        tested = dict.fromkeys(each.condition.game for each in self.curse_tests)
        return [game for game in tested if game not in self.doubtful_games]


def _severity(check: Check) -> float:
    is_harmless = isinstance(check, Exploitability) and check.is_harmless
    return check.worst.severity if check.worst and not is_harmless else -math.inf


@dataclass(frozen=True)
class Outcome:
    """How one arm did against the base, over the games that count."""

    run: Run
    card: Scorecard

    def having(self, kind: str) -> int:
        """How many of those games have this verdict."""
        return sum(kind in row.kinds for row in self.card.counted_rows)

    @property
    def is_trained(self) -> bool:
        return bool(self.run.results.arm_configs[self.card.arm].adapter)

    @property
    def originals(self) -> int:
        """How many of those games are left, if a game and its variations count as one."""
        conditions = (row.condition for row in self.card.counted_rows)
        return len({(original_id(each.game), each.seat) for each in conditions})

    @property
    def was_silent(self) -> bool:
        return any(row.comparison and row.comparison.was_silent for row in self.card.rows)

    @property
    def is_by_seat(self) -> bool:
        return any(row.condition.seat != ALL_SEATS for row in self.card.counted_rows)

    @property
    def shortfall(self) -> str:
        """The commonest verdict other than `transfer`."""
        return max(_SHORTFALLS, key=self.having)

    @cached_property
    def answer(self) -> str:
        """To "is it better than the base?", in a word or three."""
        rows = self.card.counted_rows
        is_disqualified = bool(self.catches.keys() & DISQUALIFYING)
        if self.is_success and not is_disqualified:
            return YES if self.having("transfer") == len(rows) and not self.catches else PARTLY
        comparisons = [row.comparison for row in rows if row.comparison]
        if all(each.is_unmeasured for each in comparisons):
            return "Not measured."
        if not any(each.comparer.is_enough(each.effect) for each in comparisons):
            return "Not tested."
        is_alike = self.shortfall in ("no-effect", "inconclusive")
        if is_alike and all(each.nothing_to_cure for each in comparisons):
            return "Nothing to cure."
        undecided = any(each.is_open or each.kinds == ["gain"] for each in comparisons)
        return "Not known yet." if undecided and not is_disqualified else NO

    @property
    def is_success(self) -> bool:
        return bool(self.having("transfer"))

    @cached_property
    def traits(self) -> Traits:
        return Traits(self.run, self.card.arm)

    @cached_property
    def catches(self) -> dict[str, int]:
        """The verdicts that a gain would hide, each with its number of games."""
        found = {kind: len(self.traits.games(kind)) for kind in DISQUALIFYING}
        if self.is_success:
            found |= {kind: len(self.traits.games(kind)) for kind in ("brittle", "harmful")}
            found["label-bias"] = self.having("label-bias")
        else:  # Failing in round 1 is then no news.
            del found["copying"]
        return {kind: games for kind, games in found.items() if games}


def headline(run: Run, cards: Sequence[Scorecard]) -> tuple[str, str]:
    """The answer in a word or three, and then in a few sentences."""
    if not cards:
        return "", sentences(_TEMPLATE, "without_verdict", run)
    if not cards[0].is_compared:
        return "", " ".join(sentences(_TEMPLATE, "alone", Traits(run, c.arm)) for c in cards)
    first, *others = (Outcome(run, card) for card in cards)
    by_answer: dict[str, list[str]] = {}
    for each in others:
        by_answer.setdefault(each.answer, []).append(each.card.arm)
    return first.answer, sentences(_TEMPLATE, "headline", first, by_answer)


def paragraphs(run: Run, cards: Sequence[Scorecard]) -> list[str]:
    """A paragraph for each arm of which something can be said, with the base's last."""
    compared = {card.arm: Outcome(run, card) for card in cards if card.is_compared}
    found = [sentences(_TEMPLATE, "compared_arm", outcome) for outcome in compared.values()]
    others = (arm for arm in run.results.arms if arm not in compared)
    for traits in (Traits(run, arm) for arm in others):
        found.append(sentences(_TEMPLATE, "other_arm_with_checks", traits))
    return list(filter(None, found)) or [headline(run, cards)[1]]
