"""What this machine can run, and how much memory a model needs on it."""

import copy
import logging
import os
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers

from cooptune._core.errors import CooptuneError, needs_extra
from cooptune.models.config import ModelConfig

log = logging.getLogger(__name__)

GB = 1e9
MOST_PARAMETERS_ON_CPU = 3e9


def pick_device(config: ModelConfig) -> torch.device:
    """The device that the settings ask for, or the best that is here."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    kind = next(filter(present.get, present)) if config.device == "auto" else config.device
    if not present[kind]:
        reason = why_no_gpu() if kind == "cuda" else "torch cannot find one here"
        raise CooptuneError(f"model.device is {kind}, but {reason}. Or use model.device=auto.")
    if kind == "cuda":
        device = torch.device(kind, int(os.environ.get("LOCAL_RANK", "0")))
        _require_kernels(device)
        return device
    return torch.device(kind)


def why_no_gpu() -> str:
    """Why torch sees no GPU: a missing card, or one that it cannot use."""
    if not shutil.which("nvidia-smi"):
        return "this machine has no GPU, or no NVIDIA driver for it"
    if not torch.version.cuda:
        return (
            f"torch {torch.__version__} is a build without CUDA, so it cannot use this machine's "
            "GPU. Install a CUDA build from https://pytorch.org/get-started/locally"
        )
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides this machine's GPU. Unset it"
    return (
        f"torch {torch.__version__} needs a driver for CUDA {torch.version.cuda}, and cannot start "
        "this machine's. Compare what `nvidia-smi` prints; then update the driver, or install a "
        "torch that was built for its CUDA"
    )


def _require_kernels(device: torch.device) -> None:
    major, minor = torch.cuda.get_device_capability(device)
    built_for = [int(re.sub(r"\D", "", name)) for name in torch.cuda.get_arch_list()]
    if not torch.version.hip and built_for and 10 * major + minor < min(built_for):
        raise CooptuneError(
            f"torch {torch.__version__} has no kernels for a {torch.cuda.get_device_name(device)}. "
            "Install a torch that was built for an older CUDA, or set model.device=cpu."
        )


def takes_fast_paths(config: ModelConfig, device: torch.device, dtype: torch.dtype) -> bool:
    """Whether to use our own attention and layers.

    By default they are used only as they have been run, which on CUDA is unquantised bfloat16.
    """
    if config.fast != "auto":
        return config.fast
    return device.type != "cuda" or (dtype == torch.bfloat16 and not config.load_in_4bit)


def model_class(architecture: Any) -> Any:
    """The class that loads it to continue text, or None if there is none."""
    if type(architecture) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForCausalLM
    sees_images = type(architecture) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    writes = type(architecture.get_text_config()) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    return transformers.AutoModelForImageTextToText if sees_images and writes else None


def cpu_has_bfloat16() -> bool:
    """Whether this CPU has instructions for bfloat16. Without them torch emulates it."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def pick_dtype(config: ModelConfig, device: torch.device) -> torch.dtype:
    """The precision that the settings ask for, or the fastest that is safe on this device."""
    if config.dtype != "auto":
        return getattr(torch, config.dtype)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        native = cpu_has_bfloat16()
    # Emulated bfloat16 is several times slower than float32.
    return torch.bfloat16 if native else torch.float32


def free_memory(device: torch.device) -> int:
    """The bytes that this process may still take on the device."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    available = psutil.virtual_memory().available
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text().strip()).isdigit():
        available = min(available, int(limit) - psutil.Process().memory_info().rss)
    return available // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def is_out_of_memory(error: Exception) -> bool:
    """Whether an error from torch means that memory ran out, on any device."""
    # Only CUDA has an exception class for it.
    return any(words in str(error) for words in ("out of memory", "can't allocate memory"))


@dataclass(frozen=True)
class Footprint:
    """Estimated bytes, from an architecture's config alone."""

    architecture: Any
    dtype: torch.dtype

    @cached_property
    def skeleton(self) -> Any:
        """The model with its layers and no weights."""
        with torch.device("meta"):
            return model_class(self.architecture).from_config(copy.deepcopy(self.architecture))

    def parameters(self) -> int:
        return self.skeleton.num_parameters()

    def weights(self, in_4bit: bool) -> float:
        if not in_4bit:
            return self.parameters() * self.dtype.itemsize
        embeddings = 2 * self._text.vocab_size * self._text.hidden_size
        # bitsandbytes leaves stacked experts as they are.
        stacked = sum(each.numel() for each in self.skeleton.parameters() if each.dim() == 3)
        return 0.55 * (self.parameters() - stacked) + (embeddings + stacked) * self.dtype.itemsize

    def cache(self, tokens: int) -> float:
        return 2 * self._key_width * self.dtype.itemsize * tokens

    @cached_property
    def _key_width(self) -> int:
        """Summed over the layers, which may differ."""
        total = 0
        for layer in self._text.per_layer_config:
            heads = layer.num_attention_heads
            head_size = getattr(layer, "head_dim", None) or layer.hidden_size // heads
            total += (getattr(layer, "num_key_value_heads", None) or heads) * head_size
        return total

    def activations(self, tokens: int, checkpointed: bool) -> float:
        """What a LoRA backward pass holds. The factors count the tensors that a layer saves."""
        hidden, layers = self._text.hidden_size, self._text.num_hidden_layers
        inner = getattr(self._text.per_layer_config[-1], "intermediate_size", None) or 4 * hidden
        layer = 20 * hidden + 5 * inner
        values = layers * hidden + 2 * layer if checkpointed else layers * layer
        return tokens * (values * self.dtype.itemsize + 8 * self._text.vocab_size)

    @property
    def _text(self) -> Any:
        return self.architecture.get_text_config()


def needs_a_gpu(config: ModelConfig, footprint: Footprint) -> bool:
    """Whether it would fall to a CPU that nobody chose, and that would never finish."""
    falls_to_cpu = (config.device, pick_device(config).type) == ("auto", "cpu")
    return falls_to_cpu and footprint.parameters() > MOST_PARAMETERS_ON_CPU


def require_room(
    config: ModelConfig, footprint: Footprint, needed: float, purpose: str, cure: str = ""
) -> None:
    """Refuse work that needs more bytes than the device has, or that a CPU would never finish."""
    if config.load_in_4bit:
        with needs_extra("qlora"):
            import bitsandbytes  # noqa: F401
    if not config.check_memory or config.is_loaded:
        return
    device = pick_device(config)
    parameters = footprint.parameters()
    if needs_a_gpu(config, footprint):
        raise CooptuneError(
            f"{config.name} has {parameters / 1e9:.1f}B parameters and {why_no_gpu()}. On a CPU, "
            f"{purpose} would take days or weeks. Use a GPU, or a small model as the quickstart "
            "recipe does. To insist, set model.device=cpu."
        )
    if (config.device, device.type) == ("auto", "cpu") and shutil.which("nvidia-smi"):
        log.warning("Running on the CPU: %s.", why_no_gpu())
    if needed > (free := free_memory(device)):
        smaller = "a smaller model" if config.load_in_4bit else "model.load_in_4bit=true"
        cure = cure or f"To try anyway, set model.check_memory=false. Otherwise use {smaller}"
        raise CooptuneError(
            f"{config.name} needs about {needed / GB:.1f} GB for {purpose}, and {free / GB:.1f} GB "
            f"is free on {device.type}. {cure}, or a machine with more memory free."
        )
