"""Runs many tasks that wait on models. Each goes on as soon as its own reply is in."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import asdict, replace
from functools import partial
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from cooptune._core.storage.log import Log, read_log
from cooptune._core.upgrades.records import has_token_counts, is_usable_reply
from cooptune.models.budget import Call, Meter
from cooptune.models.interface import Model, Reply, Request
from cooptune.models.ledger import Usage

T = TypeVar("T")
Task = Generator[tuple[Model, Request], Reply, T]
"""Yields each call that it needs, and is sent the reply."""


REPLIES = "replies.jsonl"
"""Replies as they arrive, which a folder keeps until they are all in its traces."""


class ReplyCache:
    """Replies on disk by request key, so that no finished call is made twice."""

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
        self._log.append([{"key": key, "reply": asdict(reply), "final": True}])


def saved_replies(
    paths: Iterable[Path], still_needed: Callable[[str], bool] = lambda key: True
) -> dict[str, Reply]:
    """The usable replies in these logs, by their request's key."""
    return {
        record["key"]: Reply(**record["reply"])
        for path in paths
        for record in read_log(path)
        if still_needed(record["key"]) and is_usable_reply(record)
    }


def saved_usage(
    paths: Iterable[Path], still_needed: Callable[[str], bool] = lambda key: True
) -> Iterator[tuple[str, Usage]]:
    """What the saved calls took, for a folder with no ledger. The last call of a key that is no
    longer needed is left out, because the trace that it went into counts it."""
    calls: defaultdict[str, list[Reply]] = defaultdict(list)
    for record in filter(has_token_counts, chain.from_iterable(map(read_log, paths))):
        calls[record["key"]].append(Reply(**record["reply"]))
    counted = (each if still_needed(key) else each[:-1] for key, each in calls.items())
    return (("", Usage.of(reply)) for reply in chain.from_iterable(counted))


class Scheduler:
    """Runs tasks, sending their requests to the models within a budget and through a cache."""

    def __init__(self, cache: ReplyCache | None = None, meter: Meter | None = None) -> None:
        self._cache, self._meter = cache, meter
        self._held: deque[tuple[Task[None], Model, Request]] = deque()
        """Calls that the budget has no room for, at least while others are running."""
        self._new: deque[Task[None]] = deque()
        self._answered: SimpleQueue[tuple[Task[None], Future[Reply]]] = SimpleQueue()
        self._models: dict[int, Model] = {}
        self._waiting = 0

    def start(self, task: Task[None]) -> None:
        """Add a task, before `run` or from a running task."""
        self._new.append(task)

    def run(self, show_progress: Callable[[], object] = lambda: None) -> None:
        """Run until no task is left. `show_progress` is called before each wait, and at the end."""
        try:
            self._run(show_progress)
        except BaseException:
            if self._meter:
                self._meter.halt()
            raise

    def _run(self, show_progress: Callable[[], object]) -> None:
        while self._new or self._waiting:
            if self._new and self._answered.empty():  # Finished work reaches its log first.
                self._advance(self._new.popleft(), None)
                continue
            if self._answered.empty():
                show_progress()
                # A local model works only once every task has asked, which makes its batch full.
                if any(model.work() for model in self._models.values()):
                    continue
            task, future = self._answered.get()
            self._waiting -= 1
            if self._meter and not future.exception():
                self._meter.require_counted(future.result())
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
        while self._held:
            task, model, request = self._held[0]
            if self._meter:
                if not (call := self._meter.admit(request)):
                    return
                request = replace(request, account=call)
            self._held.popleft()
            self._models[id(model)] = model
            self._waiting += 1
            model.submit(request).add_done_callback(partial(self._deliver, task, request))

    def _deliver(self, task: Task[None], request: Request, future: Future[Reply]) -> None:
        # In the thread that got the reply, so whatever stops the run loses only calls in flight.
        reply = None if future.exception() else future.result()
        try:
            if isinstance(call := request.account, Call):
                call.meter.settle(call, reply)
            if self._cache and reply:
                self._cache.add(request.key, reply)
        except OSError as error:
            future = Future()
            future.set_exception(error)
        self._answered.put((task, future))
