"""The private names of other libraries that our `_compat.py` files use still do what we need.

If one fails after an upgrade, mend that file.
"""

import inspect
import platform
from pathlib import Path

import datasets
import pytest
import torch
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments
from trl import SFTTrainer

from cooptune.models.local import _compat as of_models
from cooptune.models.local import layers, machine
from cooptune.traces.importers._compat import dataset_fingerprint
from cooptune.training import _compat as of_training

pytestmark = pytest.mark.slow
CPU_FLAGS = Path("/proc/cpuinfo")


@pytest.mark.skipif(not CPU_FLAGS.exists() or platform.machine() != "x86_64", reason="needs Linux")
def test_torch_says_whether_the_cpu_has_bfloat16_as_the_kernel_does():
    has_it = not {"avx512_bf16", "amx_bf16"}.isdisjoint(CPU_FLAGS.read_text().split())
    assert machine.cpu_has_bfloat16() == has_it


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("fault", [None, "wrong", "gone"])
def test_packed_weights_are_used_only_if_they_give_the_plain_product(monkeypatch, caplog, fault):
    if fault:
        faulty = (lambda x, *_: x[..., :48]) if fault == "wrong" else None
        monkeypatch.setattr(layers, "packed_linear", faulty)
    monkeypatch.setattr(layers, "prepacking_is_sound", layers.prepacking_is_sound.__wrapped__)
    layers.speed_up_cpu_products(model := torch.nn.Sequential(torch.nn.Linear(4, 8)))
    assert (type(model[0]) is torch.nn.Linear) == ("slower" in caplog.text) == bool(fault)


def test_transformers_names_the_attention_in_use(tiny):
    model = AutoModelForCausalLM.from_pretrained(tiny)
    for name in ("eager", "sdpa"):
        model.set_attn_implementation(name)
        assert of_models.attention_of(model) == name


def test_transformers_can_be_kept_to_one_gpu(tmp_path):
    arguments = TrainingArguments(tmp_path, use_cpu=True)
    arguments._n_gpu = 4
    assert arguments.n_gpu == 4
    of_training.use_one_gpu(arguments)
    assert arguments.n_gpu == 1


def test_trl_sends_its_telemetry_through_the_method_that_we_silence():
    own = (each for each in SFTTrainer.__mro__ if issubclass(each, Trainer) and each is not Trainer)
    assert any("self._send_telemetry()" in inspect.getsource(each) for each in own)


def test_datasets_fingerprints_the_content():
    one, same, other = (datasets.Dataset.from_dict({"a": [value]}) for value in (1, 1, 2))
    assert dataset_fingerprint(one) == dataset_fingerprint(same) != dataset_fingerprint(other)
