"""Caps on what a run may ask of its models, and the count that is kept against them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from pydantic import NonNegativeInt

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.settings import Settings
from cooptune._core.storage.folder import MANIFEST, Manifest
from cooptune.models.interface import Account, Reply, Request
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
        self._largest = 0
        """The most tokens that one of them took. Hidden thinking may pass a request's limit."""
        self._admitted = self._reserved = 0
        self._sent: set[Call] = set()
        self._is_halted = False

    def admit(self, request: Request) -> "Call | None":
        """An account for the request, if the budget has room for it beside the others."""
        call = Call(self, request.payer, self._most_tokens(request))
        with self._lock:
            # Beside other calls, each is taken to write all that it may. Alone, it needs no room.
            tokens = self._reserved + call.reserved if self._admitted else 1
            if self._passed(self._admitted + 1, tokens):
                return None
            self._admitted, self._reserved = self._admitted + 1, self._reserved + call.reserved
        return call

    def send(self, call: "Call") -> None:
        """Retries take the room of calls that are still queued, so each is checked as it leaves."""
        with self._lock:
            if self._is_halted:
                raise CooptuneError("The run has stopped.")
            if cap := self._passed(len(self._sent) + (call not in self._sent), 1):
                raise _stopped_at(cap)
            self._sent.add(call)

    def count(self, call: "Call", reply: Reply | None) -> None:
        """Record what a server answered, or that it failed."""
        with self._lock:
            self._sent.discard(call)
            if reply:
                self._used += (usage := Usage.of(reply))
                self._largest = max(self._largest, usage.tokens)
                self._ledger.add(call.payer, usage)

    def settle(self, call: "Call", reply: Reply | None) -> None:
        """End a call, with its reply or in a failure."""
        with self._lock:
            self._admitted, self._reserved = self._admitted - 1, self._reserved - call.reserved
            self.count(call, reply)

    def halt(self) -> None:
        """Let no further call leave, to any server."""
        self._is_halted = True

    def require_counted(self, reply: Reply) -> None:
        if self._counts_tokens and reply.text and not reply.prompt_tokens:
            raise CooptuneError(
                "The server does not count tokens, so budget.tokens cannot be kept. Use "
                "budget.calls, and run the same command to resume."
            )

    def stop(self) -> CooptuneError:
        """The message for a run that has calls left and no room for one."""
        return _stopped_at(self._passed(1, 1))

    def _most_tokens(self, request: Request) -> int:
        if not self._counts_tokens:
            return 0
        read = sum(estimate_tokens(message["content"]) for message in request.messages)
        return max(read + request.max_new_tokens, self._largest)

    def _passed(self, more_calls: int, more_tokens: int) -> str | None:
        """A cap that so much more would pass. Several processes share what was left evenly."""
        wanted = self._used + Usage(more_calls, more_tokens)
        for budget, before in self._caps:
            for name in ("calls", "tokens"):
                total = getattr(before, name) + getattr(wanted, name) * processes.count()
                if (cap := getattr(budget, name)) is not None and total > cap:
                    return f"budget.{name}={cap}"
        return None


@dataclass(eq=False)
class Call(Account):
    """One request that a meter has admitted, with the tokens that are held for it."""

    meter: Meter
    payer: str
    reserved: int

    def before_sending(self) -> None:
        self.meter.send(self)

    def discard(self, reply: Reply) -> None:
        self.meter.count(self, reply)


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
