"""The calls that go into one decision or answer, and what they cost."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from cooptune._core.seeds import derive_seed
from cooptune.models.interface import Model, Reply, Request, user_message
from cooptune.models.scheduler import Task
from cooptune.traces.thinking import without_thinking

Shape = TypeVar("Shape", bound=BaseModel)

ATTEMPTS = 3
TEMPERATURE = 0.2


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

    def send(self, request: Request) -> Task[Reply]:
        reply = yield self.model, request
        self.calls += 1
        self.prompt_tokens += reply.prompt_tokens
        self.completion_tokens += reply.completion_tokens
        return reply

    def _request(self, stage: str, prompt: str) -> Request:
        self.attempts[stage] = attempt = self.attempts.get(stage, 0) + 1
        return replace(
            self.like,
            key=f"{self.like.key}#{stage}-{attempt}",
            messages=[*self.like.messages, *user_message(prompt)],
            seed=derive_seed(self.like.seed, stage, attempt),
            temperature=TEMPERATURE,
        )

    def text(self, stage: str, prompt: str) -> Task[str]:
        """An empty reply counts as a failed stage."""
        reply = yield from self.send(self._request(stage, prompt))
        if not (text := without_thinking(reply.text).strip()):
            self.failed.append(stage)
        return text

    def structured(
        self,
        stage: str,
        prompt: str,
        shape: type[Shape],
        fault_in: Callable[[Shape], str | None] = lambda _: None,
    ) -> Task[Shape | None]:
        """JSON that fits `shape` and has no fault, or None. A further attempt is told the fault."""
        schema, advice = shape.model_json_schema(), ""
        for _ in range(ATTEMPTS):
            request = replace(self._request(stage, prompt + advice), schema=schema)
            said = without_thinking((yield from self.send(request)).text)
            try:
                found = shape.model_validate(
                    json.JSONDecoder().raw_decode(said, said.index("{"))[0]
                )
            except ValidationError as error:
                problem = error.errors()[0]
                fault = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
            except (ValueError, RecursionError):
                fault = "it was not one whole JSON object"
            else:
                if not (fault := fault_in(found) or ""):
                    return found
            advice = f"\n\nYour last reply was refused ({fault}). Write it again."
        self.failed.append(stage)
        return None
