"""A model behind one or more servers, each with a bounded number of calls in flight."""

import logging
import sys
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from itertools import chain
from queue import SimpleQueue

from cooptune._core.formatting import count
from cooptune.models.config import ModelConfig
from cooptune.models.interface import Model, Reply, Request, user_message
from cooptune.models.scheduler import Task
from cooptune.models.served.endpoint import Endpoint

log = logging.getLogger(__name__)

WAIT_AFTER_CTRL_C, _WORTH_SHOWING = 5, 1
"""Seconds. After an error, calls in flight have all of their timeout."""

_Call = tuple[Request, Future[Reply]]


class ServedModel:
    """Spreads requests over its servers, with a thread for each call in flight."""

    def __init__(self, config: ModelConfig, adapters: Iterable[str] = ()) -> None:
        self._concurrency, self._timeout = config.concurrency, config.timeout
        self._endpoints = [Endpoint(config, url) for url in config.base_url]
        for name in (None, *adapters):
            for endpoint in self._endpoints:
                endpoint.dialect.require(name)
        self._queues: list[SimpleQueue[_Call | None]] = [SimpleQueue() for _ in self._endpoints]
        self._workers: list[list[threading.Thread]] = [[] for _ in self._endpoints]
        self._server_of: dict[str, int] = {}
        self._is_closing = self._is_closed = False

    def submit(self, request: Request) -> Future[Reply]:
        turn = len(self._server_of) % len(self._endpoints)
        server = self._server_of.setdefault(request.group or request.key, turn)
        if len(workers := self._workers[server]) < self._concurrency:
            # Daemons, so that a run that stops need not wait for a call that hangs.
            workers.append(threading.Thread(target=self._serve, args=(server,), daemon=True))
            workers[-1].start()
        future: Future[Reply] = Future()
        self._queues[server].put((request, future))
        return future

    def _serve(self, server: int) -> None:
        while (call := self._queues[server].get()) and not self._is_closing:
            request, future = call
            try:
                reply = self.ask(server, request)
            except Exception as error:
                if not self._is_closed:
                    future.set_exception(error)
            else:
                if not self._is_closed:  # The folder may by now belong to another run.
                    future.set_result(reply)

    def ask(self, server: int, request: Request) -> Reply:
        """Call the server with this number, and wait for it."""
        return self._endpoints[server].ask(request)

    def work(self) -> bool:
        return False

    def refused_settings(self) -> set[str]:
        return {name for each in self._endpoints for name in each.fields.refused}

    def close(self) -> None:
        self._is_closing = True
        for endpoint, queue, workers in zip(
            self._endpoints, self._queues, self._workers, strict=True
        ):
            endpoint.transport.stop()
            for _ in workers:
                queue.put(None)
        is_interrupted = isinstance(sys.exception(), KeyboardInterrupt)
        try:
            if running := self._wait(_WORTH_SHOWING):
                log.info("Saving %s in flight. Ctrl-C gives them up.", count(running, "call"))
                self._wait(WAIT_AFTER_CTRL_C if is_interrupted else self._timeout)
        finally:
            self._is_closed = True
            for endpoint in self._endpoints:
                endpoint.transport.close()

    def _wait(self, seconds: float) -> int:
        """Wait up to so long for the calls in flight, and return how many are left."""
        deadline, workers = time.monotonic() + seconds, list(chain.from_iterable(self._workers))
        for worker in workers:
            worker.join(max(0, deadline - time.monotonic()))
        return sum(worker.is_alive() for worker in workers)


def answers_otherwise(model: Model, name: str, adapter: str, prompt: str) -> Task[bool]:
    """Whether the adapter's greedy reply differs from that of its base, which has this name."""
    replies: list[Reply] = []
    for arm in (adapter, None):
        key = f"probe#{name}#{arm}"
        request = Request(key, user_message(prompt), seed=0, max_new_tokens=48, adapter=arm)
        replies.append((yield model, request))
    return replies[0].text != replies[1].text
