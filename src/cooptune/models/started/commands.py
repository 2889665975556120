"""The command lines that serve a base with its adapters. The flags are those of vLLM 0.36."""

import json
import os
import shutil
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from cooptune._core.errors import CooptuneError
from cooptune.models.adapters import peft_settings, weight_names
from cooptune.models.config import ModelConfig

_PROGRAMS = {
    "vllm": ("vllm", 'In a clone of cooptune, run: pip install ".[vllm]"'),
    "llama.cpp": ("llama-server", "Install a release of llama.cpp, or build it for this machine."),
}
_VLLM_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


def program_of(kind: str) -> str:
    """Its path, in this Python's environment or else on PATH."""
    name, cure = _PROGRAMS[kind]
    places = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if not (found := shutil.which(name, path=places)):
        raise CooptuneError(f"--serve {kind} needs {name}, which is not on PATH. {cure}")
    return found


def vllm_arguments(
    config: ModelConfig, revision: str | None, adapters: Mapping[str, Path]
) -> list[str]:
    """`adapters` has each one's folder, by the name to serve it under."""
    # By default a Mistral model gets another tokenizer than it was trained with here.
    words = ["serve", config.name, "--tokenizer-mode", "hf", "--dtype", config.dtype]
    words += ["--max-model-len", "auto", "--disable-uvicorn-access-log"]
    if revision and not Path(config.name).exists():
        words += ["--revision", revision, "--tokenizer-revision", revision]
    if not adapters:
        return words
    settings = list(map(peft_settings, adapters.values()))
    rank = max(max(each["r"], 0, *(each.get("rank_pattern") or {}).values()) for each in settings)
    if rank > _VLLM_RANKS[-1]:
        raise CooptuneError(f"vLLM takes ranks up to {_VLLM_RANKS[-1]}. Use `cooptune export`.")
    words += ["--enable-lora", "--max-loras", str(len(adapters))]
    words += ["--max-lora-rank", str(next(each for each in _VLLM_RANKS if each >= rank))]
    names = (name for folder in adapters.values() for name in weight_names(folder))
    if any("lora_embedding" in name or "lm_head" in name for name in names):
        words.append("--enable-lora-embedding-modules")  # Or it leaves those parts out.
    # As NAME=PATH, a path with a comma would be misread.
    modules = ({"name": name, "path": str(folder.resolve())} for name, folder in adapters.items())
    return [*words, "--lora-modules", *map(json.dumps, modules)]


def llama_arguments(model: Path, adapters: Sequence[Path], slots: int, context: int) -> list[str]:
    """For GGUF files. Each of the `slots` works on one call, of up to `context` tokens."""
    words = ["--model", str(model), "--parallel", str(slots), "--ctx-size", str(slots * context)]
    # A slot forgets its prompt when the adapter changes, and the cache in RAM has not always.
    words += ["--cache-ram", "0", "--no-webui"]
    return words + (["--lora", ",".join(map(str, adapters))] if adapters else [])
