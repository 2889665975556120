"""How long a prompt is, and noticing a server that reads only part of one."""

import re
import threading
from collections.abc import Callable
from dataclasses import replace

from cooptune.models.interface import PromptTooLong, Request

_TOKEN = re.compile(r"[^\W\d_]+|\S|\n| (?=\d)")

SMALLEST_CONTEXT = 500
"""A lower count is no context's limit. Some servers count only the tokens that were not cached."""
TRIMMED_CHARACTERS = 100


def estimate_tokens(text: str) -> int:
    """About how many tokens Mistral's tokenizer gives: one a word, digit, mark and line end."""
    return len(_TOKEN.findall(text))


class PromptWatch:
    """Checks one server's `usage` for prompts that it shortened without a word, as Ollama does.

    Tokenizers differ, so a low count proves nothing. It is tested: the prompt is sent again less
    its last few words, and a server that read all of it must now count fewer tokens.
    """

    def __init__(self, url: str, tokens_read: Callable[[Request], int]) -> None:
        self._url = url
        self._tokens_read = tokens_read
        self._lock = threading.Lock()
        self._trusted_ratio = 0.9
        """Tokens counted for each one estimated. At or above this, a prompt was read whole."""
        self._most_read, self._its_estimate = 0, 0

    def require_whole(self, request: Request, read: int) -> None:
        if read < SMALLEST_CONTEXT:
            return
        estimate = sum(estimate_tokens(message["content"]) for message in request.messages)
        with self._lock:
            stuck = read == self._most_read and estimate > 1.02 * self._its_estimate
            if stuck or read < self._trusted_ratio * estimate:
                if self._tokens_read(_trimmed(request)) >= read:
                    raise PromptTooLong(
                        f"{self._url} read only {read:,} tokens of a prompt of about {estimate:,}, "
                        "so it is shortening long prompts. Give it a longer context (for Ollama, "
                        "OLLAMA_CONTEXT_LENGTH) and run the same command to resume, or use a "
                        "shorter history."
                    )
                self._trusted_ratio = min(self._trusted_ratio, 0.97 * read / estimate)
            if read >= self._most_read:
                self._most_read, self._its_estimate = read, estimate


def _trimmed(request: Request) -> Request:
    longest = max(request.messages, key=lambda message: len(message["content"]))
    shorter = {**longest, "content": longest["content"][:-TRIMMED_CHARACTERS]}
    messages = [shorter if message is longest else message for message in request.messages]
    return replace(request, messages=messages)
