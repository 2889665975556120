"""Caps on what a run may ask of its models, and the count that is kept against them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from pydantic import NonNegativeInt

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.settings import Settings
from cooptune._core.storage.folder import MANIFEST, Manifest
from cooptune.models.interface import Reply, Request
from cooptune.models.prompt_length import estimate_tokens


class Budget(Settings):
    """Caps on what a run may ask of its models: the section `budget`."""

    calls: NonNegativeInt | None = None
    """Stop once the folder's work has taken this many calls to a model. Raise it to go on."""
    tokens: NonNegativeInt | None = None
    """Likewise for tokens, read and written. The last call may pass it."""


@dataclass(frozen=True)
class Usage:
    """A number of calls, and of the tokens that they read and wrote."""

    calls: int = 0
    tokens: int = 0

    @classmethod
    def of(cls, replies: Iterable[Reply]) -> "Usage":
        return sum((cls(1, each.prompt_tokens + each.completion_tokens) for each in replies), cls())

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.calls + other.calls, self.tokens + other.tokens)


_shared: ContextVar[tuple[Budget, Path] | None] = ContextVar("shared", default=None)


@contextmanager
def shared_by_stages(budget: Budget, folder: Path) -> Iterator[None]:
    """Hold all the stages that write under `folder` to one budget together."""
    token = _shared.set((budget, folder))
    try:
        yield
    finally:
        _shared.reset(token)


class Meter:
    """Lets a stage's calls start for as long as its budget has room for them."""

    def __init__(self, budget: Budget, folder: Path, spent: Usage) -> None:
        """`spent` is what the stage in `folder` took before this start."""
        self._caps = [(budget, spent)]
        if (shared := _shared.get()) and shared[0] != Budget():
            self._caps.append((shared[0], spent + _spent_by_others(shared[1], folder)))
        self._counts_tokens = any(cap.tokens is not None for cap, _ in self._caps)
        self.used = Usage()
        """By the calls that have finished since."""
        self._running = self._reserved = 0

    def admit(self, request: Request) -> bool:
        """Whether the call may start now. If so, it counts as running until `settle`."""
        most = self._most_tokens(request)
        # Beside other calls, each is taken to write all that it may. Alone, it needs no room.
        tokens = self.used.tokens + (self._reserved + most if self._running else 1)
        if self._passed(Usage(self.used.calls + self._running + 1, tokens)):
            return False
        self._running, self._reserved = self._running + 1, self._reserved + most
        return True

    def settle(self, request: Request, reply: Reply | None) -> None:
        self._running -= 1
        self._reserved -= self._most_tokens(request)
        if reply:
            self.used += Usage.of([reply])
            if self._counts_tokens and reply.text and not reply.prompt_tokens:
                raise CooptuneError(
                    "The server does not count tokens, so budget.tokens cannot be kept. Use "
                    "budget.calls, and run the same command to resume."
                )

    def stop(self) -> CooptuneError:
        """The message for a run that has calls left and no room for one."""
        return CooptuneError(
            f"Stopped at {self._passed(self.used + Usage(1, 1))}. Finished work is kept: raise "
            "the cap, and run the same command to go on. --dry-run counts what is left."
        )

    def _most_tokens(self, request: Request) -> int:
        if not self._counts_tokens:
            return 0
        read = sum(estimate_tokens(message["content"]) for message in request.messages)
        return read + request.max_new_tokens

    def _passed(self, usage: Usage) -> str | None:
        """A cap that `usage` would pass. Several processes share what was left evenly."""
        for budget, before in self._caps:
            for name in ("calls", "tokens"):
                total = getattr(before, name) + getattr(usage, name) * processes.count()
                if (cap := getattr(budget, name)) is not None and total > cap:
                    return f"budget.{name}={cap}"
        return None


def _spent_by_others(root: Path, own: Path) -> Usage:
    spent = Usage()
    for folder in {path.parent for path in root.rglob(MANIFEST)} - {own}:
        with suppress(CooptuneError):  # Other programs write files of that name too.
            if manifest := Manifest.read(folder):
                spent += Usage(**manifest.summary.get("spent", {}))
    return spent
