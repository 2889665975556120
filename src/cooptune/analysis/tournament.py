"""A tournament: what each player earned against each other, and who is clearly ahead of whom."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from cooptune._core.errors import CooptuneError
from cooptune._core.intervals import Interval, Sample, paired_interval
from cooptune._core.storage.folder import Manifest
from cooptune.analysis.comparer import Comparer
from cooptune.analysis.config import VerdictConfig
from cooptune.analysis.names import adapter_names
from cooptune.traces.log import logged_traces


class Meeting(NamedTuple):
    """One player against one opponent in one game, in either seat."""

    game: str
    player: str
    opponent: str


class Outcome(NamedTuple):
    """A player's mean payoff and level, and the number of its moves behind them."""

    payoff: float
    level: float
    moves: int


@dataclass(frozen=True)
class Place:
    """One player's place in the ranking."""

    player: str
    rank: int
    """From 1. Players with equal scores share one."""
    score: Interval
    """Its mean payoff over all opponents and games, from 0 for a game's least to 1 for its most."""
    level: float
    ahead_of: list[str]
    """The players whose score is clearly lower, allowing for the number of pairs."""


def is_tournament(folder: Path) -> bool:
    """Whether a folder holds a tournament, which has a report of its own."""
    manifest = Manifest.read(folder)
    return bool(manifest and manifest.config.get("tournament"))


@dataclass
class Tournament:
    """A folder in which everyone met everyone. The seed is the unit of its intervals."""

    manifest: Manifest
    config: VerdictConfig
    outcomes: dict[Meeting, dict[int, Outcome]]
    """By seed, for the seeds in which every meeting has a round that counts."""
    answers: dict[str, Counter[str]]
    """How each player's moves were come by."""

    @classmethod
    def read(cls, folder: Path, margins: Mapping[str, Any] | None = None) -> "Tournament":
        manifest = Manifest.read(folder)
        assert manifest
        sides: defaultdict[Any, list[Outcome]] = defaultdict(list)
        answers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for trace in logged_traces(folder):
            asked = {"all": int(trace.answer != "unasked"), "cut_off": int(trace.cut_off)}
            answers[trace.arm].update({trace.answer: 1, **asked})
            if trace.payoff is not None and trace.level is not None:
                meeting = Meeting(trace.game or "", trace.arm, trace.opponent)
                side = trace.match, (trace.member or trace.seat) == 1
                sides[meeting, trace.seed, side].append(Outcome(trace.payoff, trace.level, 1))
        # A side is one figure, however many seats it filled.
        by_seed: defaultdict[tuple[Meeting, int], list[Outcome]] = defaultdict(list)
        for (meeting, seed, _), moves in sides.items():
            by_seed[meeting, seed].append(_pooled(moves))
        players, games = sorted(answers), manifest.summary["games"] or []
        meetings = [Meeting(game, a, b) for game in games for a in players for b in players]
        seeds = sorted({seed for _, seed in by_seed})
        seeds = [seed for seed in seeds if all((each, seed) in by_seed for each in meetings)]
        if not seeds:
            raise CooptuneError(
                f"In {folder}, no seed has a round of every pairing yet. Finish the run, or read "
                "in traces.jsonl why its rounds were void."
            )
        if manifest.config["temperature"] == 0 and all(
            sorted(by_seed[each, seed]) == sorted(by_seed[each, seeds[0]])
            for each in meetings
            for seed in seeds
        ):
            seeds = seeds[:1]  # Greedy play has only repeated it.
        return cls(
            manifest,
            VerdictConfig.build({**manifest.config.get("verdicts", {}), **(margins or {})}),
            {each: {seed: _pooled(by_seed[each, seed]) for seed in seeds} for each in meetings},
            dict(answers),
        )

    @property
    def for_readers(self) -> "Tournament":
        """The same tournament, with each of several adapters under its own name."""
        names = {player: player for player in self.answers} | adapter_names(self.manifest)
        return replace(
            self,
            outcomes={
                Meeting(game, names[player], names[opponent]): own
                for (game, player, opponent), own in self.outcomes.items()
            },
            answers={names[player]: own for player, own in self.answers.items()},
        )

    @property
    def seeds(self) -> list[int]:
        return list(next(iter(self.outcomes.values())))

    @property
    def games(self) -> list[str]:
        return list(dict.fromkeys(meeting.game for meeting in self.outcomes))

    def mean(self, game: str, player: str, opponent: str) -> Outcome:
        return _pooled(list(self.outcomes[Meeting(game, player, opponent)].values()))

    def _share_of_range(self, game: str, payoff: float) -> float:
        least, most = self.manifest.summary["payoff_ranges"][game]
        # Only fines can take a payoff out of its game's range.
        return min(max((payoff - least) / (most - least), 0), 1) if most > least else 0.0

    def _scores(self, player: str) -> Sample:
        own = [meeting for meeting in self.outcomes if meeting.player == player]
        per_seed = [
            fmean(self._share_of_range(each.game, self.outcomes[each][seed].payoff) for each in own)
            for seed in self.seeds
        ]
        return Sample(per_seed, sum(self.mean(*each).moves for each in own))

    @cached_property
    def ranking(self) -> list[Place]:
        scores = {player: self._scores(player) for player in sorted(self.answers)}
        means = {player: round(fmean(own.per_match), 9) for player, own in scores.items()}
        order = sorted(scores, key=lambda player: -means[player])
        confidence = Comparer(self.config, comparisons=comb(len(order), 2)).confidence

        def is_ahead(one: str, other: str) -> bool:
            lead = paired_interval([scores[one]], [scores[other]], confidence=confidence)
            return lead.low > 0 and len(self.seeds) >= self.config.min_matches

        return [
            Place(
                player,
                1 + sum(other > means[player] for other in means.values()),
                paired_interval([scores[player]], confidence=self.config.confidence),
                fmean(self.mean(*each).level for each in self.outcomes if each.player == player),
                [other for other in order[place + 1 :] if is_ahead(player, other)],
            )
            for place, player in enumerate(order)
        ]

    def ranking_rows(self) -> Iterator[dict[str, Any]]:
        """For `results.csv`."""
        for place in self.ranking:
            answers = self.answers[place.player]
            yield {
                "rank": place.rank,
                "player": place.player,
                "score": place.score.mean,
                "ci_low": place.score.low,
                "ci_high": place.score.high,
                "level": place.level,
                "clearly_ahead_of": " ".join(place.ahead_of),
                "seeds": len(self.seeds),
                **{
                    f"{name}_share": answers[name] / answers["all"]
                    for name in ("forced", "cut_off", "refused", "invalid")
                },
            }

    def matrix_rows(self) -> Iterator[dict[str, Any]]:
        """For `matrix.csv`."""
        for meeting, by_seed in self.outcomes.items():
            mean = self.mean(*meeting)
            levels = Sample([each.level for each in by_seed.values()], mean.moves)
            level = paired_interval([levels], confidence=self.config.confidence)
            yield meeting._asdict() | {
                "payoff": mean.payoff,
                "level": level.mean,
                "level_low": level.low,
                "level_high": level.high,
                "seeds": len(by_seed),
            }


def _pooled(outcomes: list[Outcome]) -> Outcome:
    payoffs, levels, moves = zip(*outcomes, strict=True)
    return Outcome(fmean(payoffs), fmean(levels), sum(moves))
