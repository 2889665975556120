"""The calls that go into one decision or answer, and what they cost."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar
from unicodedata import category

from pydantic import BaseModel, ValidationError

from cooptune._core.seeds import derive_seed
from cooptune.models.interface import Model, Reply, Request, user_message
from cooptune.models.scheduler import Task
from cooptune.traces.thinking import without_thinking

log = logging.getLogger(__name__)

Shape = TypeVar("Shape", bound=BaseModel)
Output = TypeVar("Output")

ATTEMPTS = 3
TEMPERATURE = 0.2
NO_WORDS = "it holds no words"


def with_words(text: str) -> str:
    """The text, if it says anything. Small models answer with "...", which fits any schema."""
    if not any(each.isalnum() or category(each) == "So" for each in text):  # "So" has the emoji.
        raise ValueError(NO_WORDS)
    return text


@dataclass
class Asker:
    """Makes the model calls of one decision, and counts their tokens, attempts and failures."""

    model: Model
    like: Request
    """Every call takes its adapter, group and length from this, and builds on its key, its seed
    and its messages, which hold any system prompt."""
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    attempts: dict[str, int] = field(default_factory=dict)
    """How many each stage took."""
    failed: list[str] = field(default_factory=list)
    """The stages that gave nothing usable."""
    refused: list[tuple[str, str]] = field(default_factory=list)
    """The stage of each attempt that was refused, and why it was."""
    runs: Counter[str] = field(default_factory=Counter)
    """How often each stage was begun."""
    at_once: Counter[str] = field(default_factory=Counter)
    """How often its first attempt would do."""
    was_cut_off: bool = False
    """Whether the latest reply reached the token limit."""
    temperatures: Mapping[str, float] = field(default_factory=dict)
    """Of the stages that are not sampled at the usual one."""
    _branch: str = ""
    """Ends the key of every call after a reply that another run might not have refused. A blank one
    is asked for again, and what was built on its failure must not then come from the cache."""

    def send(self, request: Request) -> Task[Reply]:
        reply = yield self.model, replace(request, key=request.key + self._branch)
        self.calls += 1
        self.prompt_tokens += reply.prompt_tokens
        self.completion_tokens += reply.completion_tokens
        self.was_cut_off = reply.cut_off
        return reply

    def text(self, stage: str, prompt: str) -> Task[str]:
        """Ask once. A reply with no words counts as a failed stage, and gives ""."""
        return (yield from self._until_valid(stage, prompt, with_words, self.like, 1)) or ""

    def checked_text(
        self, stage: str, prompt: str, fault_in: Callable[[str], str | None]
    ) -> Task[str | None]:
        """Words that have no fault, or None. A further attempt is told the fault."""
        return self._until_valid(
            stage, prompt, lambda said: _faultless(with_words(said), fault_in), self.like
        )

    def structured(
        self,
        stage: str,
        prompt: str,
        shape: type[Shape],
        fault_in: Callable[[Shape], str | None] = lambda _: None,
        system: str = "",
    ) -> Task[Shape | None]:
        """JSON that fits `shape` and has no fault, or None. A further attempt is told the fault.

        `system` takes the place of the player's own system prompt.
        """
        like = replace(self.like, schema=shape.model_json_schema())
        if system:
            like = replace(like, messages=[{"role": "system", "content": system}])
        return self._until_valid(
            stage, prompt, lambda said: _faultless(_as_shape(said, shape), fault_in), like
        )

    def _until_valid(
        self,
        stage: str,
        prompt: str,
        read: Callable[[str], Output],
        like: Request,
        most: int = ATTEMPTS,
    ) -> Task[Output | None]:
        """`read` raises `ValueError` with its reason to refuse a reply."""
        self.runs[stage] += 1
        advice = ""
        for _ in range(most):
            self.attempts[stage] = attempt = self.attempts.get(stage, 0) + 1
            request = replace(
                like,
                key=f"{like.key}#{stage}-{attempt}",
                messages=[*like.messages, *user_message(prompt + advice)],
                seed=derive_seed(like.seed, stage, attempt),
                temperature=self.temperatures.get(stage, TEMPERATURE),
            )
            reply = yield from self.send(request)
            try:
                output = read(without_thinking(reply.text).strip())
            except ValueError as fault:
                why = "it was cut off by the token limit" if reply.cut_off else str(fault)
                why = "the server refused the prompt" if reply.refusal else why
                self.refused.append((stage, why))
                if reply.is_blank or NO_WORDS in why:
                    self._branch += f"~{self.calls}"
                log.debug("%s was refused: %s.", request.key, why)
                advice = f"\n\nYour last reply was refused ({why}). Write it again."
            else:
                self.at_once[stage] += not advice
                return output
        self.failed.append(stage)
        return None


def _as_shape(said: str, shape: type[Shape]) -> Shape:
    try:
        return shape.model_validate(json.JSONDecoder().raw_decode(said, said.index("{"))[0])
    except ValidationError as error:
        problem = error.errors()[0]
        # A place may be a key that the model made up.
        place = "".join(filter(str.isprintable, ".".join(map(str, problem["loc"]))))[:80]
        raise ValueError(f"{place}: {problem['msg'].removeprefix('Value error, ')}") from None
    except (ValueError, RecursionError):
        raise ValueError("it was not one whole JSON object") from None


def _faultless(output: Output, fault_in: Callable[[Output], str | None]) -> Output:
    if fault := fault_in(output):
        raise ValueError(fault)
    return output
