"""Caps on what a run may ask of its models, and the count that is kept against them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from pydantic import NonNegativeInt

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.settings import Settings
from cooptune._core.storage.folder import MANIFEST, Manifest
from cooptune.models.interface import Reply, Request
from cooptune.models.ledger import SPENT, Ledger, Usage, spent_in
from cooptune.models.prompt_length import estimate_tokens


class Budget(Settings):
    """Caps on what a run may ask of its models: the section `budget`."""

    calls: NonNegativeInt | None = None
    """Stop once the folder's work has taken this many calls to a model. Raise it to go on."""
    tokens: NonNegativeInt | None = None
    """Likewise for tokens, read and written. The last call may pass it."""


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
    """Counts a stage's calls in its ledger, and lets them start while its budget has room."""

    def __init__(self, budget: Budget, folder: Path) -> None:
        spent = spent_in(folder)
        self._caps = [(budget, spent)]
        if (shared := _shared.get()) and shared[0] != Budget():
            self._caps.append((shared[0], spent + _spent_by_others(shared[1], folder)))
        self._counts_tokens = any(cap.tokens is not None for cap, _ in self._caps)
        self._ledger, self._lock = Ledger(folder), threading.RLock()
        self._used = Usage()
        """By the calls that have been answered since."""
        self._running = self._reserved = 0

    def admit(self, request: Request) -> bool:
        """Whether the call may start now. If so, it counts as running until `settle`."""
        most = self._most_tokens(request)
        with self._lock:
            # Beside other calls, each is taken to write all that it may. Alone, it needs no room.
            if self._passed(self._running + 1, self._reserved + most if self._running else 1):
                return False
            self._running, self._reserved = self._running + 1, self._reserved + most
        return True

    def discard(self, request: Request, reply: Reply) -> None:
        """Count an answer that a running call cannot use. It may try again only within the caps."""
        with self._lock:
            self._count(request, reply)
            if cap := self._passed(self._running, self._reserved - self._most_tokens(request) + 1):
                raise _stopped_at(cap)

    def settle(self, request: Request, reply: Reply | None) -> None:
        """Count a call that has ended, with a reply or in a failure."""
        with self._lock:
            self._running -= 1
            self._reserved -= self._most_tokens(request)
            if reply:
                self._count(request, reply)

    def require_counted(self, reply: Reply) -> None:
        if self._counts_tokens and reply.text and not reply.prompt_tokens:
            raise CooptuneError(
                "The server does not count tokens, so budget.tokens cannot be kept. Use "
                "budget.calls, and run the same command to resume."
            )

    def stop(self) -> CooptuneError:
        """The message for a run that has calls left and no room for one."""
        return _stopped_at(self._passed(1, 1))

    def _count(self, request: Request, reply: Reply) -> None:
        self._used += Usage.of(reply)
        self._ledger.add(request.payer, Usage.of(reply))

    def _most_tokens(self, request: Request) -> int:
        if not self._counts_tokens:
            return 0
        read = sum(estimate_tokens(message["content"]) for message in request.messages)
        return read + request.max_new_tokens

    def _passed(self, more_calls: int, more_tokens: int) -> str | None:
        """A cap that so much more would pass. Several processes share what was left evenly."""
        wanted = self._used + Usage(more_calls, more_tokens)
        for budget, before in self._caps:
            for name in ("calls", "tokens"):
                total = getattr(before, name) + getattr(wanted, name) * processes.count()
                if (cap := getattr(budget, name)) is not None and total > cap:
                    return f"budget.{name}={cap}"
        return None


def _stopped_at(cap: str | None) -> CooptuneError:
    return CooptuneError(
        f"Stopped at {cap}. Finished work is kept: raise the cap, and run the same command to go "
        "on. --dry-run counts what is left."
    )


def _spent_by_others(root: Path, own: Path) -> Usage:
    spent = Usage()
    for folder in {path.parent for path in root.rglob(MANIFEST)} - {own}:
        with suppress(CooptuneError):  # Other programs write files of that name too.
            if (folder / SPENT).exists():
                spent += spent_in(folder)
            elif manifest := Manifest.read(folder):  # An earlier release kept no ledger.
                stated = manifest.summary.get("spent", {})
                spent += Usage(stated.get("calls", 0), stated.get("tokens", 0))
    return spent
