"""Attaching adapters to a loaded model, without letting one change the base or another arm."""

import gc
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from cooptune._core.errors import CooptuneError
from cooptune.models.adapters import ADAPTER_WEIGHTS, damaged, require_supported
from cooptune.models.local._compat import attention_of
from cooptune.models.local.layers import speed_up_cpu_norms, speed_up_cpu_products
from cooptune.models.local.loading import BaseCheckpoint

log = logging.getLogger(__name__)


def attach_adapter(model: Any, folder: Path, name: str) -> Any:
    """`model` as a PEFT model with this adapter added. Weights that do not fit are an error."""
    from peft import PeftModel

    require_supported(folder)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*adapter keys")  # They are refused below.
            if not isinstance(model, PeftModel):
                _match_vocabulary(model, folder)
                model = PeftModel.from_pretrained(model, folder, name, autocast_adapter_dtype=False)
            # Only this call reports on the weights, so a first adapter is read twice.
            report = model.load_adapter(folder, name, autocast_adapter_dtype=False)
    except SafetensorError as error:
        raise damaged(folder, error) from None
    except (RuntimeError, ValueError) as error:
        problem = " ".join(str(error).split())[:200]
    else:
        if not (problem := _unmatched(model, report)):
            return model
    raise CooptuneError(
        f"The adapter {folder} does not fit {model.name_or_path}: {problem}. Give the model that "
        "it was trained on."
    )


def _unmatched(model: Any, report: Any) -> str:
    """In words: a weight that only the model, or only the adapter's file, has."""
    weights = dict(model.named_parameters(remove_duplicate=False))
    # A weight that layers share, as in VB-LoRA, is saved under only one of its names.
    loaded = {id(each) for key, each in weights.items() if key not in report.missing_keys}
    if missing := [key for key in report.missing_keys if id(weights.get(key)) not in loaded]:
        return f"it has no {missing[0]}"
    return next((f"the model has no {key}" for key in report.unexpected_keys), "")


def _match_vocabulary(model: Any, folder: Path) -> None:
    """An adapter that added tokens brings the whole of its longer embedding."""
    embedding = model.get_input_embeddings()
    own = next(name for name, module in model.named_modules() if module is embedding)
    with safe_open(folder / ADAPTER_WEIGHTS, "pt") as weights:
        for key in weights.keys():  # noqa: SIM118 (it is not a dict)
            if key.endswith((f"{own}.weight", f"{own}.base_layer.weight")):
                rows = weights.get_slice(key).get_shape()[0]
                if rows != embedding.num_embeddings:
                    model.resize_token_embeddings(rows, mean_resizing=False)
                return


class Arms:
    """The base model and its adapters, of which one at a time is in use.

    They share one copy of the weights. But attaching some adapters changes those weights: PiSSA,
    OLoRA, trained biases, saved embeddings. Each of those gets a copy of its own, which takes the
    shared one's place in memory while it is needed.
    """

    def __init__(self, base: BaseCheckpoint, adapters: Mapping[str, Path]) -> None:
        self._base, self._folders = base, adapters
        self._names = {name: f"arm{number}" for number, name in enumerate(adapters)}
        self.sharing: list[str | None] = [None, *adapters]
        """The arms that use one copy of the weights."""
        self._model: Any = None
        self._peft: Any = None
        self.loaded: list[str | None] = []
        """The arms that can be used with no loading. None is the base."""
        while odd := self._load(self.sharing):
            log.info("The adapter %s cannot share the base's weights, so it is loaded apart.", odd)
            self.sharing.remove(odd)

    def _load(self, arms: list[str | None]) -> str | None:
        """Load the model for these arms. Returns an adapter that cannot be among them, if any."""
        self.close()
        self._model = self._base.load_for(self._folders[name] for name in arms if name).eval()
        self._plain_attention = attention_of(self._model)
        is_shared = None in arms
        before = self._base_output() if is_shared and arms[1:] else []
        for name in filter(None, arms):
            try:
                self._peft = attach_adapter(
                    self._peft or self._model, self._folders[name], self._names[name]
                )
            except CooptuneError:
                if not self._peft:
                    raise
                return name  # Alone it may fit, or else it will be refused then.
            if is_shared and not all(map(torch.equal, before, self._base_output())):
                return name
        if self._base.fast:
            speed_up_cpu_norms(self._model)
            speed_up_cpu_products(self._model)
        self.loaded = arms
        return None

    def _base_output(self) -> list[torch.Tensor]:
        """With a sum for each token's embedding, since a probe reads only a few of them."""
        with self._switched(None), torch.no_grad():
            logits = self._model(torch.arange(16, device=self._base.device)[None]).logits
            return [logits, self._model.get_input_embeddings().weight.sum(1)]

    @contextmanager
    def _switched(self, adapter: str | None) -> Iterator[None]:
        if adapter:
            self._peft.set_adapter(self._names[adapter], inference_mode=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Careful, disabling adapter layers with bias")
            with self._peft.disable_adapter() if self._peft and not adapter else nullcontext():
                yield

    @contextmanager
    def using(self, adapter: str | None, attention: str | None = None) -> Iterator[Any]:
        """Yield the model with this adapter on, or none. `attention` replaces its own."""
        if adapter not in self.loaded:
            self._load(self.sharing if adapter in self.sharing else [adapter])
        wanted = attention or self._plain_attention
        if wanted != attention_of(self._model):
            self._model.set_attn_implementation(wanted)
        with self._switched(adapter), torch.inference_mode():
            yield self._model

    def close(self) -> None:
        if self._model is None:
            return
        self._model = self._peft = None
        gc.collect()
        self.loaded = []
        if self._base.device.type == "cuda":
            torch.cuda.empty_cache()
