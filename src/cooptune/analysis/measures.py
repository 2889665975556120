"""A run of environments, judged on the measures that they declare.

Each measure is scaled so that its worst value is 0 and its best 1. A match is then like one move
with that level, and the intervals, comparisons and looks of table games apply as they are.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from cooptune._core.storage.folder import Manifest
from cooptune.analysis.cells import Cell, CellKey, cell_key
from cooptune.analysis.comparer import Effect
from cooptune.analysis.comparisons import Comparison, comparisons
from cooptune.analysis.conduct import Turn
from cooptune.analysis.config import VerdictConfig
from cooptune.analysis.results import Results
from cooptune.playing.arms import BASE, ArmConfig
from cooptune.prompts.config import with_recorded_prompt
from cooptune.traces.log import logged_traces

TAKE = "take"
"""An environment with this as its first measure holds an exploiter, and is a check."""
_JOIN = ":"
"""Between a game and its measure, in the name of a cell's game."""


def has_measures(folder: Path) -> bool:
    """Whether a folder holds the matches of environments, and not of table games."""
    return bool((manifest := Manifest.read(folder)) and manifest.summary.get("measures"))


class Take(NamedTuple):
    """What an environment's exploiter got out of one arm."""

    key: CellKey
    line: float
    matches: int
    mean: float
    low: float
    high: float

    @property
    def is_exploitable(self) -> bool:
        return self.low > self.line

    @property
    def is_open(self) -> bool:
        return self.low <= self.line <= self.high


@dataclass
class MeasuredRun:
    """Its `results` have a cell for each arm, opponent, game and measure."""

    folder: Path
    manifest: Manifest
    results: Results
    answers: Mapping[str, Counter[str]]
    """By arm: how many of its decisions were `stated`, `forced`, `invalid` or `refused`."""

    @classmethod
    def read(
        cls, folder: Path, margins: Mapping[str, Any] | None = None, seeds: int | None = None
    ) -> "MeasuredRun":
        """`margins` replace the run's own verdict settings. `seeds` takes its first so many."""
        manifest = Manifest.read(folder)
        assert manifest
        played, declared = manifest.config, manifest.summary["measures"]
        ended: defaultdict[CellKey, dict[int, dict[str, float]]] = defaultdict(dict)
        transcripts: defaultdict[CellKey, Counter[int]] = defaultdict(Counter)
        answers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for trace in logged_traces(folder):
            key, seed = cell_key(trace), trace.seed or 0
            if not seeds or seed - played["first_seed"] < seeds:
                answers[trace.arm][trace.answer] += 1
                transcripts[key][seed] += hash((trace.prompt, trace.response, trace.payoff))
                if trace.measures is not None:
                    ended[key][seed] = trace.measures
        arms = {
            name: ArmConfig.build(with_recorded_prompt(arm))
            for name, arm in manifest.summary["arms"].items()
        }
        cells = {}
        for key in sorted(
            ended,
            key=lambda key: (
                list(declared).index(key.game),
                key.opponent,
                key.history_length,
                list(arms).index(key.arm),
            ),
        ):
            are_copies = played["temperature"] == 0 and len(set(transcripts[key].values())) == 1
            for name, ends in declared[key.game].items():
                values = {seed: own.get(name) for seed, own in sorted(ended[key].items())}
                cells[key._replace(game=f"{key.game}{_JOIN}{name}")] = _cell(
                    values, ends, are_copies
                )
        # There is no coin to beat.
        chosen = {**played.get("verdicts", {}), **(margins or {}), "no_transfer_below": 0}
        summary = manifest.summary
        results = Results(
            cells, arms, VerdictConfig.build(chosen), summary["trained_on"], summary["looks"]
        )
        return cls(folder, manifest, results, answers)

    @staticmethod
    def game_and_measure(cell_game: str) -> tuple[str, str]:
        game, _, measure = cell_game.partition(_JOIN)
        return game, measure

    def ends_of(self, cell_game: str) -> list[float]:
        """A measure's worst and best value."""
        game, measure = self.game_and_measure(cell_game)
        return self.manifest.summary["measures"][game][measure]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return comparisons(self.results)

    @property
    def main_comparisons(self) -> list[Comparison]:
        """Those with the base, on each game's first measure."""
        declared = self.manifest.summary["measures"]
        firsts = [f"{game}{_JOIN}{next(iter(own), '')}" for game, own in declared.items()]
        main = [game for game in firsts if self.game_and_measure(game)[1] != TAKE]
        return [c for c in self.comparisons if c.condition.game in main and c.against == BASE]

    @cached_property
    def takes(self) -> list["Take"]:
        """Those of every arm but the base."""
        found, line = [], self.results.config.take_above
        for key, cell in self.results.cells.items():
            game, measure = self.game_and_measure(key.game)
            if measure == TAKE == next(iter(self.manifest.summary["measures"][game])):
                comparer = self.results.comparer()
                if key.arm != BASE and comparer.is_enough(effect := comparer.measure([cell])):
                    assert effect
                    figures = self.unscaled(key.game, effect, is_difference=False)
                    found.append(Take(key._replace(game=game), line, effect.matches, *figures))
        return found

    @property
    def open_cells(self) -> set[CellKey]:
        """Those that more seeds should go to, under the names of their games."""
        return {each.key for each in self.takes if each.is_open} | {
            key._replace(game=self.game_and_measure(key.game)[0])
            for each in self.main_comparisons
            if each.gains_from_seeds
            for key in each.rests_on
        }

    def unscaled(self, cell_game: str, effect: Effect, is_difference: bool) -> tuple[float, ...]:
        """An effect's mean, low and high, in the measure's own units."""
        worst, best = self.ends_of(cell_game)
        mean, *ends = (
            round(worst * (not is_difference) + (best - worst) * share, 9)
            for share in (effect.mean, effect.low, effect.high)
        )
        return mean, *sorted(ends)

    def rows(self) -> Iterator[dict[str, Any]]:
        """For `measures.csv`."""
        for key, cell in self.results.cells.items():
            game, measure = self.game_and_measure(key.game)
            found = self.results.comparer().measure([cell])
            figures = self.unscaled(key.game, found, is_difference=False) if found else [None] * 3
            yield {
                **{"arm": key.arm, "game": game, "opponent": key.opponent, "measure": measure},
                "history_length": key.history_length,
                **dict(zip(("mean", "low", "high"), figures, strict=True)),
                **{"matches": len(cell.matches), "unfinished": len(cell.missing)},
            }


def _cell(values: Mapping[int, float | None], ends: list[float], are_copies: bool) -> Cell:
    """A match that a missing move ended has no value, and counts against any claim."""
    (worst, best), cell = ends, Cell(copies=(len(values) - 1) * are_copies)
    for seed, value in list(values.items())[: 1 if are_copies else None]:
        level = 0 if value is None else (value - worst) / (best - worst)
        turn = Turn(round=1, seat=1, cooperated=False, payoff=None, wronged=False, level=level)
        (cell.missing if value is None else cell.matches)[seed] = [turn]
        cell.counts.update(decisions=1, invalid=int(value is None))
    return cell
