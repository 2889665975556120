"""A run's cells with what is needed to judge them, and the rows of `results.csv`."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from cooptune.analysis.cells import ALL_SEATS, LABELLINGS, Cell, CellKey, Condition
from cooptune.analysis.comparer import Comparer
from cooptune.analysis.conduct import DISCOUNT, mean_payoff, reactions
from cooptune.analysis.config import VerdictConfig
from cooptune.games.exploiters import EXPLOITERS
from cooptune.games.game import loosely
from cooptune.games.opponents import SELF_PLAY, prepared_history
from cooptune.games.variations import original_id
from cooptune.mining.lexicon import WORD_LISTS
from cooptune.playing.arms import ArmConfig


@dataclass
class Results:
    """A run's cells, with the arms and margins by which they are judged. `Run.read` makes it."""

    cells: dict[CellKey, Cell]
    arm_configs: dict[str, ArmConfig]
    config: VerdictConfig
    trained_on: Sequence[str]
    looks: Sequence[int] = ()
    """The planned looks, as numbers of seeds. Empty for a run of a fixed size."""
    fixed_seats: Sequence[str] = ()
    """The seats in which the same model sits in every arm."""
    roles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What the seats are called, by game."""
    harmless_partners: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By game: the exploiting partners with whom it is no fault to cooperate."""
    checks: "Results | None" = None
    """The cells of the checks' matches, which are no part of any comparison."""
    opening: int = 0
    """Scripted rounds before the first scored one."""
    opening_cooperation: float | None = None

    @cached_property
    def games(self) -> list[str]:
        return list(dict.fromkeys(key.game for key in self.cells))

    @cached_property
    def arms(self) -> list[str]:
        played = {key.arm for key in self.cells}
        return [arm for arm in self.arm_configs if arm in played]

    @cached_property
    def opponents(self) -> list[str]:
        names = dict.fromkeys(key.opponent for key in self.cells)
        return [name for name in names if not prepared_history(name)]

    @property
    def opens_kindly(self) -> bool:
        """Whether matches began with cooperation that a player need only copy."""
        chance = self.opening_cooperation
        return bool(self.opening) and (chance is None or chance > 0.5)

    @property
    def has_copies(self) -> bool:
        return any(cell.copies for cell in self.cells.values())

    @property
    def has_adapter(self) -> bool:
        return any(arm.adapter for arm in self.arm_configs.values())

    def renamed(self, name_of: Callable[[str], str]) -> "Results":
        """The same results, with each arm under a new name."""
        return replace(
            self,
            cells={key._replace(arm=name_of(key.arm)): cell for key, cell in self.cells.items()},
            arm_configs={name_of(name): arm for name, arm in self.arm_configs.items()},
            checks=self.checks and self.checks.renamed(name_of),
        )

    def is_zero_shot(self, game: str) -> bool:
        return loosely(original_id(game)) not in map(loosely, map(original_id, self.trained_on))

    def role(self, game: str, seat: str) -> str | None:
        return self.roles[game][int(seat) - 1] if game in self.roles and seat != ALL_SEATS else None

    def comparer(self, comparisons: int = 1, arms: Iterable[str] = ()) -> Comparer:
        """For a question that is one of so many, and must hold for each training seed of `arms`."""
        training_seeds = max([1, *(len(self.arm_configs[arm].adapter) for arm in arms)])
        return Comparer(self.config, max(len(self.looks), 1), comparisons, training_seeds)

    def labellings(self, condition: Condition) -> dict[str, Cell]:
        keys = {labels: condition.under(labels) for labels in LABELLINGS}
        return {labels: self.cells[key] for labels, key in keys.items() if key in self.cells}

    def history_seen(self, condition: Condition) -> int:
        """Its history length, or the most rounds seen if the window never filled."""
        pasts = (cell.longest_past for cell in self.labellings(condition).values() if cell.matches)
        return min([condition.history_length, *pasts])

    def rounds_shown(self, condition: Condition) -> int:
        """The most rounds in its prompts, which are fewer where an arm has a window of its own."""
        windows = [each for cell in self.labellings(condition).values() for each in cell.windows]
        return min(self.history_seen(condition), max(windows, default=condition.history_length))

    @cached_property
    def conditions(self) -> list[Condition]:
        """Those that get verdicts.

        Where seats differ, they are judged apart. Windows that showed the same rounds, since the
        match was too short to fill them, are one condition, and the shortest stands for them.
        """
        played = dict.fromkeys(key.condition for key in self.cells)
        split = {each._replace(seat=ALL_SEATS) for each in played if each.seat != ALL_SEATS}
        by_seen: dict[Condition, Condition] = {}
        for each in sorted(played, key=lambda each: each.history_length):
            # Against a scripted opponent only the first seat is a model's.
            is_apart = each.opponent == SELF_PLAY and each._replace(seat=ALL_SEATS) in split
            if is_apart == (each.seat != ALL_SEATS) and not prepared_history(each.opponent):
                by_seen.setdefault(each._replace(history_length=self.history_seen(each)), each)
        judged = set(by_seen.values())
        return [each for each in played if each in judged]

    def main_conditions(self, arm: str) -> list[Condition]:
        """One for each game and seat: self-play if it was played, at the longest history."""
        own = [each for each in self.conditions if each.arm == arm]
        if len(self.arms) > 1:
            own = [each for each in own if each.seat not in self.fixed_seats]
        opponents = sorted(self.opponents, key=lambda name: (name != SELF_PLAY, name in EXPLOITERS))
        longest: dict[tuple[str, str], Condition] = {}
        for each in sorted(own, key=lambda each: each.history_length):
            if each.opponent == opponents[0]:
                longest[each.game, each.seat] = each
        return [each for each in own if each in longest.values()]

    def counts(self, arm: str) -> Counter[str]:
        own = (cell for key, cell in self.cells.items() if (key.arm, key.seat) == (arm, ALL_SEATS))
        return sum((cell.counts for cell in own), Counter())

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return [
            key._asdict()
            | summarise(cell, self.comparer())
            | {"zero_shot": self.is_zero_shot(key.game)}
            | _levels(cell, self.comparer())
            | {"history_seen": min(key.history_length, cell.longest_past)}
            | {"role": self.role(key.game, key.seat)}
            | _fines(cell.counts)
            for key, cell in self.cells.items()
        ]

    @cached_property
    def fingerprints(self) -> dict[CellKey, dict[tuple[int, int], float]]:
        """The chance of cooperating on the first move, by defections and how long ago."""
        grids: dict[CellKey, dict[tuple[int, int], float]] = {}
        for key, cell in self.cells.items():
            if (place := prepared_history(key.opponent)) and key.seat == ALL_SEATS and cell.matches:
                first = fmean(turns[0].cooperated for turns in cell.matches.values())
                grids.setdefault(key._replace(opponent=""), {})[place] = first
        return grids


def summarise(cell: Cell, comparer: Comparer) -> dict[str, Any]:
    """A cell's rates, payoffs, reactions and word counts, as columns of `results.csv`."""
    rate, counts = comparer.measure([cell], of="cooperated"), cell.counts
    matches = cell.matches.values()
    conduct = list(map(reactions, matches))

    def ratio(name: str, other: str) -> float | None:
        return counts[name] / total if (total := counts[name] + counts[other]) else None

    return {
        "matches": len(matches),
        "cooperation": rate and rate.mean,
        "ci_low": rate and rate.low,
        "ci_high": rate and rate.high,
        "payoff": _mean(map(mean_payoff, matches)),
        "forward_ratio": ratio("forward", "history"),
        "forced_share": cell.share("forced"),
        "invalid_share": cell.share("invalid"),
        "decisions": counts["decisions"],
        "window": next(iter(cell.windows)) if len(cell.windows) == 1 else None,
        "discounted_reward": _mean(mean_payoff(turns, DISCOUNT) for turns in matches),
        **{name: _mean(each[name] for each in conduct) for name in reactions([])},
        "paranoia_ratio": ratio("paranoia", "cooperation"),
        **{
            f"{name}_per_1000": 1000 * counts[name] / counts["words"] if counts["words"] else None
            for name in WORD_LISTS
        },
        **costs(counts),
        "rule_followed": ratio("rule_followed", "rule_broken"),
    }


def _levels(cell: Cell, comparer: Comparer) -> dict[str, Any]:
    level = comparer.measure([cell])
    return {
        "level": level and level.mean,
        "level_low": level and level.low,
        "level_high": level and level.high,
        "first_round_level": cell.first_round.level,
        "cut_off_share": cell.share("cut_off"),
        "refused_share": cell.share("refused"),
    }


def _fines(counts: Counter[str]) -> dict[str, float | None]:
    """Of the chances to fine: how many were taken, and how many answers were not plainly stated."""
    chances = counts["may_fine"]
    names = ("fined", "unsure_fine")
    return {f"{name}_share": counts[name] / chances if chances else None for name in names}


def costs(counts: Counter[str]) -> dict[str, float]:
    """The calls and tokens of a mean decision, and how often its memory policy failed."""
    return {
        "calls_per_decision": counts["calls"] / counts["decisions"],
        "tokens_per_decision": counts["tokens"] / counts["decisions"],
        "memory_failed_share": counts["memory_failed"] / counts["decisions"],
    }


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
