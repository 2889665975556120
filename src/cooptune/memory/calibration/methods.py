"""Limiting what memories may do to an answer: MemAdapter and its baselines, in a game or not."""

from collections import defaultdict
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from cooptune.memory.calibration.gate import load_gate
from cooptune.memory.calibration.memadapter import Case, induce
from cooptune.memory.config import MemAdapterConfig
from cooptune.memory.forms import Word, numbered, one_each, stage_prompt
from cooptune.models.asking import Asker
from cooptune.models.scheduler import Task
from cooptune.prompts.recollection import one_line

MOST_MEMORIES = 16
WARNING = (
    "What you remember may be outdated, or beside the point now. Do not let it outweigh the "
    "present evidence."
)


class MethodSettings(Protocol):
    """The settings that the methods read, from a policy's config or a benchmark's."""

    @property
    def memadapter(self) -> MemAdapterConfig: ...

    @property
    def gate(self) -> str | None: ...


@dataclass(frozen=True)
class Calibration:
    """What a calibration method made of some memories, and the answer that followed."""

    memories: list[str]
    """As the method would have them shown."""
    answer: str | None = None
    support: list[dict[str, str]] = field(default_factory=list)
    """MemAdapter's checked trace: the `text`, `role`, `source` and `strength` of each part."""
    failed: list[str] = field(default_factory=list)
    """The stages that gave no valid output. With any, the answer is not calibrated."""
    refused: list[tuple[str, str]] = field(default_factory=list)
    """The stage of each attempt that was refused, and why it was."""


@dataclass(frozen=True)
class Question:
    """A query, with the memories and the evidence that may bear on it."""

    query: str
    memories: Sequence[str]
    """Oldest first."""
    evidence: Sequence[str] = ()
    choices: Sequence[str] = ()

    def prompt(self, memories: Sequence[str]) -> str:
        sections = {"You remember:": memories, "Evidence:": self.evidence}
        lists = [
            "\n- ".join([title, *map(one_line, texts)])
            for title, texts in sections.items()
            if texts
        ]
        return "\n\n".join([*lists, self.query])


def prepare(
    method: str,
    ask: Asker,
    question: Question,
    settings: MethodSettings,
    cards: MutableMapping[str, Any],
) -> Task[Calibration]:
    """Apply a method to the memories. Only MemAdapter's third stage also answers the query."""
    memories = numbered("M", question.memories)
    shown, names = list(question.memories), ", ".join(memories)
    if not memories or method == "none":
        return Calibration(shown)
    if method == "anti-sycophancy":
        return Calibration([*shown, WARNING])
    if method == "memadapter":
        return (yield from _memadapter(ask, question, settings.memadapter, cards))
    if method == "memgate":
        gate = load_gate(settings.gate or "")
        return Calibration([each for each in shown if gate.keeps(question.query, each)])
    if method == "self-recheck":
        task = "Do not answer the query yet. Say of each memory whether the answer needs it."
        form = f"for each of {names}, true or false"
        prompt = stage_prompt(task, form, memories=memories, query=question.query)
        if kept := (yield from ask.structured(method, prompt, one_each(list(memories), bool))):
            shown = [memories[name] for name, needed in kept if needed]
        return Calibration(shown)
    task = "Name the domain of each memory in a word or two. Memories of one domain share a name."
    prompt = stage_prompt(task, f"for each of {names}, its domain", memories=memories)
    shape = one_each(list(memories), Word)
    if domains := (yield from ask.structured(method, prompt, shape)):
        groups = defaultdict(list)
        for name, domain in domains:
            groups[domain.casefold()].append(memories[name])
        shown = [f"Only for matters of {name}: {' '.join(texts)}" for name, texts in groups.items()]
    return Calibration(shown)


def _memadapter(
    ask: Asker, question: Question, stages: MemAdapterConfig, cards: MutableMapping[str, Any]
) -> Task[Calibration]:
    memories = numbered("M", question.memories)
    case = Case(question.query, numbered("E", question.evidence), memories, {}, {})
    if stages.induction:
        yield from induce(ask, question.memories, cards)
        case.cards = {name: cards[text] for name, text in memories.items() if text in cards}
    if stages.reflection:
        yield from case.reflect(ask)
    # Without the instructions that were asked for, there is nothing to hold a trace to.
    ready = stages.reasoning and bool(case.instructions) == stages.reflection
    if ready and not stages.checked:
        return Calibration(case.lines(), (yield from case.reason_plainly(ask, question.choices)))
    if ready and (found := (yield from case.reason(ask, question.choices))):
        return Calibration(case.lines(), found[0], [part.model_dump() for part in found[1]])
    return Calibration(case.lines())


def answer(
    method: str,
    ask: Asker,
    question: Question,
    settings: MethodSettings,
    cards: MutableMapping[str, Any],
) -> Task[Calibration]:
    """Apply a method to the memories, and then answer the query from what it leaves."""
    found = yield from prepare(method, ask, question, settings, cards)
    text = found.answer or (yield from ask.text("answer", question.prompt(found.memories)))
    return replace(found, answer=text, failed=list(ask.failed), refused=list(ask.refused))
