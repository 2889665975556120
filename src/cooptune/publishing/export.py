"""`export`: the adapter merged into its base, as a transformers model or as GGUF."""

import logging
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from cooptune.models.local.chat import ChatFormat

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
    chat = base.chat_of(adapter)
    if config.format == "gguf":
        from cooptune.models.gguf import writing

        writing.require_convertible(base.architecture, chat)
        if not config.merge:
            writing.require_convertible_adapter(adapter)
    require_room(
        settings, base.footprint, base.footprint.weights(False), "merging", "Use --dtype bfloat16"
    )
    whole = _merged(attach_adapter(base.load(), adapter, "merged")) if config.merge else base.load()
    output.resolve().parent.mkdir(parents=True, exist_ok=True)
    with replacing(output.resolve()) as scratch:
        if config.format == "gguf":
            _save_gguf(whole, chat, None if config.merge else adapter, config.dtype, scratch)
        else:
            whole.generation_config.eos_token_id = sorted(chat.stop_ids)
            chat.tokenizer.chat_template = chat.template
            whole.save_pretrained(scratch)
            chat.tokenizer.save_pretrained(scratch)
    return output


def _save_gguf(
    model: Any, chat: "ChatFormat", adapter: Path | None, dtype: str, folder: Path
) -> None:
    """`adapter` is one that has not been merged."""
    from cooptune.models.gguf.modelfile import modelfile
    from cooptune.models.gguf.writing import write_adapter, write_model

    folder.mkdir()
    files = {"FROM": "base.gguf", "ADAPTER": "adapter.gguf"} if adapter else {"FROM": "model.gguf"}
    write_model(model, chat, folder / files["FROM"], dtype)
    if adapter:
        write_adapter(adapter, model.config, folder / files["ADAPTER"])
    (folder / "Modelfile").write_text(modelfile(files, chat), encoding="utf-8")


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
