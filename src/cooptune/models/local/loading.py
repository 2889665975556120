"""Finding and loading a local model, with a message for each way that can fail."""

import hashlib
import logging
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import transformers
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer, GenerationConfig
from transformers.utils import find_adapter_config_file

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.hub import (
    TOKENIZER_FILES,
    VOCABULARY_FILES,
    digest_of,
    explain_download,
    refuse_lfs_pointers,
)
from cooptune._core.storage.folder import DETAIL
from cooptune.models.adapters import ADAPTER_CONFIG, tokenizer_files
from cooptune.models.config import ModelConfig
from cooptune.models.local._compat import attention_of
from cooptune.models.local.attention import UNGROUPED, has_flash
from cooptune.models.local.chat import ChatFormat
from cooptune.models.local.machine import (
    Footprint,
    model_class,
    pick_device,
    pick_dtype,
    takes_fast_paths,
)

log = logging.getLogger(__name__)

# With mistral-common installed, transformers prefers its tokenizer, which has no chat template.
TOKENIZER_OPTIONS = {"trust_remote_code": False, "mistral_format": False}


class BaseCheckpoint:
    """A base model on the Hub or on disk. Each part is fetched when it is first needed."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.device = pick_device(config)
        self.dtype = pick_dtype(config, self.device)
        self.fast = takes_fast_paths(config, self.device, self.dtype)

    @contextmanager
    def _fetching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, SafetensorError) as error:
            raise explain_download("model", self.config.name, error) from None

    def _fetch(self, loader: Any, **options: Any) -> Any:
        with self._fetching():
            return loader.from_pretrained(
                self.config.name, revision=self.config.revision, **options
            )

    @cached_property
    def architecture(self) -> Any:
        architecture = self._fetch(AutoConfig, trust_remote_code=False)
        if not model_class(architecture):
            raise CooptuneError(
                f"{self.config.name} is a {architecture.model_type} model, which does not "
                "continue text. Use a chat model, such as HuggingFaceTB/SmolLM2-135M-Instruct."
            )
        return architecture

    @cached_property
    def footprint(self) -> Footprint:
        # The class's defaults are Mistral-7B's shape, so its recipes are sized with no download.
        known = self.config.name.startswith("mistralai/Mistral-7B-")
        return Footprint(transformers.MistralConfig() if known else self.architecture, self.dtype)

    def memory_to_train(self, tokens: int, *, checkpointed: bool) -> float:
        """Estimated bytes in each process, for forward passes of this many tokens."""
        shards = processes.count() if processes.shard_weights() else 1
        weights = self.footprint.weights(self.config.load_in_4bit) / shards
        return weights + self.footprint.activations(tokens, checkpointed)

    @cached_property
    def revision(self) -> str | None:
        """The Hub commit, or for a folder a fingerprint of its weights and other files."""
        _ = self.architecture
        folder = Path(self.config.name)
        if not folder.is_dir():
            cached = try_to_load_from_cache(
                self.config.name, "config.json", revision=self.config.revision
            )
            return Path(cached).parent.name if isinstance(cached, str) else None
        names = ("config.json", "generation_config.json", *TOKENIZER_FILES)
        described = [folder / name for name in names if (folder / name).is_file()]
        rest = digest_of(described, _sampled_hash(folder.glob("pytorch_model*.bin")))
        return f"local-{_sampled_hash(folder.glob('*.safetensors'))}{DETAIL}{rest}"

    @property
    def context(self) -> int:
        return getattr(self.architecture.get_text_config(), "max_position_embeddings", 1 << 20)

    @cached_property
    def chat(self) -> ChatFormat:
        return self._chat_format(self._fetch(AutoTokenizer, **TOKENIZER_OPTIONS))

    def chat_of(self, adapter: Path) -> ChatFormat:
        """With the adapter's own tokenizer or chat template, if it brings one."""
        if not (files := tokenizer_files(adapter)):
            return self.chat
        with TemporaryDirectory() as scratch:
            # Laid over the base's, since it may bring only some of the files.
            self.chat.tokenizer.save_pretrained(scratch)
            if any(path.name in VOCABULARY_FILES for path in files):
                for name in VOCABULARY_FILES:
                    Path(scratch, name).unlink(missing_ok=True)
            template = Path(scratch, "chat_template.jinja")
            template.unlink(missing_ok=True)  # It would hide one inside tokenizer_config.json.
            for path in files:
                shutil.copyfile(path, Path(scratch, path.name))
            try:
                tokenizer = AutoTokenizer.from_pretrained(scratch, **TOKENIZER_OPTIONS)
            except (OSError, ValueError) as error:
                raise explain_download("tokenizer of", str(adapter), error) from None
        tokenizer.chat_template = tokenizer.chat_template or self.chat.tokenizer.chat_template
        return self._chat_format(tokenizer)

    def _chat_format(self, tokenizer: Any) -> ChatFormat:
        stops = self.architecture.get_text_config().eos_token_id
        if not tokenizer.chat_template:
            raise CooptuneError(
                f"{self.config.name} has no chat template. Use an instruction-tuned model, "
                "such as HuggingFaceTB/SmolLM2-135M-Instruct."
            )
        for key in self.config.chat_template_kwargs:
            if key not in str(tokenizer.chat_template):
                log.warning("The chat template of %s does not read %s.", self.config.name, key)
        with suppress(CooptuneError):  # A generation config is optional.
            stops = self._generation_config().eos_token_id or stops
        stops = [stops] if isinstance(stops, int) else stops or []
        return ChatFormat(tokenizer, stops, self.config.chat_template_kwargs)

    def _generation_config(self) -> Any:
        return self._fetch(GenerationConfig)

    @property
    def is_quantised(self) -> bool:
        """Whether its weights were saved so."""
        return bool(getattr(self.architecture, "quantization_config", None))

    def _require_own_weights(self) -> None:
        name, folder = self.config.name, Path(self.config.name)
        refuse_lfs_pointers([*folder.glob("*.safetensors"), *folder.glob("pytorch_model*.bin")])
        with self._fetching():
            if find_adapter_config_file(name, revision=self.config.revision):
                raise CooptuneError(
                    f"{name} holds an adapter ({ADAPTER_CONFIG}) beside the model, so transformers "
                    "would never load the base alone. Move the adapter's files to a folder of "
                    "their own, and give that with --adapter."
                )

    def quantization(self) -> Any:
        """How `model.load_in_4bit` quantises."""
        return transformers.BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=self.dtype,
        )

    def load(self, *, place: bool = True) -> Any:
        """The model, on its device unless `place` is false."""
        self._require_own_weights()
        model, report = self._fetch(
            model_class(self.architecture),
            dtype=self.dtype,
            device_map={"": self.device} if place else None,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # They are refused below, by name.
            **({"quantization_config": self.quantization()} if self.config.load_in_4bit else {}),
        )
        misfits = [name for name, *_ in report["mismatched_keys"]]
        _require_all_weights(self.config.name, [*report["missing_keys"], *misfits])
        return self._prepared(model)

    def load_for(self, adapters: Iterable[Path]) -> Any:
        """The model, ready to have these adapters attached."""
        return self.load()

    def _prepared(self, model: Any) -> Any:
        for module in model.modules():
            # Else one evaluation pass repacks the 4-bit weights, and later gradients are wrong.
            if hasattr(module, "support_avx512bf16_for_cpu"):
                module.support_avx512bf16_for_cpu = False
        if self.lacks_flash and attention_of(model) == "sdpa":
            model.set_attn_implementation(UNGROUPED)
        return model

    @property
    def lacks_flash(self) -> bool:
        return self.device.type == "cuda" and not has_flash(self.device, self.dtype)


def _sampled_hash(paths: Iterable[Path]) -> str:
    """Of samples, since hashing tens of gigabytes would delay every start."""
    digest = hashlib.sha256()
    for path in sorted(paths):
        with path.open("rb") as file:
            for part in range(64):
                file.seek(os.fstat(file.fileno()).st_size * part // 64)
                digest.update(file.read(4096))
    return digest.hexdigest()[:16]


def _require_all_weights(name: str, missing: Collection[str]) -> None:
    if missing:
        raise CooptuneError(
            f"{name} has no weights for {len(missing)} of its tensors, such as {min(missing)}, so "
            "they would be random. They may be saved under other names: load the model with the "
            "code that saved it, and save it with `save_pretrained`."
        )
