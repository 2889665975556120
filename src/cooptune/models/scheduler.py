"""Runs many tasks that wait on models. Each goes on as soon as its own reply is in."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from cooptune._core.storage.log import Log, read_log
from cooptune.models.budget import Meter, Usage
from cooptune.models.interface import Model, Reply, Request

T = TypeVar("T")
Task = Generator[tuple[Model, Request], Reply, T]
"""Yields each call that it needs, and is sent the reply."""


class ReplyCache:
    """Replies on disk by request key, so that no finished call is made twice.

    A blank reply is saved only to be counted as spent: asked again, the server may answer.
    """

    def __init__(
        self,
        path: Path,
        *,
        sources: Iterable[Path] = (),
        still_needed: Callable[[str], bool] = lambda key: True,
    ) -> None:
        self._log = Log(path)
        self._replies = saved_replies({path, *sources}, still_needed)

    def __contains__(self, key: object) -> bool:
        return key in self._replies

    def get(self, key: str) -> Reply | None:
        return self._replies.get(key)

    def add(self, key: str, reply: Reply) -> None:
        self._log.append([{"key": key, "reply": asdict(reply)}])


def saved_replies(
    paths: Iterable[Path], still_needed: Callable[[str], bool] = lambda key: True
) -> dict[str, Reply]:
    """The usable replies in these logs, by their request's key."""
    return {
        record["key"]: reply
        for path in paths
        for record in read_log(path)
        if still_needed(record["key"])
        and not (reply := Reply(**record["reply"])).is_blank
        and _has_counts(reply)
    }


def saved_usage(
    paths: Iterable[Path], still_needed: Callable[[str], bool] = lambda key: True
) -> Usage:
    """What the saved calls took. The last call of a key that is no longer needed is left out,
    because the trace that it went into counts it."""
    calls: defaultdict[str, list[Reply]] = defaultdict(list)
    for record in chain.from_iterable(map(read_log, paths)):
        if _has_counts(reply := Reply(**record["reply"])):
            calls[record["key"]].append(reply)
    counted = (each if still_needed(key) else each[:-1] for key, each in calls.items())
    return Usage.of(chain.from_iterable(counted))


def _has_counts(reply: Reply) -> bool:
    # Format version 1 saved a server's counts as they came, "n/a" too.
    return isinstance(reply.prompt_tokens, int) and isinstance(reply.completion_tokens, int)


class Scheduler:
    """Runs tasks, sending their requests to the models within a budget and through a cache."""

    def __init__(self, cache: ReplyCache | None = None, meter: Meter | None = None) -> None:
        self._cache, self._meter = cache, meter
        self._held: deque[tuple[Task[None], Model, Request]] = deque()
        """Calls that the budget has no room for, at least while others are running."""
        self._new: deque[Task[None]] = deque()
        self._answered: SimpleQueue[tuple[Task[None], Request, Future[Reply]]] = SimpleQueue()
        self._models: dict[int, Model] = {}
        self._waiting = 0

    def start(self, task: Task[None]) -> None:
        """Add a task, before `run` or from a running task."""
        self._new.append(task)

    def run(self, show_progress: Callable[[], object] = lambda: None) -> None:
        """Run until no task is left. `show_progress` is called before each wait, and at the end."""
        while self._new or self._waiting:
            if self._new:
                self._advance(self._new.popleft(), None)
                continue
            if self._answered.empty():
                show_progress()
                # A local model works only once every task has asked, which makes its batch full.
                if any(model.work() for model in self._models.values()):
                    continue
            task, request, future = self._answered.get()
            self._waiting -= 1
            if self._meter:
                self._meter.settle(request, None if future.exception() else future.result())
            self._advance(task, future)
            self._submit_held()
        show_progress()
        if self._meter and self._held:
            raise self._meter.stop()

    def _advance(self, task: Task[None], answer: Future[Reply] | None) -> None:
        try:
            if answer is None:
                model, request = next(task)
            elif error := answer.exception():
                model, request = task.throw(error)
            else:
                model, request = task.send(answer.result())
            while self._cache and (cached := self._cache.get(request.key)):
                model, request = task.send(cached)
        except StopIteration:
            return
        self._held.append((task, model, request))
        self._submit_held()

    def _submit_held(self) -> None:
        while self._held and (not self._meter or self._meter.admit(self._held[0][2])):
            task, model, request = self._held.popleft()
            self._models[id(model)] = model
            self._waiting += 1
            model.submit(request).add_done_callback(partial(self._deliver, task, request))

    def _deliver(self, task: Task[None], request: Request, future: Future[Reply]) -> None:
        # Saved by the thread that got the reply, so a kill loses only calls still in flight.
        try:
            if self._cache and not future.exception():
                self._cache.add(request.key, future.result())
        except OSError as error:
            future = Future()
            future.set_exception(error)
        self._answered.put((task, request, future))
