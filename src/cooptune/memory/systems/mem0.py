"""Mem0 (Chhikara et al., arXiv:2504.19413), through its makers' package.

The package writes the prompt, stores the facts and ranks them. Its one call is made by us, so it is
batched, cached, counted and retried like any other.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from cooptune.memory.config import SystemConfig
from cooptune.memory.forms import LENIENT
from cooptune.memory.systems.interface import ResumableSystem
from cooptune.memory.systems.mem0_parts import NeedsReply, empty_memory
from cooptune.models.asking import Asker, with_words
from cooptune.models.interface import Message
from cooptune.models.scheduler import Task

_OWNER = "user"


class _Fact(BaseModel):
    model_config = LENIENT  # Mem0's prompt also asks for ids and links, which it does not use.

    text: Annotated[str, Field(max_length=1000), AfterValidator(with_words)]


class _Facts(BaseModel):
    model_config = LENIENT

    memory: Annotated[list[_Fact], Field(max_length=30)]


class Mem0(ResumableSystem):
    """Facts that a model extracted. Its state is each exchange with the reply that it got."""

    def __init__(self, config: SystemConfig, state: Any = None) -> None:
        self._config = config
        self._log: list[dict[str, Any]] = list(state or ())
        self._ids: list[str] = []

    def state(self) -> Any:
        return self._log

    def forget(self, before: int) -> None:
        self._log = [each for each in self._log if each["at"] >= before]
        vars(self).pop("_memory", None)

    @cached_property
    def _memory(self) -> Any:
        memory, self._ids = empty_memory(self._config.encoder), []
        for each in self._log:
            self._add(memory, each["exchange"], each["reply"])
        return memory

    def _add(self, memory: Any, exchange: Sequence[Message], reply: str | None) -> None:
        memory.llm.reply = reply
        self._ids += [each["id"] for each in memory.add(list(exchange), user_id=_OWNER)["results"]]

    def write(self, ask: Asker, exchange: Sequence[Message], at: int) -> Task[None]:
        # The package cannot wait for a reply. So it is stopped where it asks, which is before it
        # changes anything, and run again once the reply is in.
        try:
            return self._add(self._memory, exchange, None)
        except NeedsReply as wanted:
            system, prompt = (message["content"] for message in wanted.messages)
        # The package would take a broken reply for one with no facts, and tell nobody.
        found = yield from ask.structured("mem0-extraction", prompt, _Facts, system=system)
        reply = (found or _Facts(memory=[])).model_dump_json()
        self._add(self._memory, exchange, reply)
        self._log.append({"at": at, "exchange": list(exchange), "reply": reply})

    def recall(self, query: str, k: int) -> list[str]:
        found = self._memory.search(query, filters={"user_id": _OWNER}, top_k=k)["results"]
        return [each["memory"] for each in sorted(found, key=lambda e: self._ids.index(e["id"]))]
