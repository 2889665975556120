"""What is asked of a language model, and what it answers."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.summaries import Summary
from cooptune.traces.endings import is_finished

Message = dict[str, str]


CUT_OFF = "length"
"""The finish reason of a reply that reached the token limit."""


class PromptTooLong(CooptuneError):
    """The prompt is beyond the model's context."""


class NotServed(CooptuneError):
    """The server does not have the model or adapter."""


class Unreachable(CooptuneError):
    """The server does not answer."""


def user_message(text: str) -> list[Message]:
    """A chat of one message, from the user."""
    return [{"role": "user", "content": text}]


@dataclass(frozen=True)
class Choice:
    """Endings to weigh after a reply that was cut off, or that `is_needed` finds lacking."""

    endings: tuple[str, ...]
    is_needed: Callable[[str], bool]


class Account:
    """What a server is asked in order to answer one request. This one counts and limits nothing."""

    def before_sending(self) -> None:
        """Raises an error if the run has stopped, or its budget has no room for another call."""

    def discard(self, reply: "Reply") -> None:
        """Count an answer that is paid for and not used, such as an empty one."""


@dataclass(frozen=True)
class Request:
    """One call to a model: a chat, and how to sample its reply."""

    key: str
    """Names this call in a reply cache."""
    messages: list[Message]
    seed: int
    max_new_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    adapter: str | None = None
    choice: Choice | None = None
    one_of: tuple[str, ...] = ()
    """Hold the reply to one of these, on a server that can."""
    schema: dict[str, Any] | None = None
    """Hold the reply to this JSON schema, on a server that can."""
    group: str = ""
    """Requests of one group go to one server, which has their prefix cached."""
    thread: str = ""
    """Names a series of requests, such as one seat's in a match."""
    is_continued: bool = False
    """The thread's next prompt will begin as this one does, so a local model keeps its work."""
    payer: str = ""
    """Whose price it is charged at, where a run has several models."""
    account: Account = field(default=Account(), compare=False)


@dataclass(frozen=True)
class Reply:
    """A model's answer to a `Request`."""

    text: str
    finish_reason: str = "stop"
    prompt_tokens: int = 0
    completion_tokens: int = 0
    probabilities: list[float] | None = None
    """Of each ending of the request's choice, if it was needed and the model can tell."""
    refusal: str | None = None
    """What the server said, if it would not answer this prompt. There is then no text."""

    @property
    def cut_off(self) -> bool:
        """The model did not end it itself: the token limit did, or the host."""
        return not self.refusal and not is_finished(self.finish_reason)

    @property
    def is_blank(self) -> bool:
        return not self.text and self.probabilities is None


class Model(Protocol):
    """A started model. It takes requests at once, and answers each through a future."""

    def submit(self, request: Request) -> Future[Reply]: ...

    def work(self) -> bool:
        """Answer some submitted requests in this thread. False if that leaves nothing to do."""

    def refused_settings(self) -> set[str]:
        """The fields that a server would not take, such as `temperature`."""

    def close(self) -> None:
        """Drop the requests that have not begun, and let those that have deliver their replies."""


def note_refused(summary: Summary, refused: Iterable[str]) -> list[str]:
    """Add a server's refusals to a manifest's summary. Returns a warning of them all, if any."""
    if not (names := sorted({*summary.get("refused_settings", ()), *refused})):
        return []
    summary["refused_settings"] = names
    return [f"The server refused {', '.join(names)}, so its own defaults applied."]
