"""`export`: the adapter merged into its base, as an ordinary transformers model."""

import logging
import warnings
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.files import replacing
from cooptune.models.adapters import (
    base_revision,
    find_adapter,
    peft_settings,
    with_template_values,
)
from cooptune.models.config import ModelConfig
from cooptune.publishing.config import ExportConfig

log = logging.getLogger(__name__)


def export(name: str, config: ExportConfig, output: Path) -> Path:
    """Merge the adapter `name` into its base, save that with its tokenizer, and return `output`."""
    adapter = find_adapter(name)
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise CooptuneError(f"{output} is not an empty folder, so it is left alone. Use another.")
    model = config.model or peft_settings(adapter).get("base_model_name_or_path")
    if not model:
        raise CooptuneError(f"{name} does not name its base model. Give it with --model.")

    from cooptune.models.local.attaching import attach_adapter
    from cooptune.models.local.loading import BaseCheckpoint
    from cooptune.models.local.machine import require_room

    # Never the 4-bit weights of a QLoRA run: merging would quantise the adapter away.
    revision = base_revision(adapter, model)
    settings = ModelConfig(name=model, revision=revision, device="cpu", dtype=config.dtype)
    base = BaseCheckpoint(settings := with_template_values(settings, [adapter], log.warning))
    if base.is_quantised:
        raise CooptuneError(f"{model} is quantised. Give the original weights with --model.")
    require_room(
        settings, base.footprint, base.footprint.weights(False), "merging", "Use --dtype bfloat16"
    )
    merged, chat = _merged(attach_adapter(base.load(), adapter, "merged")), base.chat_of(adapter)
    merged.generation_config.eos_token_id = sorted(chat.stop_ids)
    if values := settings.chat_template_kwargs:
        template = chat.tokenizer.get_chat_template()
        chat.tokenizer.chat_template = _as_defaults(values) + template
    output.resolve().parent.mkdir(parents=True, exist_ok=True)
    with replacing(output.resolve()) as scratch:
        merged.save_pretrained(scratch)
        chat.tokenizer.save_pretrained(scratch)
    return output


def _as_defaults(values: dict[str, Any]) -> str:
    """Jinja that gives a template the values that it was trained with, unless a caller does."""
    return "".join(
        f"{{%- set {name} = {name} if {name} is defined else {value!r} %}}"
        for name, value in values.items()
        if name.isidentifier()
    )


def _merged(tuned: Any) -> Any:
    """An adapter on a tied embedding or head changes only that one, so the two are parted."""
    import torch

    head = tuned.get_output_embeddings()
    head = getattr(head, "base_layer", head)
    if type(head) is torch.nn.Linear:
        head.weight = torch.nn.Parameter(head.weight.detach().clone())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*tie")  # peft's, of what is put right here.
        merged = tuned.merge_and_unload(safe_merge=True)
    embedding, head = merged.get_input_embeddings(), merged.get_output_embeddings()
    configs = [merged.config, merged.config.get_text_config()]
    is_tied = torch.equal(embedding.weight, head.weight)
    if is_tied and getattr(merged.config, "tie_word_embeddings", False):
        head.weight = embedding.weight
    else:
        for config in configs:
            config.tie_word_embeddings = False
    return merged
