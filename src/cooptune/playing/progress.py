"""What a run's log holds so far: the decisions to replay, and counts of how they went."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune.playing.match import Match
from cooptune.traces.log import logged_traces
from cooptune.traces.record import Trace

BROKEN_SHARE = 0.9
"""An arm with no move in more of its decisions is broken. With fewer, they count against it."""


@dataclass
class Tally:
    """Counts of answers and finish reasons, by arm."""

    arms: defaultdict[str, Counter[str]] = field(default_factory=partial(defaultdict, Counter))
    notes: set[str] = field(default_factory=set)
    """The ids of those that some seat could read."""
    attempts: defaultdict[str, Counter[str]] = field(default_factory=partial(defaultdict, Counter))
    """By arm: the calls of each stage of its memory policy."""
    refused_attempts: defaultdict[str, Counter[tuple[str, str]]] = field(
        default_factory=partial(defaultdict, Counter)
    )
    """Those that were refused, by their stage and the reason."""
    logs_refusals: bool = True
    """False if some trace gives its attempts, but not which of them were refused."""
    refusal: str = ""
    """What the server said when it last refused a prompt."""

    def add(self, trace: Trace) -> None:
        self.refusal = trace.refusal or self.refusal
        if trace.memory:
            self.logs_refusals &= "refused" in trace.memory.model_fields_set
            self.attempts[trace.arm].update(trace.memory.attempts)
            self.refused_attempts[trace.arm].update(trace.memory.refused)
            self.notes.update(use.id for use in trace.memory.notes)
        if trace.answer != "scripted":
            self.arms[trace.arm].update(
                decisions=int(trace.answer != "unasked"),
                invalid=int(trace.answer == "invalid"),
                refused=int(trace.answer == "refused"),
                cut_off=int(trace.answer == "invalid" and trace.cut_off),
                memory_failed=int(bool(trace.memory and trace.memory.failed)),
                unheard=(trace.said or []).count(""),
            )

    def total(self, name: str) -> int:
        return sum(counts[name] for counts in self.arms.values())

    def memory_stages(self) -> list[dict[str, Any]]:
        """For each arm and stage of a memory policy: its attempts, and how many were valid."""
        rows = []
        for arm, stages in sorted(self.attempts.items()):
            refused = Counter(stage for stage, _ in self.refused_attempts[arm].elements())
            rows += [
                {"arm": arm, "stage": stage, "attempts": made, "valid": made - refused[stage]}
                for stage, made in stages.items()
            ]
        return rows

    def memory_warnings(self) -> list[str]:
        return [
            f"A stage of the {arm} arm's memory policy failed in {counts['memory_failed']:,} of "
            f"{counts['decisions']:,} decisions, which were made without it."
            + "".join(
                f" Most often, {stage} was refused ({why})."
                for (stage, why), _ in self.refused_attempts[arm].most_common(1)
            )
            for arm, counts in sorted(self.arms.items())
            if counts["memory_failed"]
        ]

    def require_mostly_answered(self) -> None:
        """Only for a finished run. Refusals come back first, so early on they seem to be most."""
        for arm, counts in self.arms.items():
            if counts["refused"] > BROKEN_SHARE * counts["decisions"]:
                raise CooptuneError(
                    f"The server refused {counts['refused']} of {counts['decisions']} "
                    f"prompts of the {arm} arm, saying: {self.refusal.rstrip('.')}. Use another "
                    "server or prompt, in a new folder."
                )

    def require_mostly_valid(self, at_least: int = 1) -> None:
        for arm, counts in self.arms.items():
            if at_least <= counts["decisions"] < counts["invalid"] / BROKEN_SHARE:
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


@dataclass(frozen=True, slots=True)
class Logged:
    """As much of a decision as is needed to replay it."""

    action: str | None
    said: Sequence[str]
    fined: int | None
    asides: Sequence[str | None]


@dataclass
class Progress:
    """What a folder's log holds."""

    played: dict[str, Logged] = field(default_factory=dict)
    """By the id of each decision."""
    memory_states: dict[tuple[str, int], Mapping[str, Any]] = field(default_factory=dict)
    """The latest, by match and member."""
    last_rounds: dict[str, int] = field(default_factory=dict)
    """The number of the round that ended each finished match."""
    tally: Tally = field(default_factory=Tally)

    def holds(self, match: Match) -> bool:
        """Whether all of a match is in the log."""
        rounds = match.scored_rounds or [self.last_rounds.get(match.id, 0)]
        return all(match.decision_id(m, n) in self.played for n in rounds for m in match.members)

    def needs(self, key: str) -> bool:
        """Whether a saved reply belongs to a decision that is not in the log yet."""
        return key.partition("#")[0] not in self.played

    @classmethod
    def read(cls, folder: Path) -> "Progress":
        progress = cls()
        for trace in logged_traces(folder):
            fined = trace.fine.seat if trace.fine else None
            asides = [each.action for each in trace.asides or ()]
            progress.played[trace.id] = Logged(trace.action, trace.said or (), fined, asides)
            match, member = trace.match or "", (trace.member or trace.seat or 1) - 1
            progress.memory_states[match, member] = trace.memory.state if trace.memory else {}
            if trace.measures is not None:
                progress.last_rounds[match] = trace.round or 0
            progress.tally.add(trace)
        return progress
