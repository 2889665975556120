"""A model behind one or more servers, each with a bounded number of calls in flight."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future
from queue import SimpleQueue

from cooptune.models.config import ModelConfig
from cooptune.models.interface import Reply, Request
from cooptune.models.served.endpoint import Endpoint

_Call = tuple[Request, Future[Reply]]


class ServedModel:
    """Spreads requests over its servers, with a thread for each call in flight."""

    def __init__(self, config: ModelConfig, adapters: Iterable[str] = ()) -> None:
        self._concurrency = config.concurrency
        self._endpoints = [Endpoint(config, url) for url in config.base_url]
        for name in (None, *adapters):
            for endpoint in self._endpoints:
                endpoint.dialect.require(name)
        self._queues: list[SimpleQueue[_Call | None]] = [SimpleQueue() for _ in self._endpoints]
        self._workers = [0] * len(self._endpoints)
        self._server_of: dict[str, int] = {}
        self._closed = False

    def submit(self, request: Request) -> Future[Reply]:
        turn = len(self._server_of) % len(self._endpoints)
        server = self._server_of.setdefault(request.group or request.key, turn)
        if self._workers[server] < self._concurrency:
            self._workers[server] += 1
            # Daemons, so that Ctrl-C does not wait for a slow server.
            threading.Thread(target=self._serve, args=(server,), daemon=True).start()
        future: Future[Reply] = Future()
        self._queues[server].put((request, future))
        return future

    def _serve(self, server: int) -> None:
        while (call := self._queues[server].get()) and not self._closed:
            request, future = call
            try:
                reply = self._endpoints[server].ask(request)
            except Exception as error:
                future.set_exception(error)
            else:
                if not self._closed:  # The folder may by now belong to another run.
                    future.set_result(reply)

    def work(self) -> bool:
        return False

    def refused_settings(self) -> set[str]:
        return {name for each in self._endpoints for name in each.fields.refused}

    def close(self) -> None:
        self._closed = True
        for endpoint, queue, workers in zip(
            self._endpoints, self._queues, self._workers, strict=True
        ):
            for _ in range(workers):
                queue.put(None)
            endpoint.close()
