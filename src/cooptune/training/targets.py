"""Choosing the layers that get an adapter, from the model's own, and attaching it."""

from dataclasses import dataclass
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import Linear as LoraLinear
from transformers.pytorch_utils import Conv1D

from cooptune._core.errors import CooptuneError
from cooptune.training.config import ALL_LINEAR, LoraSettings
from cooptune.training.lean_lora import LeanLinear

_ROUTERS = {"gate", "router", "shared_expert_gate"}
"""Adapting the choice of experts is known to unsettle training, so it has to be asked for."""


@dataclass(frozen=True)
class Targets:
    """The layers that get an adapter, by full name. They are in the text blocks, never vision."""

    layers: list[str]
    experts: list[str]
    """Weights that hold all of a block's experts in one tensor."""
    blocks: list[int] | None
    short_names_suffice: bool
    """No other layer has the same last name as a target."""

    @classmethod
    def of(cls, model: Any, lora: LoraSettings) -> "Targets":
        prefix, count = _text_blocks(model)
        blocks = list(range(count))[-(lora.top_blocks or count) :]
        inside = tuple(f"{prefix}.{block}." for block in blocks)
        modules = dict(model.named_modules())
        linear = [
            name
            for name, module in modules.items()
            if name.startswith(inside) and isinstance(module, torch.nn.Linear | Conv1D)
        ]
        experts = [
            name
            for name, weight in model.named_parameters()
            if name.startswith(inside) and ".experts." in name and weight.dim() == 3
        ]
        if lora.target_modules == [ALL_LINEAR]:
            layers = [name for name in linear if not _ROUTERS & set(name.split("."))]
        else:
            embedding = model.get_input_embeddings()
            linear += [name for name, module in modules.items() if module is embedding]
            _require_matches(lora.target_modules, [*linear, *experts])
            layers = [name for name in linear if _is_among(name, lora.target_modules)]
            experts = [name for name in experts if _is_among(name, lora.target_modules)]
        short = {_last(name) for name in layers}
        skipped = tuple(f"{prefix}.{block}." for block in range(blocks[0]))
        alike = {name for name in modules if _last(name) in short and not name.startswith(skipped)}
        suffice = alike == set(layers) and all(name.startswith(inside) for name in layers)
        return cls(layers, experts, blocks if lora.top_blocks else None, suffice and not experts)

    def peft_config(self, lora: LoraSettings) -> LoraConfig:
        short = self.short_names_suffice
        return LoraConfig(
            task_type="CAUSAL_LM",
            r=lora.r,
            lora_alpha=lora.alpha,
            lora_dropout=0 if self.experts else lora.dropout,  # peft has none for experts.
            target_modules=sorted(set(map(_last, self.layers))) if short else self.layers,
            target_parameters=self.experts or None,
            layers_to_transform=self.blocks if short else None,
        )


def with_adapter(model: Any, config: LoraConfig, dropout: float, *, lean: bool) -> Any:
    """The model with a new LoRA attached. `lean` uses our own faster layer for it."""
    try:
        tuned = get_peft_model(model, config)
    except ValueError as error:
        raise CooptuneError(
            f"peft cannot adapt {model.name_or_path}: {str(error).split('. ')[0]}. Name other "
            "layers in lora.target_modules."
        ) from None
    for layer in [each for each in tuned.modules() if isinstance(each, LoraLinear)]:
        if dropout != config.lora_dropout:
            layer.lora_dropout[tuned.active_adapter] = torch.nn.Dropout(dropout)
        if lean and type(layer) is LoraLinear and isinstance(layer.base_layer, torch.nn.Linear):
            layer.__class__ = LeanLinear
    return tuned


def _text_blocks(model: Any) -> tuple[str, int]:
    """The name of the list of the text model's blocks, and their number."""
    own = {id(module) for module in model.get_decoder().modules()}
    lists = [
        (name, len(module))
        for name, module in model.named_modules()
        if id(module) in own and isinstance(module, torch.nn.ModuleList)
    ]
    count = model.config.get_text_config().num_hidden_layers
    return next((found for found in lists if found[1] == count), lists[0])


def _last(name: str) -> str:
    return name.rpartition(".")[2]


def _is_among(name: str, targets: list[str]) -> bool:
    return any(f".{name}".endswith(f".{target}") for target in targets)


def _require_matches(targets: list[str], names: list[str]) -> None:
    if unmatched := [each for each in targets if not any(_is_among(n, [each]) for n in names)]:
        raise CooptuneError(
            f"lora.target_modules: this model has no {' or '.join(unmatched)} that can be adapted. "
            f"Choose from {', '.join(dict.fromkeys(map(_last, names)))}, or use all-linear."
        )
