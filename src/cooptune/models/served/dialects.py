"""What differs between OpenAI-compatible servers: sampling defaults, adapters and constraints."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

from cooptune.models.interface import NotServed, Request


@dataclass
class Dialect:
    """How to talk to any server. Hosted APIs refuse even neutral values, so few are sent."""

    model: str

    def require(self, adapter: str | None) -> None:
        """Refuse a name that the server is known to lack."""

    def body(self, request: Request) -> dict[str, Any]:
        body = {
            "model": request.adapter or self.model,
            "messages": request.messages,
            "max_tokens": request.max_new_tokens,
            "temperature": request.temperature,
            "seed": request.seed,
        }
        if request.top_p < 1:
            body["top_p"] = request.top_p
        if request.schema:
            schema = {"name": "answer", "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def post(self, call: Callable[[str, Any], Any], url: str, body: dict[str, Any]) -> Any:
        """Send a body, and return the answer as a chat completion."""
        return call(f"{url}/chat/completions", body)


def _uncut(request: Request) -> dict[str, Any]:
    """For the servers whose defaults would narrow the sampling."""
    return {"top_p": request.top_p, "min_p": 0.0, "frequency_penalty": 0, "presence_penalty": 0}


@dataclass
class Vllm(Dialect):
    """How to talk to vLLM, where unset values would come from generation_config.json."""

    served: Sequence[str]
    """The names of its models and adapters. Empty if it would not list them."""

    def require(self, adapter: str | None) -> None:
        if self.served and (name := adapter or self.model) not in self.served:
            raise NotServed(f"The server has no '{name}'. It has: {', '.join(self.served)}.")

    def body(self, request: Request) -> dict[str, Any]:
        body = super().body(request) | _uncut(request) | {"top_k": -1, "repetition_penalty": 1.0}
        return body | self._held_to(request.one_of) if request.one_of else body

    def _held_to(self, replies: Sequence[str]) -> dict[str, Any]:
        return {"structured_outputs": {"choice": list(replies)}}


class Sglang(Vllm):
    """How to talk to SGLang, which answers under any name and takes adapters as `base:adapter`."""

    def require(self, adapter: str | None) -> None:
        if adapter and self.served[1:]:  # Older releases list the base alone.
            super().require(adapter.rpartition(":")[2])

    def body(self, request: Request) -> dict[str, Any]:
        body = super().body(request)
        if request.adapter:
            body["model"] = f"{self.model}:{request.adapter.rpartition(':')[2]}"
        return body

    def _held_to(self, replies: Sequence[str]) -> dict[str, Any]:
        return {"regex": f"({'|'.join(map(re.escape, replies))})"}


class Ollama(Dialect):
    """How to talk to Ollama. Its OpenAI endpoint ignores `top_k`, so its own API is used."""

    def body(self, request: Request) -> dict[str, Any]:
        return super().body(request) | _uncut(request) | {"top_k": 0, "repeat_penalty": 1.0}

    def post(self, call: Callable[[str, Any], Any], url: str, body: dict[str, Any]) -> Any:
        options = dict(body)
        not_options: list[str] = ["model", "messages", "think", "keep_alive"]
        own = {key: options.pop(key) for key in not_options if key in options}
        if effort := options.pop("reasoning_effort", None):
            own["think"] = effort != "none" and effort
        if form := options.pop("response_format", None):
            own["format"] = form["json_schema"]["schema"] if "json_schema" in form else "json"
        options["num_predict"] = options.pop("max_tokens", options.get("max_completion_tokens"))
        root = url.removesuffix("/v1")
        answer = call(f"{root}/api/chat", own | {"stream": False, "options": options})
        if not isinstance(answer, dict):
            return answer
        reason = answer.get("done_reason") if answer.get("done") else "abort"
        return {
            "choices": [{"message": answer.get("message"), "finish_reason": reason}],
            "usage": {
                "prompt_tokens": answer.get("prompt_eval_count"),
                "completion_tokens": answer.get("eval_count"),
            },
        }


@dataclass
class LlamaCpp(Dialect):
    """How to talk to llama.cpp, whose defaults are top_k 40, min_p 0.05 and all adapters on."""

    adapters: Sequence[dict[str, Any]]

    def _id_of(self, adapter: str) -> int:
        # A Windows path also splits at forward slashes, so this suits a server on either system.
        paths = {each["id"]: PureWindowsPath(each["path"]) for each in self.adapters}
        found = [
            number
            for number, path in paths.items()
            if adapter in (str(number), path.name, path.stem) or PureWindowsPath(adapter) == path
        ]
        if len(found) != 1:
            loaded = ", ".join(f"{path.stem} (id {number})" for number, path in paths.items())
            raise NotServed(
                f"llama-server has {len(found)} adapters named '{adapter}'. It has: "
                f"{loaded or 'none'}. Start it with --lora FILE, and give that file's name or id."
            )
        return found[0]

    def require(self, adapter: str | None) -> None:
        if adapter:
            self._id_of(adapter)

    def body(self, request: Request) -> dict[str, Any]:
        body = super().body(request) | _uncut(request)
        body |= {"model": self.model, "top_k": 0, "repeat_penalty": 1.0}
        if self.adapters:
            chosen = self._id_of(request.adapter) if request.adapter else None
            body["lora"] = [
                {"id": each["id"], "scale": float(each["id"] == chosen)} for each in self.adapters
            ]
            body["cache_prompt"] = False  # Its prompt cache has leaked between adapters.
        if request.one_of:
            body["grammar"] = "root ::= " + " | ".join(map(json.dumps, request.one_of))
        return body
