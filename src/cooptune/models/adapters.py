"""Finding a PEFT adapter, and what its files say. They may be anyone's, so they are only data."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from cooptune._core.errors import CooptuneError
from cooptune._core.hub import TOKENIZER_FILES, digest_of, explain_download, refuse_lfs_pointers
from cooptune._core.storage.files import read_json, sha256
from cooptune._core.storage.folder import Manifest
from cooptune.models.config import ModelConfig

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
_PICKLED_WEIGHTS = "adapter_model.bin"
_NOT_IN_OUTPUT = ("base_model_name_or_path", "revision", "peft_version", "inference_mode")
_UNSUPPORTED = {
    "num_virtual_tokens": "adds virtual tokens to the prompt, as prompt tuning does",
    "adapter_len": "adds virtual tokens to the prompt, as an adaption prompt does",
    "alora_invocation_tokens": "acts only after certain tokens (aLoRA)",
    "adapters": "names other adapters to fetch (X-LoRA)",
    "megatron_config": "names Python code to import (megatron_config)",
}


def find_adapter(name: str) -> Path:
    """The folder of a PEFT adapter, given that folder, a run's folder or a Hub id."""
    folder = Path(name)
    if not folder.exists() and not folder.parent.parts:
        raise CooptuneError(f"The adapter folder {name} does not exist. Check the path.")
    if not folder.exists():
        from huggingface_hub import snapshot_download

        wanted = ["adapter_*", "README.md", *TOKENIZER_FILES]
        try:
            folder = Path(snapshot_download(name, allow_patterns=wanted))
        except (OSError, ValueError) as error:
            raise explain_download("adapter", name, error) from None
    for place in (folder, folder / "adapter"):
        if (place / ADAPTER_CONFIG).is_file() and (place / ADAPTER_WEIGHTS).is_file():
            refuse_lfs_pointers([place / ADAPTER_WEIGHTS, *tokenizer_files(place)])
            return place
        if (place / _PICKLED_WEIGHTS).is_file():
            raise CooptuneError(
                f"{name} has its weights in {_PICKLED_WEIGHTS}, a pickle, which cooptune does not "
                f"open. Load it with peft, and `save_pretrained` will write {ADAPTER_WEIGHTS}."
            )
    raise CooptuneError(
        f"{name} holds no adapter ({ADAPTER_CONFIG} and {ADAPTER_WEIGHTS}). "
        "Give the folder that a finished `cooptune train` wrote."
    )


def peft_settings(adapter: Path) -> dict[str, Any]:
    """The content of an adapter's `adapter_config.json`."""
    settings = read_json(adapter / ADAPTER_CONFIG)
    if not isinstance(settings, dict) or "peft_type" not in settings:
        raise CooptuneError(f"{adapter / ADAPTER_CONFIG} is not peft's: it has no peft_type.")
    return settings


def require_supported(adapter: Path) -> None:
    """Refuse the kinds of adapter that do more than change the model's layers."""
    settings = peft_settings(adapter)
    for key, what in _UNSUPPORTED.items():
        if settings.get(key):
            raise CooptuneError(
                f"The adapter {adapter} {what}, which cooptune does not support. Use one that "
                "changes the model's layers, such as a LoRA."
            )


def tokenizer_files(adapter: Path) -> list[Path]:
    """The files of an adapter's own tokenizer or chat template, if it has any."""
    return [adapter / name for name in TOKENIZER_FILES if (adapter / name).is_file()]


def settings_digest(adapter: Path) -> str:
    """A hash of all that changes an adapter's output, apart from its weights."""
    settings = {
        # peft writes its sets of layer names in any order.
        key: sorted(value, key=str) if isinstance(value, list) else value
        for key, value in peft_settings(adapter).items()
        if key not in _NOT_IN_OUTPUT and value is not None
    }
    return digest_of(tokenizer_files(adapter), json.dumps(settings, sort_keys=True))


def training_record(adapter: Path) -> dict[str, Any]:
    """The `prompt` settings and `games` that cooptune trained it on, from its manifest or card."""
    if manifest := Manifest.read(adapter):
        return dict(manifest.summary)
    if not (adapter / "README.md").is_file():
        return {}
    from huggingface_hub import metadata_load

    record = (metadata_load(adapter / "README.md") or {}).get("cooptune")
    return record if isinstance(record, dict) else {}


def base_revision(adapter: Path, model: str) -> str | None:
    """The Hub revision of `model` that the adapter was trained on, if it was, and says which."""
    settings, manifest = peft_settings(adapter), Manifest.read(adapter)
    if settings.get("base_model_name_or_path") != model or Path(model).exists():
        return None
    revision = str((manifest and manifest.model_revision) or settings.get("revision") or "")
    return revision if re.fullmatch(r"(?!local-)\w[\w./-]*", revision) else None


def with_base_revision(model: ModelConfig, adapters: Iterable[Path], output: Path) -> ModelConfig:
    """`model` at the revision that the adapters were trained on, unless the user chose one. A run
    that has begun in `output` keeps its own."""
    trained = next(filter(None, (base_revision(each, model.name) for each in adapters)), None)
    if model.revision or model.is_loaded or not trained:
        return model
    return model.model_copy(update={"revision": _begun_at(model.name, output) or trained})


def _begun_at(model: str, output: Path) -> str | None:
    if not (earlier := Manifest.read(output)):
        return None
    if earlier.config.get("model", {}).get("name") == model:
        return earlier.model_revision
    for number, seat in earlier.config.get("seats", {}).items():
        if seat["model"]["name"] == model:
            return earlier.inputs[f"model in seat {number}"].rpartition(" ")[2]
    return None


def with_template_values(
    model: ModelConfig, adapters: Iterable[Path], warn: Callable[[str], None]
) -> ModelConfig:
    """`model` with the chat template's values that the adapters were trained with, unless the
    user chose some."""
    records = filter(None, map(training_record, adapters))
    trained = [record.get("chat_template_kwargs") or {} for record in records]
    if chosen := model.chat_template_kwargs:
        if any(values != chosen for values in trained):
            warn("model.chat_template_kwargs is not what the adapter was trained with.")
        return model
    if any(values != trained[0] for values in trained):
        raise CooptuneError(
            "The adapters were trained with different model.chat_template_kwargs, and one model "
            "is played with one set. Play them in separate folders, or choose that setting."
        )
    if not any(trained):
        return model
    return model.build(model.model_dump() | {"chat_template_kwargs": trained[0]})


def weight_names(adapter: Path) -> list[str]:
    """The names of an adapter's tensors. None is loaded."""
    try:
        with safe_open(adapter / ADAPTER_WEIGHTS, "numpy") as weights:
            return weights.keys()
    except SafetensorError as error:
        raise damaged(adapter, error) from None


def is_plain_lora(adapter: Path) -> bool:
    """Whether attaching it only adds layers, and leaves the base's weights as they are."""
    starts_plainly = peft_settings(adapter).get("init_lora_weights") in (True, False, "gaussian")
    return starts_plainly and all(".lora_" in name for name in weight_names(adapter))


def trained_layers(adapter: Path) -> list[str]:
    """Each kind of layer that its weights adapt, once."""
    keys = " ".join(weight_names(adapter))
    found = re.findall(r"(\w+?)(?:\.base_layer)*\.lora_(?:embedding_)?A\b", keys)
    return sorted(set(found))


def damaged(adapter: Path, error: Exception) -> CooptuneError:
    """The error for weights that cannot be read."""
    return CooptuneError(f"{adapter / ADAPTER_WEIGHTS} is damaged ({error}). Copy it again.")


def served_name(adapter: Path) -> str:
    """A name to serve an adapter under. It is from the weights, since vLLM caches by name."""
    return f"cooptune-{sha256(adapter / ADAPTER_WEIGHTS)[:12]}"
