"""HTTP calls to one server: its key, its errors in its own words, and waiting out bad spells."""

import json
import logging
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from email.utils import parsedate_to_datetime
from random import uniform
from typing import Any, TypeVar

import httpx2
import tenacity

from cooptune._core.errors import CooptuneError
from cooptune.models.config import ModelConfig
from cooptune.models.interface import Unreachable
from cooptune.models.served.keys import headers_for, key_for

log = logging.getLogger(__name__)

T = TypeVar("T")

_AFTER_A_FAILURE = tenacity.wait_exponential(multiplier=0.5, max=30)
_AFTER_A_BLANK = tenacity.wait_exponential(multiplier=0.1, max=8)
LARGEST_ANSWER = 50_000_000
"""Bytes, once unpacked."""
LONGEST_WAIT = 24 * 3600
"""Seconds. A server that asks for more is taken to have refused."""
_WORTH_SHOWING = 1
_MESSAGE_KEYS = ("error", "message", "detail", "loc", "msg", "metadata", "raw")


class HttpFailure(Exception):
    """An error that a server sent."""

    def __init__(self, status: int, said: str, answer: Any, wait: float | None) -> None:
        super().__init__(status, said)
        self.status = status
        self.said = said
        """The server's message, short enough to show, and with no part of the key."""
        self.answer = answer
        """All of it, with its codes. It may quote the key, so it is searched and never shown."""
        self.wait = wait
        """The seconds that it asked us to wait."""

    @property
    def may_pass(self) -> bool:
        passing = self.status in (408, 409, 429) or (self.status >= 500 and self.status != 501)
        return passing and (self.wait or 0) <= LONGEST_WAIT


class Unusable(CooptuneError):
    """A server answered, but with nothing that can be used. Another try may do better."""


class Transport:
    """The HTTP client for one server. It holds the key, which it keeps out of every message."""

    def __init__(self, config: ModelConfig, url: str) -> None:
        self._url, self._timeout, self._retries = url, config.timeout, config.retries
        self._key = key_for(config, url)
        self._client = httpx2.Client(
            headers=headers_for(config, url),
            timeout=config.timeout,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            follow_redirects=True,  # httpx drops the key where one leads to another host.
        )
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._not_before = 0.0
        """A wait that one call was told of holds for all."""
        self._shown_until = 0.0

    def retrying(self, attempt: Callable[[], T], *, reconnect: bool = True) -> T:
        """Make an attempt again after each failure that may pass, up to `model.retries` times."""

        def is_last(state: tenacity.RetryCallState) -> bool:
            is_lost = isinstance(_failure_in(state), httpx2.RequestError)
            return state.attempt_number > (1 if is_lost and not reconnect else self._retries)

        retry = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=is_last,
            wait=_seconds_to_wait,
            before_sleep=self._announce,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            return retry(attempt)
        except httpx2.RequestError as error:
            raise Unreachable(
                f"No answer from {self._url} ({_in_words(error)}). Check that the server is "
                "running there, then run the same command to resume."
            ) from None

    def call(self, url: str, body: Any = None) -> Any:
        """POST `body` once, or GET with none. Returns the answer's JSON, or else its text."""
        if self._stopped.is_set():
            raise Unreachable(f"The run stopped before it called {self._url}.")
        while (pause := self._not_before - time.monotonic()) > 0:
            self._sleep(pause)
        deadline, content = time.monotonic() + self._timeout, bytearray()
        with self._client.stream("GET" if body is None else "POST", url, json=body) as response:
            for chunk in response.iter_bytes():
                # httpx times each read alone, and some hosts send spaces while they work.
                if time.monotonic() > deadline:
                    raise httpx2.ReadTimeout("the reply took too long")
                content += chunk
                if len(content) > LARGEST_ANSWER:
                    raise CooptuneError(f"{self._url} sent over {LARGEST_ANSWER:,} bytes at once.")
        answer: Any = httpx2.Response(response.status_code, content=bytes(content)).text
        with suppress(ValueError):
            answer = json.loads(answer)
        status, error = response.status_code, answer
        if response.is_success:
            if not (error := _error_inside(answer)):
                return answer
            code = error.get("code") if isinstance(error, dict) else None
            status = code if isinstance(code, int) and 400 <= code < 600 else 502
        said = " ".join(self._without_key(_own_words(error)).split())[:300].rstrip(".")
        wait = _retry_after(response.headers.get("Retry-After", ""))
        raise HttpFailure(status, said or "no message", answer, wait)

    def _without_key(self, text: str) -> str:
        """Hosts quote a wrong key whole, or its two ends with stars between."""
        if not self._key:
            return text

        def hidden(word: re.Match[str]) -> str:
            parts = (word[0][start : start + 8] for start in range(len(word[0]) - 7))
            quotes_it = "**" in word[0] or any(part in self._key for part in parts)
            return "[key]" if quotes_it else word[0]

        # A local server's key may be one letter, which other words have too.
        whole = re.escape(self._key) if self._key[8:] else rf"(?<!\w){re.escape(self._key)}(?!\w)"
        return re.sub(r"[\w*-]+", hidden, re.sub(whole, "[key]", text))

    def _announce(self, state: tenacity.RetryCallState) -> None:
        failure, seconds = _failure_in(state), state.upcoming_sleep
        with self._lock:  # Many calls meet one bad spell, and it is shown once.
            end = time.monotonic() + seconds
            if isinstance(failure, HttpFailure) and failure.wait:
                self._not_before = max(self._not_before, end)
            if seconds >= _WORTH_SHOWING and end > self._shown_until + seconds / 2:
                self._shown_until = end
                cause, length = _in_words(failure), timedelta(seconds=round(seconds))
                log.warning("%s: %s. Waiting %s before the next try.", self._url, cause, length)

    def _sleep(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise Unreachable(f"The run stopped while it waited for {self._url}.")

    def stop(self) -> None:
        """Begin no further call. Those in flight go on."""
        self._stopped.set()

    def close(self) -> None:
        self._client.close()


def _failure_in(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _may_pass(failure: BaseException) -> bool:
    if isinstance(failure, HttpFailure):
        return failure.may_pass
    return isinstance(failure, httpx2.RequestError | Unusable)


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    failure = _failure_in(state)
    if isinstance(failure, HttpFailure) and failure.wait:
        return failure.wait
    backoff = _AFTER_A_BLANK if isinstance(failure, Unusable) else _AFTER_A_FAILURE
    return backoff(state) * uniform(0.75, 1)


def _in_words(failure: BaseException | None) -> str:
    if isinstance(failure, HttpFailure):
        return f"HTTP {failure.status} ({failure.said})"
    if isinstance(failure, Unusable):
        return "an empty or unfinished reply"
    return "timed out" if isinstance(failure, httpx2.TimeoutException) else "no connection"


def _error_inside(answer: Any) -> Any:
    """OpenRouter answers 200 once a model has started, and puts a later error in the body."""
    with suppress(LookupError, TypeError, AttributeError):
        return answer.get("error") or answer["choices"][0].get("error")
    return None


def _own_words(error: Any) -> str:
    """The message in an error, which may be nested in objects and lists."""
    if isinstance(error, list):
        return ", ".join(map(_own_words, error))
    if isinstance(error, dict):
        parts = dict.fromkeys(_own_words(error[key]) for key in _MESSAGE_KEYS if error.get(key))
        return ": ".join(parts) or json.dumps(error)
    return str(error)


def _retry_after(header: str) -> float | None:
    """Seconds, from a number or a date."""
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    return None
