"""HTTP calls to one server: its key, its errors in its own words, and waiting out bad spells."""

import json
import logging
import os
import re
import threading
import time
from contextlib import suppress
from datetime import timedelta
from email.utils import parsedate_to_datetime
from random import uniform
from typing import Any

import httpx2

from cooptune._core.errors import CooptuneError
from cooptune.models.config import ModelConfig
from cooptune.models.interface import Unreachable

log = logging.getLogger(__name__)

LONGEST_BACKOFF = 30
LONGEST_WAIT = 24 * 3600
"""Seconds. A server that asks for more is taken to have refused."""
_WORTH_SHOWING = 1
_OPENAI_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_MESSAGE_KEYS = ("error", "message", "detail", "loc", "msg", "metadata", "raw")


class HttpFailure(Exception):
    """An error that a server sent."""

    def __init__(self, status: int, said: str, body: str, wait: float | None) -> None:
        super().__init__(status, said)
        self.status = status
        self.said = said
        """The server's message, short enough to show, and with no part of the key."""
        self.body = body
        """All of it, with its codes. It may quote the key, so it is searched and never shown."""
        self.wait = wait
        """The seconds that it asked us to wait."""

    @property
    def may_pass(self) -> bool:
        passing = self.status in (408, 409, 429) or (self.status >= 500 and self.status != 501)
        return passing and (self.wait or 0) <= LONGEST_WAIT


class Transport:
    """The HTTP client for one server. It holds the key, which it keeps out of every message."""

    def __init__(self, config: ModelConfig, url: str) -> None:
        self._url, self._timeout = url, config.timeout
        self._key = os.environ.get(config.api_key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise CooptuneError(f"{config.api_key_env} holds characters that no key has. Reset it.")
        headers = {
            name: value for name, env in _OPENAI_ACCOUNT.items() if (value := os.getenv(env))
        }
        self._client = httpx2.Client(
            headers={"Authorization": f"Bearer {self._key or 'none'}", **headers},
            timeout=config.timeout,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            follow_redirects=True,
        )
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._not_before = 0.0
        """A wait that one call was told of holds for all."""
        self._shown_until = 0.0

    def call(self, url: str, body: Any = None, *, retries: int, reconnect: bool = True) -> Any:
        """POST `body`, or GET with none. Returns the answer's JSON, or else its text."""
        attempt = 0
        while True:
            while (pause := self._not_before - time.monotonic()) > 0:
                self._sleep(pause)
            backoff = min(0.5 * 2 ** min(attempt, 10), LONGEST_BACKOFF) * uniform(0.75, 1)
            try:
                return self._once(url, body)
            except HttpFailure as failure:
                if attempt >= retries or not failure.may_pass:
                    raise
                cause = f"answered HTTP {failure.status} ({failure.said})"
                if failure.wait:
                    self._not_before = max(self._not_before, time.monotonic() + failure.wait)
                self._wait(failure.wait or backoff, cause)
            except httpx2.RequestError as error:
                what = (
                    "timed out" if isinstance(error, httpx2.TimeoutException) else "no connection"
                )
                if attempt >= (retries if reconnect else 1):
                    raise Unreachable(
                        f"No answer from {self._url} ({what}). Check that the server is running "
                        "there, then run the same command to resume."
                    ) from None
                self._wait(backoff, f"did not answer ({what})")
            attempt += 1

    def _once(self, url: str, body: Any) -> Any:
        deadline, content = time.monotonic() + self._timeout, bytearray()
        with self._client.stream("GET" if body is None else "POST", url, json=body) as response:
            for chunk in response.iter_bytes():
                # httpx times each read alone, and some hosts send spaces while they work.
                if time.monotonic() > deadline:
                    raise httpx2.ReadTimeout("the reply took too long")
                content += chunk
        answer: Any = content.decode(errors="replace")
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
        raise HttpFailure(status, said or "no message", str(error), wait)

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

    def _wait(self, seconds: float, cause: str) -> None:
        with self._lock:  # Many calls meet one bad spell, and it is shown once.
            end = time.monotonic() + seconds
            if seconds >= _WORTH_SHOWING and end > self._shown_until + seconds / 2:
                self._shown_until = end
                length = timedelta(seconds=round(seconds))
                log.warning("%s %s. Waiting %s before the next try.", self._url, cause, length)
        self._sleep(seconds)

    def _sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise Unreachable(f"The run stopped while it waited for {self._url}.")

    def close(self) -> None:
        self._closed.set()
        self._client.close()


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
