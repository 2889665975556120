"""The base model with the LoRA that is to be trained: a new one, or a copy of an earlier one."""

from pathlib import Path
from typing import Any

from peft import LoraConfig, set_peft_model_state_dict
from safetensors.torch import load_file
from transformers import set_seed

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune.models.adapters import ADAPTER_CONFIG, ADAPTER_WEIGHTS, find_adapter, peft_settings
from cooptune.models.local.layers import speed_up_cpu_norms
from cooptune.models.local.loading import BaseCheckpoint
from cooptune.training.config import OptimiserConfig
from cooptune.training.targets import Targets, with_adapter


def adapted_model(base: BaseCheckpoint, config: OptimiserConfig, resumed: Path | None) -> Any:
    """A PEFT model whose LoRA can be trained. The trainer loads a checkpoint's weights itself."""
    model = base.load(place=not processes.shard_weights())
    start = find_adapter(config.from_adapter) if config.from_adapter else None
    if start:
        peft_config = LoraConfig.from_pretrained(start)
        peft_config.inference_mode, peft_config.base_model_name_or_path = False, None
    else:
        peft_config = Targets.of(model, config.lora).peft_config(config.lora)
    if resumed and (resumed / ADAPTER_CONFIG).exists():  # A checkpoint keeps its own layers.
        earlier = peft_settings(resumed)
        for key in ("target_modules", "target_parameters", "layers_to_transform"):
            setattr(peft_config, key, earlier.get(key))
    if not base.config.is_loaded and not Path(base.config.name).exists():
        peft_config.revision = base.revision
    # FSDP gathers a weight only when its own module is called, which the lean layer skips.
    lean = base.fast and not getattr(model, "is_quantized", False) and not processes.shard_weights()
    lean = lean and not peft_config.use_dora and not peft_config.lora_bias
    if lean:
        speed_up_cpu_norms(model)
    set_seed(config.seed)  # Before LoRA draws its first weights.
    dropout = peft_config.lora_dropout if start else config.lora.dropout
    tuned = with_adapter(model, peft_config, dropout, lean=lean)
    if start:
        _take_weights(tuned, start, base.config.name)
    return tuned


def _take_weights(tuned: Any, start: Path, model: str) -> None:
    try:
        report = set_peft_model_state_dict(tuned, load_file(start / ADAPTER_WEIGHTS))
        fits = not report.unexpected_keys and not any("lora_" in k for k in report.missing_keys)
    except RuntimeError:  # Some shape differs.
        fits = False
    if not fits:
        raise CooptuneError(
            f"The adapter {start} does not fit {model}. Give the model that it was trained on."
        )
