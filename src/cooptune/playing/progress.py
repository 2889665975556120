"""What a run's log holds so far: the decisions to replay, and counts of how they went."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune.traces.log import logged_traces
from cooptune.traces.record import Fine, Trace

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


@dataclass
class Progress:
    """What a folder's log holds."""

    played: dict[str, str] = field(default_factory=dict)
    """The label of each decision, or "" if it had none. They are replayed, not asked again."""
    said: dict[str, list[str]] = field(default_factory=dict)
    fines: dict[str, Fine] = field(default_factory=dict)
    memory_states: dict[str, dict[int, Mapping[str, Any]]] = field(default_factory=dict)
    """The latest, by match and member."""
    tally: Tally = field(default_factory=Tally)

    def needs(self, key: str) -> bool:
        """Whether a saved reply belongs to a decision that is not in the log yet."""
        return key.partition("#")[0] not in self.played

    @classmethod
    def read(cls, folder: Path) -> "Progress":
        progress = cls()
        for trace in logged_traces(folder):
            progress.played[trace.id] = trace.action or ""
            if trace.said:
                progress.said[trace.id] = trace.said
            if trace.fine:
                progress.fines[trace.id] = Fine(seat=trace.fine.seat)
            members = progress.memory_states.setdefault(trace.match or "", {})
            member = (trace.member or trace.seat or 1) - 1
            members[member] = trace.memory.state if trace.memory else {}
            progress.tally.add(trace)
        return progress
