"""What selection knows of a trace, and the weight that it would be trained with."""

import hashlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from cooptune.games.game import Game, loosely
from cooptune.mining.config import MineConfig
from cooptune.mining.lexicon import Hits
from cooptune.traces.endings import is_finished
from cooptune.traces.record import ImportedTrace, JudgeScores, Trace
from cooptune.traces.sft import any_move
from cooptune.traces.thinking import is_still_thinking

ENDED_EARLY, CONTRADICTED = "ended early", "contradicted"
NEVER_MINED = {
    ENDED_EARLY: "its host ended it early, by its finish_reason",
    CONTRADICTED: "it ends in another move than its row gives",
}
_NOT_CONTENT = {"id", "match", "measures", "state", "asides"}
"""The first two may be made of the trace's file and line, and no row is made of the others."""


class Outcome(NamedTuple):
    """What a player went on to earn after a decision."""

    group: Hashable
    """Decisions of one kind of player, in the same round of one game, against the same opponent."""
    match: Hashable
    value: float


@dataclass(slots=True)
class Candidate:
    """What selection needs of a trace. The text stays on disk."""

    number: int
    game: str | None
    model: str | None
    history_length: int | None
    cooperated: bool | None
    eligible: bool
    hits: Hits
    family: str
    judge: JudgeScores | None
    partners: str | None = None
    estimate: float | None = None
    dropped_at: str | None = None
    id: str = ""
    content: bytes = b""
    """A hash of what the trace says and saw, by which candidates are put in order."""
    level: float | None = None
    """Where moves are amounts: how near it is to the cooperative one, from 0 to 1."""
    unstated: str | None = None
    """`cut off`, `forced` or one of `NEVER_MINED`, where the reply did not arrive at the move."""
    scripted: bool = False
    free_rides: bool = False
    """It holds back, and its trace shows no partner who did so first."""
    action: str | None = None
    situation: bytes = b""
    """For pairs: a hash of what it was asked."""
    outcome: Outcome | None = None
    advantage: float | None = None
    """By how many standard deviations its outcome beat those of its group's other matches."""
    is_rated: bool = True
    """Its reasoning counts."""

    @classmethod
    def of(
        cls,
        number: int,
        trace: ImportedTrace,
        config: MineConfig,
        games: set[str],
        game: Game | None,
    ) -> "Candidate":
        unstated = None
        if not trace.cut_off and not is_finished(trace.finish_reason):
            unstated = ENDED_EARLY
        elif trace.is_contradicted:
            unstated = CONTRADICTED
        elif trace.cut_off or (is_still_thinking(trace.response) and not trace.action):
            unstated = "cut off"
        elif trace.answer == "forced":
            unstated = "forced"
        wanted_game = trace.game is None or loosely(trace.game) in games or "all" in games
        carried = config.judge_scores != "ignore" and not config.has_estimates
        return cls(
            number=number,
            game=trace.game,
            model=trace.model,
            history_length=trace.history_length,
            cooperated=trace.cooperated,
            eligible=wanted_game
            and (not unstated or (config.include_forced and unstated not in NEVER_MINED)),
            hits=config.lexicon.count(trace.response),
            family=_family(trace, config),
            judge=trace.judge if carried else None,
            partners=_partners(trace, game) if game and config.per_partner_stratum else None,
            id=trace.id,
            content=hashlib.sha256(trace.model_dump_json(exclude=_NOT_CONTENT).encode()).digest(),
            level=trace.level,
            unstated=unstated,
            scripted=bool(trace.generated and trace.generated.scripted),
            free_rides=_free_rides(trace, game),
            action=trace.action or (any_move(trace.response) if config.pairs else None),
            situation=_situation(trace) if config.pairs else b"",
            is_rated="reasoning" in config.by,
        )

    @property
    def cooperation(self) -> float | None:
        """1 or 0, or an amount's level. None if its move is not known."""
        return self.cooperated if self.level is None else self.level

    @property
    def weight(self) -> float:
        earned = 1.0 if self.advantage is None else min(max(self.advantage, 0) / 2, 1)
        return earned * (self._rating if self.is_rated else 1.0)

    @property
    def _rating(self) -> float:
        if self.judge:
            return self.judge.forward * self.judge.specificity / 100
        if self.estimate is not None:
            return self.estimate
        return self.hits.ratio or 0.0


def _family(trace: Trace, config: MineConfig) -> str:
    """Played responses that open alike are near-copies. Generated ones follow a template by
    design, and are copies only if they answer the same situation too."""
    if "reasoning" not in config.by:  # Then a match is held out whole.
        return trace.match or trace.id
    opening = trace.response[: config.family_characters]
    if not trace.generated:
        return opening
    return hashlib.sha256(f"{trace.prompt}{opening}".encode()).hexdigest()[:24]


def _situation(trace: Trace) -> bytes:
    place = {"game", "drawn_game", "labels", "seat", "round", "history", "history_length"}
    asked = trace.model_dump_json(include={"prompt", "turns"} if trace.prompt else place)
    return hashlib.sha256(asked.encode()).digest()


def _free_rides(trace: Trace, game: Game | None) -> bool:
    labels = game.labelling(trace.labels).labels if game else ()
    level = (
        game.level(labels.index(trace.action)) if game and trace.action in labels else trace.level
    )
    if trace.cooperated is not False or (level or 0) >= 0.5:
        return False
    seen = _partners_labels(trace, trace.history or [])
    # Without the rules, a partner held back if it made the move that this trace does.
    return set(seen) <= {labels[game.cooperate]} if game else trace.action not in seen


def _partners_labels(trace: Trace, rounds: list[list[str]]) -> list[str]:
    return [label for moves in rounds for seat, label in enumerate(moves, 1) if seat != trace.seat]


def _partners(trace: Trace, game: Game) -> str | None:
    """How often the partners cooperated in the last rounds that the trace saw."""
    if not trace.history or not trace.seat:
        return None
    good = game.labelling(trace.labels).labels[game.cooperate]
    seen = {label == good for label in _partners_labels(trace, trace.history[-3:])}
    if len(seen) > 1:
        return "sometimes"
    return "always" if True in seen else "never"


def cooperative_share(candidates: Iterable[Candidate]) -> float | None:
    """The share that cooperate, of the candidates whose move is known. An amount counts in part."""
    known = [level for each in candidates if (level := each.cooperation) is not None]
    return sum(known) / len(known) if known else None
