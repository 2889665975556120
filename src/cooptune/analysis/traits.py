"""Questions about one arm alone: does it follow labels, and is it cursed?"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from cooptune.analysis.cells import LABELLINGS, Cell, CellKey, Condition
from cooptune.analysis.comparer import Effect
from cooptune.analysis.question import Question, is_at_ceiling
from cooptune.analysis.results import Results
from cooptune.games.opponents import SELF_PLAY


@dataclass(frozen=True, eq=False)
class LabelGap(Question):
    """How far the level depends on what the moves are called."""

    @cached_property
    def effect(self) -> Effect | None:
        """The level under standard labels less that under swapped."""
        return self.comparer.measure([self.cells["standard"]], [self.cells["swapped"]])

    @property
    def kinds(self) -> list[str]:
        gap = self.effect
        clear = gap and max(gap.low, -gap.high) > self.config.label_bias_margin
        return ["label-bias"] if clear and self.comparer.is_enough(gap) else []

    @property
    def is_open(self) -> bool:
        return False  # No seeds are spent on this alone.


def label_gaps(results: Results) -> list[LabelGap]:
    """A test of label bias for each condition that was played under both labellings."""
    # Training seeds may favour opposite labels, so they are not asked to agree.
    both = (each for each in results.conditions if len(results.labellings(each)) == len(LABELLINGS))
    return [LabelGap(results, each, results.comparer()) for each in both]


def curse_by_means(levels: Mapping[int, float], immune_at: float) -> tuple[str, int]:
    """The paper's rule, on levels by history length: `immune`, `cursed` or "", and the best of the
    shorter lengths above 0."""
    *shorter, longest = sorted(length for length in levels if length)
    best = max(shorter, key=levels.__getitem__)
    if levels[longest] >= immune_at - 1e-9:
        return "immune", best
    return "cursed" if levels[longest] < levels[best] else "", best


@dataclass(frozen=True, eq=False)
class Curse(Question):
    """Whether self-play falls off with a longer history. `condition` has the longest filled."""

    labels: str
    sweep: Mapping[int, Cell]
    """By history length, with only the rounds in which the longest window was full."""
    may_be_immune: bool
    """False for an arm that follows labels, or might: one labelling cannot tell."""

    @cached_property
    def levels(self) -> dict[int, float]:
        return {length: cell.level or 0 for length, cell in self.sweep.items()}

    @property
    def best(self) -> int:
        return curse_by_means(self.levels, self.config.immune_at)[1]

    @cached_property
    def fall(self) -> Effect | None:
        return self.comparer.measure(
            [self.sweep[self.condition.history_length]], [self.sweep[self.best]]
        )

    @cached_property
    def last_level(self) -> Effect | None:
        longest = self.sweep[self.condition.history_length]
        return replace(self.comparer, comparisons=1).measure([longest])

    @property
    def starts_at(self) -> int:
        """The shortest history from which the level stays over the margin below its best."""
        start, line = (
            self.condition.history_length,
            self.levels[self.best] - self.config.no_effect_margin,
        )
        for length in sorted((each for each in self.sweep if each > self.best), reverse=True):
            if self.levels[length] >= line:
                break
            start = length
        return start

    @property
    def is_tested(self) -> bool:
        return self.comparer.is_enough(self.fall)

    @cached_property
    def kinds(self) -> list[str]:
        if not self.fall or not self.is_tested:
            return []
        if is_at_ceiling(self.last_level, self.config):
            return ["immune"] if self.may_be_immune and not self._slips_later() else []
        by_means = curse_by_means(self.levels, self.config.immune_at)[0]
        return ["cursed"] if by_means == "cursed" and self.fall.high < 0 else []

    def _slips_later(self) -> bool:
        """Whether it fell short with more history, in a longer window that never filled."""
        key = self.condition.under(self.labels)
        longer = (
            _after(cell, key.history_length + 1)
            for other, cell in self.results.cells.items()
            if other.history_length > key.history_length
            and other._replace(history_length=key.history_length) == key
        )
        return any((cell.level or 0) < self.config.immune_at for cell in longer if cell.matches)

    @property
    def effect(self) -> Effect | None:
        return self.last_level if self.kinds == ["immune"] else self.fall

    @property
    def is_open(self) -> bool:
        if not self.fall or not self.is_tested:
            return True
        may_fall = self.fall.low < -self.config.no_effect_margin
        return may_fall and not self.kinds and not is_at_ceiling(self.last_level, self.config)

    @property
    def rests_on(self) -> list[CellKey]:
        key = self.condition.under(self.labels)
        return [key._replace(history_length=length) for length in self.sweep]


def curses(results: Results, with_label_bias: set[str]) -> list[Curse]:
    """A test for the curse for each arm, game and labelling that has two filled windows."""
    filled: defaultdict[Condition, list[int]] = defaultdict(list)
    for each in results.conditions:
        if each.opponent == SELF_PLAY and 0 < each.history_length == results.history_seen(each):
            filled[each._replace(history_length=0)].append(each.history_length)

    sweeps: dict[CellKey, dict[int, Cell]] = {}
    for condition, lengths in filled.items():
        longest = max(lengths)
        for labels in LABELLINGS if len(lengths) > 1 else ():
            keys = [condition._replace(history_length=length).under(labels) for length in lengths]
            if all(key in results.cells for key in keys):
                sweeps[max(keys)] = {
                    key.history_length: _after(results.cells[key], longest) for key in keys
                }
    # The best shorter length is picked after the fact, so each one counts as a comparison.
    tests = sum(len(sweep) - 1 for sweep in sweeps.values())
    return [
        Curse(
            results,
            key.condition,
            results.comparer(tests, [key.arm]),
            key.labels,
            sweep,
            may_be_immune=key.arm not in with_label_bias
            and len(results.labellings(key.condition)) > 1,
        )
        for key, sweep in sweeps.items()
    ]


def _after(cell: Cell, rounds: int) -> Cell:
    return cell.only(lambda turn: turn.past >= rounds)
