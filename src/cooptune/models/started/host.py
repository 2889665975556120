"""A model whose files are read here, as a local one's are, and which our own servers run."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from huggingface_hub import cached_assets_path

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.hub import digest_of
from cooptune._core.storage.files import replacing
from cooptune.models.adapters import find_adapter, require_supported, served_name
from cooptune.models.config import ModelConfig
from cooptune.models.interface import Model, Reply, Request, Unreachable, user_message
from cooptune.models.local.loading import BaseCheckpoint
from cooptune.models.local.machine import pick_device
from cooptune.models.local.model import require_context
from cooptune.models.scheduler import Task
from cooptune.models.served.model import ServedModel, answers_otherwise
from cooptune.models.started.commands import llama_arguments, program_of, vllm_arguments
from cooptune.models.started.servers import Server, free_ports, wait_for

log = logging.getLogger(__name__)

LLAMA_SLOTS = 8
LLAMA_CONTEXT = 8192
"""Tokens for each slot, or half of that more than the longest prompt."""
GGUF_VERSION = 1
"""Raise it with any change to what is written, so that kept files are made again."""


class StartedHost:
    """A server for each visible GPU. They start with the first model, and end with `close`."""

    def __init__(self, config: ModelConfig) -> None:
        self.config, self._kind = config, str(config.serve)
        is_chosen = config.dtype != "auto" or self._kind == "vllm"
        self._dtype = config.dtype if is_chosen else "float16"
        self._base = BaseCheckpoint(
            config.model_copy(update={"device": "cpu", "dtype": self._dtype})
        )
        self._longest = 0
        self._folders: dict[str, Path] = {}
        self._names: dict[str, str] = {}
        self._servers: list[Server] = []
        self._running = ExitStack()

    @property
    def revision(self) -> str | None:
        return self._base.revision

    @property
    def back_end(self) -> str:
        return f"{self._kind} {self._dtype}"

    def adapter_folder(self, name: str) -> Path:
        if name not in self._folders:
            require_supported(folder := find_adapter(name))
            turn = user_message("Your move?")
            if self._base.chat_of(folder).prompt_ids(turn) != self._base.chat.prompt_ids(turn):
                raise CooptuneError(
                    f"{name} has a tokenizer or chat template of its own, and a server has one for "
                    "all arms. Drop --serve, or merge it with `cooptune export`."
                )
            if self._kind == "llama.cpp":
                _gguf().require_convertible_adapter(folder)
            self._folders[name] = folder
        return self._folders[name]

    def check(self, prompts: Iterable[str]) -> None:
        program_of(self._kind)
        if processes.count() > 1:
            raise CooptuneError("--serve uses every GPU by itself. Drop `accelerate launch`.")
        if self.config.load_in_4bit:
            raise CooptuneError(
                "--serve runs the unquantised base. Set model.load_in_4bit=false, or in a recipe "
                "eval.model.load_in_4bit=false."
            )
        if self._kind == "llama.cpp":
            _gguf().require_convertible(self._base.architecture, self._base.chat)
        for prompt in prompts:
            self._longest = max(
                self._longest, len(self._base.chat.prompt_ids(user_message(prompt)))
            )
        require_context(self._base, self._longest)

    def start(self, adapters: Sequence[str] = ()) -> Model:
        if not self._servers:
            self._names = {name: served_name(self.adapter_folder(name)) for name in adapters}
            self._launch({own: self.adapter_folder(name) for name, own in self._names.items()})
        calling: dict[str, Any] = {
            "base_url": [f"{server.root}/v1" for server in self._servers],
            "server": self._kind,
            "api_key_env": None,
            # No network and no rate limit lies between, so a fault will not pass.
            "retries": 2,
            "allow_empty": True,
        }
        if self._kind == "llama.cpp":
            calling["concurrency"] = self._slots
            calling["extra_body"] = {"cache_prompt": True} | self.config.extra_body
        return _StartedModel(self.config.model_copy(update=calling), self._names, self._servers)

    @property
    def _slots(self) -> int:
        return min(self.config.concurrency, LLAMA_SLOTS)

    def _launch(self, adapters: Mapping[str, Path]) -> None:
        scratch = Path(self._running.enter_context(TemporaryDirectory(prefix="cooptune-")))
        if self._kind == "vllm":
            arguments = vllm_arguments(self.config, self.revision, adapters)
        else:
            files = [scratch / f"{name}.gguf" for name in adapters]
            for folder, path in zip(adapters.values(), files, strict=True):
                _gguf().write_adapter(folder, self._base.architecture, path)
            wanted = max(LLAMA_CONTEXT, self._longest + LLAMA_CONTEXT // 2)
            context = min(wanted, self._base.context)
            arguments = llama_arguments(self._base_as_gguf(), files, self._slots, context)
            arguments += ["--threads", str(torch.get_num_threads())]
        torch.cuda.empty_cache()  # Training may just have ended.
        command, gpus = [program_of(self._kind), *arguments], visible_gpus(self.config)
        for gpu, port in zip(gpus, free_ports(len(gpus)), strict=True):
            self._servers.append(Server(command, gpu, port, scratch / f"{port}.log"))
            self._running.callback(self._servers[-1].stop)
        wait_for(self._servers, self._kind)

    def _base_as_gguf(self) -> Path:
        """Kept in Hugging Face's cache, so that only the first run converts it."""
        values = [GGUF_VERSION, self.config.name, self.revision, self._dtype]
        key = digest_of([], repr([*values, self.config.chat_template_kwargs]))
        path = cached_assets_path("cooptune", "gguf") / f"{key}.gguf"
        if not path.exists():
            log.info("Converting %s for llama.cpp, to %s.", self.config.name, path)
            with replacing(path) as scratch:
                _gguf().write_model(self._base.load(), self._base.chat, scratch, self._dtype)
        return path

    def probe(self, model: Any, adapter: str, prompt: str) -> Task[bool]:
        return answers_otherwise(model, self.config.name, adapter, prompt)

    def plays_apart(self, model: Any, adapter: str) -> bool:
        return False

    def close(self) -> None:
        self._servers = []
        self._running.close()


def visible_gpus(config: ModelConfig) -> Sequence[str | None]:
    """Each server's value of CUDA_VISIBLE_DEVICES. With no GPU there is one server."""
    if pick_device(config).type != "cuda":
        return ["" if config.device == "cpu" else None]
    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else list(map(str, range(count)))


def _gguf() -> Any:
    """Only llama.cpp needs its extra."""
    from cooptune.models.gguf import writing

    return writing


class _StartedModel(ServedModel):
    """Knows adapters by the user's names for them, and can say why a server fell silent."""

    def __init__(
        self, config: ModelConfig, names: Mapping[str, str], servers: Sequence[Server]
    ) -> None:
        super().__init__(config, names.values())
        self._names, self._servers = names, servers

    def ask(self, server: int, request: Request) -> Reply:
        adapter = request.adapter and self._names[request.adapter]
        try:
            return super().ask(server, replace(request, adapter=adapter))
        except Unreachable:
            raise self._servers[server].failure("stopped answering") from None
