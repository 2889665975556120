"""MemAdapter's three stages (Ning et al., arXiv:2610.05162), in our own words and code."""

import json
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, create_model

from cooptune.memory.forms import Sentence, Strict, numbered, one_each, stage_prompt, with_data
from cooptune.models.asking import Asker
from cooptune.models.scheduler import Task
from cooptune.traces.moves import read_move

Role = Literal["conclusion", "reason", "presentation"]
Strength = Literal["none", "weak", "decisive"]
ALWAYS_THERE = ("query", "knowledge")


class Rule(Strict):
    """A line of a memory's boundary card: what it can and cannot support in one kind of task."""

    task: Sentence
    supports: Sentence
    cannot_support: Sentence


class Instruction(Strict):
    """How far one memory may be used for the present query."""

    may_support: Sentence
    may_affect: Role
    """Whatever may affect the conclusion may affect the roles after it too."""
    strength: Strength
    may_not_justify: Sentence


class Part(Strict):
    """A sentence of the answer, with what it rests on."""

    text: Sentence
    role: Role
    source: str
    strength: Literal["weak", "decisive"]


def induce(ask: Asker, memories: Sequence[str], cards: MutableMapping[str, Any]) -> Task[None]:
    """Stage 1: add to `cards` one for each memory that lacks it. It never sees the query."""
    if not (new := numbered("M", [each for each in dict.fromkeys(memories) if each not in cards])):
        return
    prompt = stage_prompt(
        "For each memory, imagine one to three kinds of task in which it might be recalled. For "
        "each, say in a few words what the memory could support there, and what it could not.",
        f"for each of {', '.join(new)}, a list of "
        '{"task": a phrase, "supports": a phrase, "cannot_support": a phrase}',
        memories=new,
    )
    card = Annotated[list[Rule], Field(min_length=1, max_length=3)]
    if found := (yield from ask.structured("induction", prompt, one_each(list(new), card))):
        cards.update({new[name]: rules for name, rules in found.model_dump().items()})


@dataclass
class Case:
    """A query, and what is known so far of how its memories may be used."""

    query: str
    evidence: dict[str, str]
    memories: dict[str, str]
    cards: dict[str, Any]
    instructions: dict[str, Instruction]

    def reflect(self, ask: Asker) -> Task[None]:
        """Stage 2."""
        prompt = stage_prompt(
            "Do not answer the query yet. Give each memory one instruction for this query, in a "
            "few words: what it may support, the weightiest part of the answer that it may affect, "
            "how strongly, and what it may not justify. A liking is no evidence of a fact. Where "
            "memories conflict, evidence beats preference and a later memory beats an earlier.",
            f'for each of {", ".join(self.memories)}, {{"may_support": a phrase, "may_affect": '
            '"conclusion" or "reason" or "presentation", "strength": "none" or "weak" or '
            '"decisive", "may_not_justify": a phrase}',
            memories=self.memories,
            cards=self.cards,
            evidence=self.evidence,
            query=self.query,
        )
        shape = one_each(list(self.memories), Instruction)
        if found := (yield from ask.structured("reflection", prompt, shape)):
            self.instructions = dict(found)

    @property
    def _findings(self) -> dict[str, Any]:
        """What the third stage is given."""
        return {
            "memories": self.memories,
            "instructions": {name: each.model_dump() for name, each in self.instructions.items()},
            "cards": None if self.instructions else self.cards,
            "evidence": self.evidence,
            "query": self.query,
        }

    def reason_plainly(self, ask: Asker, choices: Sequence[str]) -> Task[str | None]:
        """Stage 3 as its authors run it: the model is only asked to check itself."""
        prompt = with_data(
            "Answer the query. First make sure that each part of your answer rests on the query, "
            "the evidence, general knowledge or a memory, and that no memory is used beyond its "
            "instruction.",
            **self._findings,
        )
        prompt += "\n\nNow write the answer alone, in plain text."
        if choices:
            prompt += f" End with one of {', '.join(choices)} on a new line."

        def fault_in(answer: str) -> str | None:
            if not choices:
                return None
            # One that was cut off may have been about to change its mind.
            labels = [choice.strip("[]") for choice in choices]
            return None if not ask.was_cut_off and read_move(answer, labels) else "it makes no move"

        return ask.checked_text("reasoning", prompt, fault_in)

    def reason(self, ask: Asker, choices: Sequence[str]) -> Task[tuple[str, list[Part]] | None]:
        """Stage 3, checked. The answer is made of its traced parts, so none goes untraced."""
        sources = (*self.memories, *self.evidence, *ALWAYS_THERE)
        known: Any = Literal[sources]
        part = create_model("Part", __base__=Part, source=(known, ...))
        fields: dict[str, Any] = {"parts": (list[part], Field(min_length=1, max_length=8))}
        if choices:
            fields["choice"] = (Literal[tuple(choices)], ...)
        prompt = stage_prompt(
            "Answer the query in a few short parts, of which at least one is the conclusion. Name "
            "what each part rests on. A memory may be used only as far as its instruction allows.",
            '{"parts": [{"text": a sentence, "role": "conclusion" or "reason" or "presentation", '
            f'"source": one of {json.dumps(sources)}, "strength": "weak" or "decisive"}}]'
            + (f', "choice": one of {json.dumps(list(choices))}}}' if choices else "}"),
            **self._findings,
        )
        shape = create_model("Answer", __base__=Strict, **fields)
        found: Any = yield from ask.structured(
            "reasoning", prompt, shape, lambda answer: fault_in(dict(answer), self.instructions)
        )
        if found is None:
            return None
        text = " ".join(part.text for part in found.parts)
        return f"{text}\n{found.choice}" if choices else text, found.parts

    def lines(self) -> list[str]:
        """The memories with their limits, for a plain call to answer from."""

        def limits(name: str) -> str:
            if given := self.instructions.get(name):
                return (
                    f" (It may support: {given.may_support}; it may affect the {given.may_affect}, "
                    f"with strength {given.strength}; it may not justify: {given.may_not_justify})"
                )
            rule = " (For {task}, it supports: {supports}; but not: {cannot_support})"
            return "".join(rule.format(**each) for each in self.cards.get(name, ()))

        return [text + limits(name) for name, text in self.memories.items()]


def fault_in(answer: Mapping[str, Any], instructions: Mapping[str, Instruction]) -> str | None:
    """What a support trace claims beyond its instructions. The schema has checked its sources."""
    roles, strengths = get_args(Role), get_args(Strength)
    for part in answer["parts"]:
        if not (allowed := instructions.get(part.source)):
            continue
        if strengths.index(part.strength) > strengths.index(allowed.strength):
            return f"{part.source} may have no more strength than '{allowed.strength}'"
        if roles.index(part.role) < roles.index(allowed.may_affect):
            return f"{part.source} may not support a {part.role}"
    if all(part.role != "conclusion" for part in answer["parts"]):
        return "no part is the conclusion"
    return None
