"""What is chosen on CUDA, seen without a GPU. Fake tensors have a device and dtype, but no data."""

import pytest
import torch
from helpers import exact
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.attention.bias import CausalBias, causal_lower_right

import cooptune
from cooptune import CooptuneError
from cooptune.models.config import ModelConfig
from cooptune.models.local import attention, machine
from cooptune.models.local.attention import Layer, Span
from cooptune.models.local.loading import BaseCheckpoint
from cooptune.training.adapting import adapted_model
from cooptune.training.config import TrainConfig

AMPERE, TURING = (8, 0), (7, 5)


@pytest.mark.parametrize(
    ("capability", "dtype", "start", "window", "expected"),
    [
        (AMPERE, torch.bfloat16, 0, None, "flash"),
        (AMPERE, torch.bfloat16, 5, 12, "flash"),
        (AMPERE, torch.bfloat16, 5, 8, "efficient"),
        (AMPERE, torch.float32, 5, None, "efficient"),
        (TURING, torch.float16, 0, None, "efficient"),
        (TURING, torch.float16, 5, None, "efficient"),
    ],
)
def test_attention_is_never_left_to_the_math_kernel(
    monkeypatch, capability, dtype, start, window, expected
):
    chosen, unbuilt = [], causal_lower_right(12 - start, 12)

    def kernel_for(query, key, value, mask, enable_gqa, **unused):
        """By torch's limits: flash takes no built mask, and no other fused kernel takes groups."""
        assert enable_gqa or key.shape[1] == query.shape[1]
        built = mask is not None and not isinstance(mask, CausalBias)
        flash = query.dtype != torch.float32 and capability >= AMPERE and not built
        chosen.append("flash" if flash else "math" if enable_gqa else "efficient")
        return query

    monkeypatch.setattr(attention, "scaled_dot_product_attention", kernel_for)
    monkeypatch.setattr(attention, "causal_lower_right", lambda *shape: unbuilt)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    with FakeTensorMode():
        shapes = [(1, 4, 12 - start, 16), (1, 2, 12, 16), (1, 2, 12, 16)]
        tensors = [torch.empty(shape, dtype=dtype, device="cuda") for shape in shapes]
        Span(start, 12).attend(Layer(0, 0.25, window), *tensors)
    assert chosen == [expected]


def test_under_cuda_autocast_a_4bit_layer_is_given_bfloat16(tiny, monkeypatch):
    """It answers in the dtype that it is given, and autocast runs torch's own norm in float32."""
    config = TrainConfig.of(model=exact(tiny, dtype="bfloat16", load_in_4bit=True, fast=True))
    base = BaseCheckpoint(config.model)
    loaded = base.load()
    monkeypatch.setattr(base, "load", lambda place: loaded)
    monkeypatch.setattr(type(loaded), "device", torch.device("cuda"))
    model = adapted_model(base, config, None)
    norms = [each for name, each in model.named_modules() if name.endswith("norm")]
    torch.set_autocast_enabled("cuda", True)
    try:
        with FakeTensorMode():
            weight, x = torch.empty(2, 64, dtype=torch.bfloat16, device="cuda").unbind()
            outputs = [torch.func.functional_call(each, {"weight": weight}, x) for each in norms]
    finally:
        torch.set_autocast_enabled("cuda", False)
    assert [each.dtype for each in outputs] == [torch.bfloat16] * 5


@pytest.mark.parametrize(
    ("device", "dtype", "settings", "fast"),
    [
        ("cuda", torch.bfloat16, {}, True),
        ("cuda", torch.bfloat16, {"load_in_4bit": True}, False),
        ("cuda", torch.float16, {}, False),
        ("cuda", torch.float16, {"fast": True}, True),
        ("cpu", torch.float32, {"load_in_4bit": True}, True),
    ],
)
def test_by_default_a_gpu_takes_our_paths_only_as_they_have_run(device, dtype, settings, fast):
    config = ModelConfig(name="m", **settings)
    assert machine.takes_fast_paths(config, torch.device(device), dtype) is fast


@pytest.mark.parametrize(
    ("driver", "build", "hidden", "cause"),
    [
        (None, "13.0", "0", "has no GPU"),
        ("nvidia-smi", None, "0", "a build without CUDA"),
        ("nvidia-smi", "13.0", "0", "needs a driver for CUDA 13.0"),
        ("nvidia-smi", "13.0", "", "CUDA_VISIBLE_DEVICES hides"),
    ],
)
def test_a_missing_card_is_told_from_a_wrong_driver_or_build(
    monkeypatch, driver, build, hidden, cause
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(machine.shutil, "which", lambda name: driver)
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
    with pytest.raises(CooptuneError, match=cause):
        machine.pick_device(ModelConfig(name="m", device="cuda"))


def test_a_card_that_the_build_has_no_kernels_for_is_named(monkeypatch):
    card = {"is_available": True, "get_device_capability": (7, 0), "get_device_name": "V100"}
    for name, answer in (card | {"get_arch_list": ["sm_75", "sm_90a", "compute_120"]}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *device, answer=answer: answer)
    with pytest.raises(CooptuneError, match="no kernels for a V100"):
        machine.pick_device(ModelConfig(name="m"))


def test_fsdp_with_4_bits_is_refused(tmp_path, tiny, mined, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    with pytest.raises(CooptuneError, match="FSDP would leave 4-bit weights whole"):
        cooptune.train(mined, tmp_path, model=exact(tiny, load_in_4bit=True))


def test_fsdp_is_refused_where_the_host_cannot_hold_the_weights(tmp_path, tiny, mined, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    monkeypatch.setattr(machine, "require_room", lambda *unused: None)  # The cards have room.
    monkeypatch.setattr(machine, "free_memory", lambda device: 1000)
    with pytest.raises(CooptuneError, match="into the host's memory"):
        cooptune.train(mined, tmp_path, model=exact(tiny))


def test_without_flash_the_plain_path_never_groups_keys(tiny, monkeypatch):
    base, ids = BaseCheckpoint(ModelConfig(**exact(tiny))), torch.arange(5, 25).view(2, 10)
    masks = [None, (ids > 7).long()]
    expected = [base.load()(ids, mask).logits for mask in masks]
    heads, real = [], torch.nn.functional.scaled_dot_product_attention

    def kernel(query, key, *rest, **options):
        heads.append((query.shape[1], key.shape[1]))
        return real(query, key, *rest, **options)

    monkeypatch.setattr(BaseCheckpoint, "lacks_flash", True)
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", kernel)
    torch.testing.assert_close([base.load()(ids, mask).logits for mask in masks], expected)
    assert heads == [(4, 4)] * 4
