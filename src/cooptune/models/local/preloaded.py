"""A transformers model that the caller has already loaded. It is borrowed, and never changed."""

import copy
import hashlib
import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import torch
from transformers import AutoTokenizer

from cooptune._core.errors import CooptuneError
from cooptune._core.given import GIVEN_PREFIX, Given
from cooptune.models.adapters import is_plain_lora
from cooptune.models.config import LOADED, ModelConfig
from cooptune.models.local.chat import ChatFormat
from cooptune.models.local.loading import TOKENIZER_OPTIONS, BaseCheckpoint
from cooptune.models.local.machine import model_class, takes_fast_paths

SUMMED_TOGETHER = 1 << 22
"""Bytes of a tensor that give one number of the fingerprint."""


def open_base(config: ModelConfig) -> BaseCheckpoint:
    """The base model that these settings name or hold. No weights are fetched yet."""
    if config.name.startswith(GIVEN_PREFIX):
        name = config.name.removeprefix(GIVEN_PREFIX)
        raise CooptuneError(f"model: {name} was passed as a loaded model. Pass it again.")
    return PreloadedBase(config) if config.is_loaded else BaseCheckpoint(config)


def with_lora_as_its_own(tuned: Any) -> Any:
    """A PEFT model as a plain one, of which its LoRA layers are simply a part."""
    model = copy.copy(tuned.get_base_model())
    vars(model).pop("peft_config", None)
    return model


class PreloadedBase(BaseCheckpoint):
    """Hands out copies of the caller's model that share its weights, and so take no memory."""

    def __init__(self, config: ModelConfig) -> None:
        self._model, self._tokenizer = cast(Given, config.name).value
        self.config, self.device, self.dtype = config, self._model.device, self._model.dtype
        self._require_usable()
        as_loaded = config.model_copy(update={"load_in_4bit": self.is_quantised})
        self.fast = takes_fast_paths(as_loaded, self.device, self.dtype)

    def _require_usable(self) -> None:
        if getattr(self._model, "peft_config", None):
            raise CooptuneError(
                "The loaded model has an adapter attached, so it is not the base. Save the adapter "
                "with `save_pretrained`, and give its folder as `adapter` beside the base model."
            )
        if not model_class(self.architecture) or not self._model.can_generate():
            raise CooptuneError(
                f"A {type(self._model).__name__} does not continue text. Load the model with "
                "AutoModelForCausalLM."
            )
        actual = {"device": self.device.type, "dtype": str(self.dtype).removeprefix("torch.")}
        for key, value in actual.items():
            if (wanted := getattr(self.config, key)) not in ("auto", value):
                raise CooptuneError(f"model.{key} is {wanted}, but the loaded model's is {value}.")

    @cached_property
    def architecture(self) -> Any:
        return self._model.config

    def memory_to_train(self, tokens: int, *, checkpointed: bool) -> float:
        return self.footprint.activations(tokens, checkpointed)

    @cached_property
    def revision(self) -> str:
        """A fingerprint, since the caller may have changed the model after loading it."""
        described = self.architecture.to_diff_dict() | {"transformers_version": None}
        described["chat"] = [self.chat.tokenizer.chat_template, len(self.chat.tokenizer)]
        digest = hashlib.sha256(json.dumps(described, sort_keys=True, default=str).encode())
        for weights in self._model.parameters():
            # Sums of bytes are exact, and so the same on any device and any number of threads.
            as_bytes = weights.data.contiguous().flatten().view(torch.uint8)
            sums = torch.stack([part.sum() for part in as_bytes.split(SUMMED_TOGETHER)])
            digest.update(sums.cpu().numpy().tobytes() + as_bytes[:64].cpu().numpy().tobytes())
        return LOADED + digest.hexdigest()[:16]

    @cached_property
    def chat(self) -> ChatFormat:
        if self._tokenizer is not None:
            return self._chat_format(copy.deepcopy(self._tokenizer))  # Training sets its padding.
        if not self._model.name_or_path:
            raise CooptuneError("The loaded model does not say where it is from. Give `tokenizer`.")
        return self._chat_format(self._fetch(AutoTokenizer, **TOKENIZER_OPTIONS))

    def _generation_config(self) -> Any:
        return self._model.generation_config

    def load(self, *, place: bool = True) -> Any:
        shared = {id(weights): copy.copy(weights) for weights in self._model.parameters()}
        return self._prepared(copy.deepcopy(self._model, shared))

    def load_for(self, adapters: Iterable[Path]) -> Any:
        if all(map(is_plain_lora, adapters)):
            return self.load()
        return self._prepared(copy.deepcopy(self._model))  # They may write to the base's weights.
