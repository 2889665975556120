"""One OpenAI-compatible server. A failure here is retried or raised, and never becomes a reply."""

import os
import re
import threading
import time
from dataclasses import replace
from typing import Any

import openai

from cooptune.errors import CooptuneError
from cooptune.models.config import ModelConfig
from cooptune.models.dialects import Dialect, LlamaCpp, Vllm
from cooptune.models.interface import (
    NotServed,
    PromptTooLong,
    Reply,
    Request,
    Unreachable,
    user_message,
)
from cooptune.models.prompt_length import PromptWatch

_ESSENTIAL = {"model", "messages", "lora", "max_completion_tokens"}
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|too long|maximum model len", re.IGNORECASE
)
_REFUSED = re.compile(
    r"unsupported|unrecogni[sz]ed|unknown|unexpected|extra|not (?:support|permit|allow)",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content[ _](?:filter|policy|management)|moderation", re.IGNORECASE)
_HARMLESS = user_message("Reply with the word OK.")


class _Rejected(CooptuneError):
    """The server would not take a request, and its prompt may be the reason."""

    def __init__(self, message: str, said: str) -> None:
        super().__init__(message)
        self.said = said


class Endpoint:
    def __init__(self, config: ModelConfig, url: str) -> None:
        self._config = config
        self._url = url
        self._key = os.environ.get(config.api_key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise CooptuneError(f"{config.api_key_env} holds characters that no key has. Reset it.")
        # The client retries 408, 409, 429, 5xx and lost connections, and honours Retry-After.
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._key or "none",
            max_retries=config.retries,
            timeout=config.timeout,
        )
        self._lock = threading.Lock()
        self.refused_fields: set[str] = set()
        self.dialect = self._detect()
        self._watch = PromptWatch(url, self._tokens_read)

    def _detect(self) -> Dialect:
        listing = self._get("/models")
        listed = (listing.get("data") or []) if isinstance(listing, dict) else []
        models = [model for model in listed if isinstance(model, dict)]
        kind = self._config.server
        if kind == "auto":
            owners = {model.get("owned_by") for model in models}
            kind = "vllm" if "vllm" in owners else "llama.cpp" if "llamacpp" in owners else "other"
        if kind == "vllm":
            return Vllm(self._config.name, [model["id"] for model in models])
        if kind == "llama.cpp":
            adapters = self._get(self._url.removesuffix("/v1") + "/lora-adapters")
            return LlamaCpp(self._config.name, adapters if isinstance(adapters, list) else [])
        return Dialect(self._config.name)

    def _get(self, path: str) -> Any:
        """The answer, or None from a server that has no such page."""
        for retries in (1, self._config.retries):
            try:
                return self._client.get(path, cast_to=object, options={"max_retries": retries})
            except openai.APIStatusError as error:
                if error.status_code in (400, 403, 404, 405, 501):
                    return None
                failure = error
            except openai.APIConnectionError as error:
                # A wrong URL is reported at once. A server that is busy or loading is waited for.
                raise self._explain(error) from None
            except ValueError:
                return None
        raise self._explain(failure)

    def ask(self, request: Request) -> Reply:
        """The model's reply to the whole prompt, or the server's refusal of this one prompt."""
        try:
            reply = self._complete(request)
        except _Rejected as rejection:
            if _FILTERED.search(rejection.said):
                return _refusal(rejection.said)
            # Hosts word this in many ways. The prompt is to blame if another one gets through,
            # and this one still does not. If the other fails too, that error stops the run.
            self._post(replace(request, messages=_HARMLESS))
            try:
                reply = self._complete(request)
            except _Rejected as again:
                return _refusal(again.said)
        self._watch.require_whole(request, reply.prompt_tokens)
        return reply

    def _complete(self, request: Request) -> Reply:
        for attempt in range(self._config.retries + 1):
            if attempt:
                time.sleep(min(0.05 * 2**attempt, 8))
            reply = _read_reply(self._post(request))
            # Hidden thinking can use up the token limit, and leave nothing to show.
            if reply and (reply.text or reply.refusal or reply.cut_off or self._config.allow_empty):
                return reply
        if reply:
            raise CooptuneError(
                f"{self._url} keeps sending empty replies, which are never taken for an answer. "
                "Check the server's log, then run the same command to resume. If the model really "
                "says nothing, set model.allow_empty=true."
            )
        raise CooptuneError(
            f"{self._url} keeps answering without a finished chat completion. Check the server's "
            "log, then run the same command to resume."
        )

    def _tokens_read(self, request: Request) -> int:
        return self._complete(request).prompt_tokens

    def _post(self, request: Request) -> Any:
        while True:
            body = self.dialect.body(request)
            with self._lock:
                if "max_tokens" in self.refused_fields:
                    body["max_completion_tokens"] = body["max_tokens"]
                body = {key: value for key, value in body.items() if key not in self.refused_fields}
            try:
                return self._client.post("/chat/completions", body=body, cast_to=object)
            except openai.APIError as error:
                if not self._learn_refusal(error, body):
                    raise self._explain(error) from None
            except ValueError:
                return None

    def _learn_refusal(self, error: openai.APIError, body: dict[str, Any]) -> bool:
        """Stop sending a field that the server names in its refusal."""
        text = str(error)
        invalid = getattr(error, "status_code", None) in (400, 422)
        if not invalid or _TOO_LONG.search(text) or not _REFUSED.search(text):
            return False
        named = {key for key in body.keys() - _ESSENTIAL if re.search(rf"\b{key}\b", text)}
        with self._lock:
            self.refused_fields |= named
        return bool(named)

    def _explain(self, error: openai.APIError) -> CooptuneError:
        if not isinstance(error, openai.APIStatusError):
            return Unreachable(
                f"No answer from {self._url} ({error.message.rstrip('.').lower()}). Check that the "
                "server is running there, then run the same command to resume."
            )
        status, filtered = error.status_code, _FILTERED.search(str(error.body))
        if status in (401, 403) and not filtered:  # The body often quotes part of the key.
            return CooptuneError(
                f"{self._url} refused the key (HTTP {status}). Put a valid one in the environment "
                f"variable {self._config.api_key_env}."
            )
        detail = (
            error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        )
        said = str(detail).replace(self._key, "[key]") if self._key else str(detail)
        message = f"{self._url} answered HTTP {status}: {' '.join(said.split())[:300].rstrip('.')}."
        if status == 404:
            return NotServed(f"{message} Check the model's name, and that the URL ends in /v1.")
        if status < 429 and _TOO_LONG.search(str(error)):
            return PromptTooLong(
                f"{message} Give the server a longer context, or use a shorter history or a lower "
                "max_new_tokens."
            )
        message += " Put that right, then run the same command to resume."
        if status in (400, 403, 422, 451):
            return _Rejected(message, f"{filtered[0]}: {said}" if filtered else said)
        return CooptuneError(message)

    def close(self) -> None:
        self._client.close()


def _refusal(said: str, prompt_tokens: int = 0) -> Reply:
    return Reply("", "refused", prompt_tokens, refusal=" ".join(said.split())[:300] or "no reason")


def _read_reply(answer: Any) -> Reply | None:
    """None for an answer that is broken, or that the server gave up on."""
    try:
        choice = answer["choices"][0]
        message, usage = choice["message"], answer.get("usage") or {}
        if message.get("refusal") or choice.get("finish_reason") in ("content_filter", "refusal"):
            said = message.get("refusal") or choice["finish_reason"]
            return _refusal(said, usage.get("prompt_tokens") or 0)
        text = message.get("content") or ""
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        if thinking := (message.get("reasoning") or message.get("reasoning_content") or "").strip():
            text = f"<think>\n{thinking}\n</think>\n{text.strip()}"
        reply = Reply(
            # Half an emoji, from a reply cut short, could be neither logged nor sent back.
            text=text.strip().encode(errors="replace").decode(),
            finish_reason=choice.get("finish_reason") or "stop",
            prompt_tokens=usage.get("prompt_tokens") or 0,
            completion_tokens=usage.get("completion_tokens") or 0,
        )
    except (LookupError, TypeError, AttributeError):
        return None
    return None if reply.finish_reason in ("abort", "error") else reply
