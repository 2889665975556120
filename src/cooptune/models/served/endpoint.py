"""One OpenAI-compatible server. A failure here is retried or raised, and never becomes a reply."""

import re
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune.models.config import ModelConfig
from cooptune.models.interface import NotServed, PromptTooLong, Reply, Request, user_message
from cooptune.models.prompt_length import PromptWatch
from cooptune.models.served.completions import read_completion, refusal
from cooptune.models.served.dialects import Dialect, LlamaCpp, Sglang, Vllm
from cooptune.models.served.fields import Body, Fields
from cooptune.models.served.transport import HttpFailure, Transport

_KINDS_BY_OWNER = {"vllm": "vllm", "sglang": "sglang", "llamacpp": "llama.cpp"}
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|too long|maximum (?:model|prompt) len|input token count",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content[ _](?:filter|policy|management)|moderation", re.IGNORECASE)
_HARMLESS = user_message("Reply with the word OK.")


class _Rejected(CooptuneError):
    """The server would not take a request. Its prompt or one of its fields may be the reason."""

    def __init__(self, message: str, said: str) -> None:
        super().__init__(message)
        self.said = said


class Endpoint:
    """One server. It finds out what kind that is, and turns a request into a reply."""

    def __init__(self, config: ModelConfig, url: str) -> None:
        self._config = config
        self._url = url
        self._transport = Transport(config, url)
        self._users_fields = dict(config.extra_body)
        if config.chat_template_kwargs:
            self._users_fields["chat_template_kwargs"] = config.chat_template_kwargs
        self.fields = Fields(essential={"model", "messages", "lora", *self._users_fields})
        self.dialect = self._detect()
        self._watch = PromptWatch(url, lambda request: self._complete(request).prompt_tokens)

    def _detect(self) -> Dialect:
        listing = self._get(f"{self._url}/models")
        listed = (listing.get("data") or []) if isinstance(listing, dict) else []
        models = [model for model in listed if isinstance(model, dict)]
        kind: str | None = self._config.server
        if kind == "auto":
            kind = _KINDS_BY_OWNER.get(str(models[0].get("owned_by"))) if models else None
        if kind in ("vllm", "sglang"):
            served = [str(model.get("id")) for model in models]
            return (Vllm if kind == "vllm" else Sglang)(self._config.name, served)
        if kind == "llama.cpp":
            adapters = self._get(self._url.removesuffix("/v1") + "/lora-adapters")
            return LlamaCpp(self._config.name, adapters if isinstance(adapters, list) else [])
        return Dialect(self._config.name)

    def _get(self, url: str) -> Any:
        """The answer, or None from a server that will not show that page. Anthropic's list of
        models refuses a key that its chat takes, so only the chat is believed about the key."""
        try:
            # A wrong URL is reported at once. A server that is busy or loading is waited for.
            return self._transport.call(url, retries=self._config.retries, reconnect=False)
        except HttpFailure as failure:
            if failure.may_pass:
                raise self._explain(failure) from None
            return None

    def ask(self, request: Request) -> Reply:
        """The model's reply to the whole prompt, or the server's refusal of this one prompt."""
        prompt_is_to_blame = False
        while True:
            lessons = self.fields.lessons
            try:
                reply = self._complete(request)
            except _Rejected as rejection:
                if prompt_is_to_blame or _FILTERED.search(rejection.said):
                    return refusal(rejection.said)
                if self.fields.lessons > lessons:
                    continue
                # The prompt is to blame if another one gets through, and this one still does not.
                trial = self._body(replace(request, messages=_HARMLESS))
                prompt_is_to_blame = self._accepts(self.fields.adapt(trial))
                if not prompt_is_to_blame and not self.fields.learn(trial, self._accepts, lessons):
                    raise
            else:
                self._watch.require_whole(request, reply.prompt_tokens)
                return reply

    def _complete(self, request: Request) -> Reply:
        for attempt in range(self._config.retries + 1):
            if attempt:
                time.sleep(min(0.05 * 2**attempt, 8))
            reply = read_completion(self._post(self.fields.adapt(self._body(request))))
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

    def _body(self, request: Request) -> Body:
        body = self.dialect.body(request) | self._users_fields
        return {name: value for name, value in body.items() if value is not None}

    def _accepts(self, body: Body) -> bool:
        for _ in range(2):  # One chance refusal must not change the sampling of a whole run.
            with suppress(_Rejected):
                self._post(body)
                return True
        return False

    def _post(self, body: Body) -> Any:
        url = f"{self._url}/chat/completions"
        try:
            return self._transport.call(url, body, retries=self._config.retries)
        except HttpFailure as failure:
            raise self._explain(failure) from None

    def _explain(self, failure: HttpFailure) -> CooptuneError:
        status, said, filtered = failure.status, failure.said, _FILTERED.search(failure.body)
        if status in (401, 403) and not filtered:
            return CooptuneError(
                f"{self._url} refused the key (HTTP {status}): {said}. Put a valid one in the "
                f"environment variable {self._config.api_key_env}."
            )
        message = f"{self._url} answered HTTP {status}: {said}."
        if status == 404:
            return NotServed(f"{message} Check the model's name, and that the URL ends in /v1.")
        if status < 429 and _TOO_LONG.search(failure.body):
            return PromptTooLong(
                f"{message} Give the server a longer context, or use a shorter history or a lower "
                "max_new_tokens."
            )
        if failure.wait:
            message += f" It asks for a wait of {failure.wait:,.0f} seconds."
        message += " Put that right, then run the same command to resume."
        if status in (400, 403, 422, 451):
            return _Rejected(message, f"{filtered[0]}: {said}" if filtered else said)
        return CooptuneError(message)

    def close(self) -> None:
        self._transport.close()
