"""One OpenAI-compatible server. A failure here is retried or raised, and never becomes a reply."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import httpx2

from cooptune._core.errors import CooptuneError
from cooptune.models.config import ModelConfig
from cooptune.models.interface import (
    Account,
    NotServed,
    PromptTooLong,
    Reply,
    Request,
    user_message,
)
from cooptune.models.prompt_length import PromptWatch
from cooptune.models.served.completions import only_its_cost, read_completion, refusal
from cooptune.models.served.dialects import Dialect, LlamaCpp, Ollama, Sglang, Vllm
from cooptune.models.served.fields import Body, Fields
from cooptune.models.served.keys import key_variable
from cooptune.models.served.transport import HttpFailure, Transport, Unusable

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
        self.transport = Transport(config, url)
        self._users_fields = dict(config.extra_body)
        if config.chat_template_kwargs:
            self._users_fields["chat_template_kwargs"] = config.chat_template_kwargs
        self.fields = Fields(essential={"model", "messages", "lora", *self._users_fields})
        self.dialect = self._detect()
        self._watch = PromptWatch(url, self._tokens_read)

    def _detect(self) -> Dialect:
        listing, root = self._get(f"{self._url}/models"), self._url.removesuffix("/v1")
        listed = (listing.get("data") or []) if isinstance(listing, dict) else []
        models = [model for model in listed if isinstance(model, dict)]
        kind: str | None = self._config.server
        if kind == "auto":
            kind = _KINDS_BY_OWNER.get(str(models[0].get("owned_by"))) if models else None
            # Ollama names as the owner whoever published the model.
            is_like_ollamas = any(":" in str(model.get("id")) for model in models)
            is_like_ollamas |= any(model.get("owned_by") == "library" for model in models)
            version = not kind and is_like_ollamas and self._get(f"{root}/api/version")
            kind = "ollama" if isinstance(version, dict) and "version" in version else kind
        if kind == "ollama":
            return Ollama(self._config.name)
        if kind in ("vllm", "sglang"):
            served = [str(model.get("id")) for model in models]
            return (Vllm if kind == "vllm" else Sglang)(self._config.name, served)
        if kind == "llama.cpp":
            adapters = self._get(f"{root}/lora-adapters")
            return LlamaCpp(self._config.name, adapters if isinstance(adapters, list) else [])
        return Dialect(self._config.name)

    def _get(self, url: str) -> Any:
        """The answer, or None from a server that will not show that page. Anthropic's list of
        models refuses a key that its chat takes, so only the chat is believed about the key."""
        try:
            # A wrong URL is reported at once. A server that is busy or loading is waited for.
            return self.transport.retrying(partial(self.transport.call, url), reconnect=False)
        except HttpFailure as failure:
            if failure.may_pass:
                raise self._explain(failure) from None
            return None

    def ask(self, request: Request) -> Reply:
        """The model's reply to the whole prompt, or the server's refusal of this one prompt."""
        prompt_is_to_blame = False
        accepts = partial(self._accepts, request)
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
                prompt_is_to_blame = accepts(self.fields.adapt(trial))
                if not prompt_is_to_blame and not self.fields.learn(trial, accepts, lessons):
                    raise
            else:
                return self._if_read_whole(request, reply)

    def _if_read_whole(self, request: Request, reply: Reply) -> Reply:
        try:
            self._watch.require_whole(request, reply.prompt_tokens)
        except CooptuneError:
            request.account.discard(reply)
            raise
        return reply

    def _tokens_read(self, request: Request) -> int:
        """A paid reply waits on this trial, so no budget holds it back."""
        reply = self._complete(replace(request, account=Account()))
        request.account.discard(reply)
        return reply.prompt_tokens

    def _complete(self, request: Request) -> Reply:
        def usable(answer: Any) -> Reply:
            reply = read_completion(answer)
            # Hidden thinking can use up the token limit, and leave nothing to show.
            if reply and (reply.text or reply.refusal or reply.cut_off or self._config.allow_empty):
                return reply
            request.account.discard(only_its_cost(answer))
            if reply:
                raise Unusable(
                    f"{self._url} keeps sending empty replies, which are never taken for an "
                    "answer. Check the server's log, then run the same command to resume. If the "
                    "model really says nothing, set model.allow_empty=true."
                )
            raise Unusable(
                f"{self._url} keeps answering without a finished chat completion. Check the "
                "server's log, then run the same command to resume."
            )

        return self._post(request, self.fields.adapt(self._body(request)), usable)

    def _body(self, request: Request) -> Body:
        body = self.dialect.body(request) | self._users_fields
        return {name: value for name, value in body.items() if value is not None}

    def _accepts(self, request: Request, body: Body) -> bool:
        for _ in range(2):  # One chance refusal must not change the sampling of a whole run.
            with suppress(_Rejected):
                request.account.discard(self._post(request, body, only_its_cost))
                return True
        return False

    def _post(self, request: Request, body: Body, read: Callable[[Any], Reply]) -> Reply:
        def attempt() -> Reply:
            request.account.before_sending()
            try:
                answer = self.dialect.post(self.transport.call, self._url, body)
            except HttpFailure as failure:
                # An error that came after the model had started is charged for.
                if (cost := only_its_cost(failure.answer)).prompt_tokens + cost.completion_tokens:
                    request.account.discard(cost)
                raise
            except httpx2.ReadTimeout:  # The server has it, and will not say what it cost.
                request.account.discard(Reply(""))
                raise
            return read(answer)

        try:
            return self.transport.retrying(attempt)
        except HttpFailure as failure:
            raise self._explain(failure) from None

    def _explain(self, failure: HttpFailure) -> CooptuneError:
        status, said, whole = failure.status, failure.said, str(failure.answer)
        filtered = _FILTERED.search(whole)
        if status in (401, 403) and not filtered:
            if variable := key_variable(self._config, self._url):
                return CooptuneError(
                    f"{self._url} refused the key (HTTP {status}): {said}. Put a valid one in the "
                    f"environment variable {variable}."
                )
            return CooptuneError(
                f"{self._url} wants a key (HTTP {status}): {said}. None is sent unless you name "
                "its environment variable beside this URL, as with --set model.api_key_env=NAME."
            )
        message = f"{self._url} answered HTTP {status}: {said}."
        if status == 404:
            return NotServed(f"{message} Check the model's name, and that the URL ends in /v1.")
        if status < 429 and _TOO_LONG.search(whole):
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
