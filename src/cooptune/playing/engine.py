"""Advancing many matches at once, and logging each round as it ends."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.log import Log
from cooptune.games.game import Round, others
from cooptune.models.budget import Usage
from cooptune.models.interface import Reply
from cooptune.models.scheduler import Scheduler, Task
from cooptune.playing.decision import Decision, Player, decide
from cooptune.playing.match import Match
from cooptune.traces.log import TRACES, logged_traces, own_shard
from cooptune.traces.record import Trace

ENOUGH_TO_STOP = 30
"""A run may be stopped as mostly invalid once an arm has made this many decisions."""


@dataclass
class Tally:
    """Counts of answers, finish reasons and tokens, by arm."""

    arms: defaultdict[str, Counter[str]] = field(default_factory=partial(defaultdict, Counter))
    seats: defaultdict[int, Counter[str]] = field(default_factory=partial(defaultdict, Counter))
    """The tokens alone, by seat, since each seat's model may have its own price."""
    notes: set[str] = field(default_factory=set)
    """The ids of those that some seat could read."""
    refusal: str = ""
    """What the server said when it last refused a prompt."""

    def add(self, trace: Trace) -> None:
        self.refusal = trace.refusal or self.refusal
        if trace.memory:
            self.notes.update(use.id for use in trace.memory.notes)
        if trace.answer != "scripted":
            self.arms[trace.arm].update(
                decisions=1,
                invalid=int(trace.answer == "invalid"),
                refused=int(trace.answer == "refused"),
                cut_off=int(trace.answer == "invalid" and trace.cut_off),
                memory_failed=int(bool(trace.memory and trace.memory.failed)),
                prompt_tokens=trace.prompt_tokens,
                completion_tokens=trace.completion_tokens,
                calls=trace.calls or 1,
            )
            self.seats[trace.seat or 1].update(
                read=trace.prompt_tokens, written=trace.completion_tokens
            )

    @property
    def usage(self) -> Usage:
        tokens = self.total("prompt_tokens") + self.total("completion_tokens")
        return Usage(self.total("calls"), tokens)

    def total(self, name: str) -> int:
        return sum(counts[name] for counts in self.arms.values())

    def memory_warnings(self) -> list[str]:
        return [
            f"A stage of the {arm} arm's memory policy failed in {counts['memory_failed']:,} of "
            f"{counts['decisions']:,} decisions, which were made without it."
            for arm, counts in sorted(self.arms.items())
            if counts["memory_failed"]
        ]

    def require_mostly_answered(self) -> None:
        """Only for a finished run. Refusals come back first, so early on they seem to be most."""
        for arm, counts in self.arms.items():
            if 2 * counts["refused"] > counts["decisions"]:
                raise CooptuneError(
                    f"The server refused {counts['refused']} of {counts['decisions']} "
                    f"prompts of the {arm} arm, saying: {self.refusal.rstrip('.')}. Use another "
                    "server or prompt, in a new folder."
                )

    def require_mostly_valid(self, at_least: int = 1) -> None:
        for arm, counts in self.arms.items():
            if counts["decisions"] >= at_least and 2 * counts["invalid"] > counts["decisions"]:
                cause = (
                    "Most of those replies were cut off, so raise max_new_tokens"
                    if 2 * counts["cut_off"] > counts["invalid"]
                    else "Read its replies in traces.jsonl; try another model, dtype or template"
                )
                raise CooptuneError(
                    f"Stopped: {counts['invalid']} of {counts['decisions']} decisions of the "
                    f"{arm} arm were invalid, with no move even when one was forced. "
                    f"{cause}, in a new folder."
                )


@dataclass
class Progress:
    """What a folder's log holds."""

    played: dict[str, str] = field(default_factory=dict)
    """The label of each decision, or "" if it had none. They are replayed, not asked again."""
    memory_states: dict[str, dict[int, Mapping[str, Any]]] = field(default_factory=dict)
    """The latest, by match and seat."""
    tally: Tally = field(default_factory=Tally)

    @classmethod
    def read(cls, folder: Path) -> "Progress":
        progress = cls()
        for trace in logged_traces(folder):
            progress.played[trace.id] = trace.action or ""
            seats = progress.memory_states.setdefault(trace.match or "", {})
            seats[(trace.seat or 1) - 1] = trace.memory.state if trace.memory else {}
            progress.tally.add(trace)
        return progress


@dataclass
class Engine:
    """Plays matches round by round. It replays what the log holds, and asks for the rest."""

    scheduler: Scheduler
    player_for: Callable[[Match, int], Player]
    folder: Path
    earlier: Progress
    decided: int = 0
    _tally: Tally = field(default_factory=Tally)
    _following: dict[str, Match] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._log = Log(own_shard(self.folder / TRACES))

    def start(self, series: Sequence[Match]) -> None:
        """Play these matches one after another."""
        for match in series:
            match.memory_states |= self.earlier.memory_states.get(match.id, {})
        self._following |= {match.id: following for match, following in pairwise(series)}
        self._advance(series[0])

    def _advance(self, match: Match) -> None:
        """Go on to the first round in which a model has yet to move, and ask it."""
        while match.round <= match.last_round:
            decisions: dict[int, Decision] = {}
            for seat in match.seats:
                if (label := self.earlier.played.get(match.decision_id(seat))) is not None:
                    replayed = match.labelling.move(label) if label else None
                    decisions[seat] = Decision(replayed, "stated")
                elif match.is_scripted(seat):
                    move = match.scripted_move(seat)
                    decisions[seat] = Decision(move, "scripted", match.opponent)
                else:
                    self.scheduler.start(self._take_turn(match, seat, decisions))
            if len(decisions) < match.game.players:
                return
            self._end_round(match, decisions)
        if following := self._following.get(match.id):
            self._advance(following)

    def _take_turn(self, match: Match, seat: int, decisions: dict[int, Decision]) -> Task[None]:
        decision = yield from decide(self.player_for(match, seat), match, seat, self.folder)
        decisions[seat] = decision
        self.decided += 1
        if len(decisions) == match.game.players:
            self._end_round(match, decisions)
            self._advance(match)

    def _end_round(self, match: Match, decisions: dict[int, Decision]) -> None:
        chosen = tuple(move for seat in match.seats if (move := decisions[seat].move) is not None)
        # A stand-in for a missing move would be answered by the others as if it were real.
        moves = match.carry_out(chosen) if len(chosen) == match.game.players else None
        traces = [
            _trace(match, seat, decisions[seat], moves)
            for seat in match.seats
            if match.decision_id(seat) not in self.earlier.played
        ]
        if moves:
            match.history.append(moves)
        else:
            match.void_rounds.append(match.round)
        if traces:
            self._log.append(trace.model_dump(exclude_none=True) for trace in traces)
            for trace in traces:
                self._tally.add(trace)
            self._tally.require_mostly_valid(ENOUGH_TO_STOP)


def _trace(match: Match, seat: int, decision: Decision, moves: Round | None) -> Trace:
    """`moves` are those carried out, or None in a void round."""
    game, labels, move = match.game, match.labelling.labels, decision.move
    reply = decision.reply or Reply("", finish_reason="")
    window = match.window_length(seat)
    trace = Trace(
        id=match.decision_id(seat),
        match=match.id,
        arm=match.arm,
        game=match.game.id,
        model=decision.player,
        labels=match.labelling.scheme,
        opponent=match.opponent,
        seed=match.seed,
        round=match.round,
        seat=seat + 1,
        history_length=window,
        match_history_length=None if window == match.history_length else match.history_length,
        history=[[labels[move] for move in played] for played in decision.seen],
        prompt=decision.messages[0]["content"] if decision.messages else "",
        turns=list(decision.messages) if len(decision.messages) > 1 else None,
        response=reply.text,
        refusal=reply.refusal,
        answer=decision.answer,
        decision_seed=match.decision_seed(seat),
        label_probabilities=dict(zip(labels, reply.probabilities or (), strict=False)) or None,
        finish_reason=reply.finish_reason or None,
        prompt_tokens=reply.prompt_tokens,
        completion_tokens=reply.completion_tokens,
        calls=decision.calls,
        memory=decision.memory,
    )
    if move is not None:
        trace.action, trace.level = labels[move], game.level(move)
        trace.cooperated = move == game.cooperate
    if moves:
        trace.carried_out = None if moves[seat] == move else labels[moves[seat]]
        trace.partners_cooperated = set(others(moves, seat)) == {game.cooperate}
        trace.payoff = game.payoff(moves, seat)
    return trace
