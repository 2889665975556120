from collections import Counter
from contextlib import closing
from dataclasses import replace
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import by_id, exact, save_tiny_model
from peft import VBLoRAConfig, get_peft_model
from transformers import AutoModelForCausalLM

import cooptune
from cooptune import CooptuneError
from cooptune.models.config import ModelConfig
from cooptune.models.interface import Choice, Request, user_message
from cooptune.models.local import model as local
from cooptune.models.local import packed
from cooptune.models.local.attention import PACKABLE, PACKED, Layer, Span, shared_prefixes
from cooptune.models.local.decoding import Decoding, PaddedBatch
from cooptune.models.local.layers import LeanNorm, speed_up_cpu_products
from cooptune.models.local.loading import BaseCheckpoint
from cooptune.models.local.model import LocalModel
from cooptune.models.local.sampling import sample_tokens

LOG = "traces.jsonl"
ALWAYS = Choice(("\n[A0]", "\n[A1]"), lambda text: True)


def requests(temperature=0.0, adapter=None):
    """Shared prefixes, twins, and prompts and replies of very different lengths."""
    rng = Random(0)
    words = ["pool", "keep", "round", "fair", "point", "trust"]
    texts = [
        opening + " ".join(rng.choices(words, k=length))
        for opening in ("The rules are long and the same for all. " * 3, "Other rules. ")
        for length in (1, 3, 5, 60, 66, 500)
    ]
    return [
        Request("", user_message(text), seed, rng.randint(1, 9), temperature, 1, adapter, ALWAYS)
        for seed, text in enumerate([*texts, texts[0]])
    ]


def answer(folder, asked, adapters=None, **settings):
    base = BaseCheckpoint(ModelConfig(**exact(folder, **settings)))
    with closing(LocalModel(base, adapters)) as model:
        futures = [model.submit(request) for request in asked]
        while model.work():
            pass
    return [future.result() for future in futures]


def assert_same(first, second):
    assert [reply.text for reply in first] == [reply.text for reply in second]
    for one, other in zip(first, second, strict=True):
        assert one.probabilities == pytest.approx(other.probabilities, abs=2e-4)


@pytest.mark.parametrize("fast", [True, False])
def test_a_greedy_batch_equals_generate_one_at_a_time(tiny, tokenizer, fast):
    reference = AutoModelForCausalLM.from_pretrained(tiny)
    cue = tokenizer.convert_tokens_to_ids(["<0x0A>", "[", "A"])
    digits = tokenizer.convert_tokens_to_ids(["0", "1"])
    for request, reply in zip(requests(), answer(tiny, requests(), fast=fast), strict=True):
        inputs = tokenizer.apply_chat_template(request.messages, return_tensors="pt")
        ids = reference.generate(**inputs, do_sample=False, max_new_tokens=request.max_new_tokens)
        assert reply.text == tokenizer.decode(ids[0, inputs.input_ids.shape[1] :]).strip()
        logits = reference(torch.tensor([ids[0].tolist() + cue])).logits[0, -1]
        assert reply.probabilities == pytest.approx(logits[digits].softmax(0).tolist(), abs=2e-4)


@pytest.mark.parametrize("kind", PACKABLE)
def test_fast_and_plain_paths_agree(tmp_path, tokenizer, kind, monkeypatch):
    save_tiny_model(tmp_path, tokenizer, kind)
    plain = answer(tmp_path, requests(), fast=False)
    monkeypatch.delattr(local, "PaddedBatch")
    assert_same(answer(tmp_path, requests()), plain)


@pytest.mark.parametrize(
    "architecture",
    [
        {"kind": "mistral", "sliding_window": 16},
        {"kind": "qwen2", "sliding_window": 48, "use_sliding_window": True, "max_window_layers": 1},
    ],
)
def test_rows_beyond_a_sliding_window_stay_on_the_fast_path(
    tmp_path, tokenizer, architecture, monkeypatch
):
    save_tiny_model(tmp_path, tokenizer, **architecture)
    plain = answer(tmp_path, requests(), fast=False, batch_size=1)
    monkeypatch.delattr(local, "PaddedBatch")
    assert_same(answer(tmp_path, requests()), plain)


def test_what_the_fast_path_cannot_serve_takes_the_plain_one(tmp_path, tokenizer):
    save_tiny_model(tmp_path, tokenizer, "gemma3_text")
    assert_same(
        answer(tmp_path, requests()), answer(tmp_path, requests(), fast=False, batch_size=1)
    )


def test_draws_do_not_depend_on_batch_mates(tiny):
    together = answer(tiny, requests(0.7))
    assert_same(together, answer(tiny, requests(0.7), batch_size=1))
    assert_same(together, answer(tiny, requests(0.7)[::-1], batch_size=5)[::-1])
    assert together[0].text[:3] != together[-1].text[:3], "twin prompts have different seeds"


def test_twins_are_computed_once_until_they_part(tiny, monkeypatch):
    rng, rows_in_steps = Random(1), []
    twins = [
        Request("", user_message(text), seed, rng.randint(2, 14), 0.1, 1, None, ALWAYS)
        for seed in range(12)
        for text in ("pool " * 40, "keep " * 44, "Go")
    ]
    alone = answer(tiny, twins, fast=False, batch_size=1)
    attend = packed._Step.attend

    def counting(step, layer, query, *others):
        rows_in_steps.extend([len(query)] * (layer.number == 0))
        return attend(step, layer, query, *others)

    monkeypatch.setattr(packed._Step, "attend", counting)
    assert_same(answer(tiny, twins), alone)
    assert max(rows_in_steps) > 3 and rows_in_steps[0] < max(rows_in_steps), "some part late"
    rows_in_steps.clear()
    answer(tiny, [replace(each, temperature=0, max_new_tokens=5) for each in twins])
    assert set(rows_in_steps) == {3}
    rows_in_steps.clear()
    monkeypatch.setattr(
        local, "PackedBatch", lambda *args, **_: packed.PackedBatch(*args, None, False)
    )
    assert_same(answer(tiny, twins), alone)  # As on a GPU, where every row is computed.
    assert rows_in_steps[0] == len(twins)


@pytest.mark.parametrize(("temperature", "sizes"), [(0, [36]), (5, [36, 7, 7, 7, 7])])
def test_an_adapters_twins_overfill_a_batch_until_too_many_part(
    tiny, adapter, monkeypatch, temperature, sizes
):
    twins = [
        Request("", user_message(text), seed, 6, temperature, 1, "tuned", ALWAYS)
        for seed in range(12)
        for text in ("pool " * 40, "keep " * 44, "Go")
    ]
    alone, batches = answer(tiny, twins, {"tuned": adapter}, fast=False, batch_size=1), []

    def counting(model, rows, **options):
        batches.append(len(rows))
        return packed.PackedBatch(model, rows, **options)

    monkeypatch.setitem(local.MOST_ROWS, "cpu", 8)
    monkeypatch.setattr(local, "PackedBatch", counting)
    assert_same(answer(tiny, twins, {"tuned": adapter}), alone)
    assert batches == sizes


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-6), (torch.bfloat16, 6e-3)])
def test_the_lean_norm_has_the_value_and_gradient_of_the_formula(dtype, error):
    torch.manual_seed(0)
    x, weight, upstream = (torch.randn(shape).to(dtype) for shape in [(9, 576), 576, (9, 576)])
    x[0], x[1, 7] = 0, 3000  # Real models have such outliers.

    def with_gradient(norm, rows):
        output = norm(rows.requires_grad_())
        return output, *torch.autograd.grad(output, rows, upstream.to(rows.dtype))

    lean = LeanNorm(SimpleNamespace(weight=weight, variance_epsilon=1e-5))
    formula = with_gradient(
        lambda r: weight * r / (r.square().mean(1, True) + 1e-5) ** 0.5, x.double()
    )
    for ours, expected in zip(with_gradient(lean, x), formula, strict=True):
        assert (ours - expected).norm() < error * expected.norm()


def test_a_growing_history_is_read_once_and_gives_the_same_moves(
    tmp_path, tiny, adapter, monkeypatch
):
    settings = {"games": "trust", "history": 23, "opening": 20, "rounds": 5, "seeds": 2}
    settings |= {"adapter": adapter, "max_new_tokens": 2, "checks": False}
    plain = by_id(
        cooptune.evaluate(tmp_path / "a", model=exact(tiny, fast=False), **settings) / LOG
    )
    read, attend = [], packed._Prefill.attend

    def counting(prefill, layer, query, *others):
        read.append(query.shape[2] * (layer.number == 0))
        return attend(prefill, layer, query, *others)

    monkeypatch.setattr(packed._Prefill, "attend", counting)
    kept = by_id(cooptune.evaluate(tmp_path / "b", model=exact(tiny), **settings) / LOG)
    for name, trace in plain.items():
        expected = pytest.approx(trace["label_probabilities"], abs=2e-4)
        assert kept[name]["label_probabilities"] == expected
    with_keeping = sum(read)
    read.clear()
    monkeypatch.setattr(local, "KEPT_SHARE", 0)
    cooptune.evaluate(tmp_path / "c", model=exact(tiny), **settings)
    # Only the first round and the last, whose window has moved, are read whole.
    assert 0.4 < with_keeping / sum(read) < 0.5


@pytest.mark.parametrize(("start", "end"), [(0, 1), (0, 250), (130, 250), (800, 1300)])
def test_attention_by_products_and_its_gradient_equal_torchs(start, end):
    torch.manual_seed(0)
    shapes = [(1, 6, end - start, 16), (1, 2, end, 16), (1, 2, end, 16)]
    ours = [torch.randn(shape).bfloat16().requires_grad_() for shape in shapes]
    theirs = [each.detach().double().requires_grad_() for each in ours]
    visible = torch.arange(end) <= torch.arange(start, end)[:, None]
    expected = torch.nn.functional.scaled_dot_product_attention(*theirs, visible, enable_gqa=True)
    output, direction = (
        Span(start, end).attend(Layer(0, 0.25), *ours).transpose(1, 2),
        expected.detach(),
    )
    for each in (output, expected):
        (each * direction).sum().backward()
    for got, wanted in [
        (output, expected),
        *((a.grad, b.grad) for a, b in zip(ours, theirs, strict=True)),
    ]:
        assert (got - wanted).norm() <= 0.02 * wanted.norm() + 1e-3


def test_decoding_in_bfloat16_follows_the_plain_path(tiny, monkeypatch):
    """With unwritten memory full of NaN, and through twins that part and rows that finish."""
    base = BaseCheckpoint(ModelConfig(**exact(tiny) | {"dtype": "bfloat16"}))
    fast, plain = base.load(), AutoModelForCausalLM.from_pretrained(tiny)
    fast.set_attn_implementation(PACKED)
    prompts = [[5, 9] * 8, [7] * 19, [5, 9] * 8, [3, 4, 6] * 50, [7] * 19]
    rows = [Decoding(Request("", [], 0, 20), prompt, base.chat, 999) for prompt in prompts]
    with monkeypatch.context() as patch:
        patch.setattr(torch, "empty", lambda shape, **kind: torch.full(shape, torch.nan, **kind))
        batches = packed.PackedBatch(fast, rows), PaddedBatch(plain, rows)
    with torch.no_grad():
        pairs = [[batch.prefill() for batch in batches]]
        for step in range(19):
            live = range(5) if step < 12 else (1, 2, 4)
            tokens = {row: 10 + step + row * (step > 2 * row) for row in live}
            pairs.append([batch.step(tokens) for batch in batches])
    for pair in pairs:
        got, wanted = (logits.lines[logits.places] for logits in pair)
        assert ((got - wanted).norm(dim=1) < 0.1 * wanted.norm(dim=1)).all()


def test_a_shelf_may_fill_to_its_last_column_while_another_goes_on(tiny):
    for limit in range(1, 17):  # One of these makes the width a multiple of the mask's 16.
        asked = [
            Request("", user_message("pool " * 30), 0, limit, choice=ALWAYS),
            Request("", user_message("Go"), 0, 20, choice=ALWAYS),
        ]
        replies = answer(tiny, asked, dtype="bfloat16")
        assert [reply.completion_tokens for reply in replies] == [limit, 20]


def test_a_reply_ends_at_the_stop_token(tmp_path, tiny, tokenizer):
    asked = Request("", user_message("Go"), 0, 8, choice=ALWAYS)
    inputs = tokenizer.apply_chat_template(asked.messages, return_tensors="pt")
    ids = AutoModelForCausalLM.from_pretrained(tiny).generate(**inputs, max_new_tokens=3)[0]
    save_tiny_model(tmp_path, tokenizer, eos_token_id=[2, int(ids[-1])])
    (reply,) = answer(tmp_path, [asked])
    assert (reply.text, reply.finish_reason) == (tokenizer.decode(ids[-3:-1]).strip(), "stop")
    assert sum(reply.probabilities) == pytest.approx(1)


def test_one_base_serves_every_arm(tiny, adapter):
    mixed = answer(tiny, requests(adapter="tuned") + requests(), {"tuned": adapter})
    tuned, base = mixed[: len(requests())], mixed[len(requests()) :]
    assert_same(base, answer(tiny, requests()))
    assert_same(tuned, answer(tiny, requests(adapter="tuned"), {"tuned": adapter}, fast=False))
    assert [reply.text for reply in tuned] != [reply.text for reply in base]


def test_an_adapter_for_another_model_is_refused(tmp_path, tokenizer, adapter):
    cases = {
        "size mismatch": {"hidden_size": 32},
        "it has no": {"num_hidden_layers": 3},
        "the model has no": {"num_hidden_layers": 1},
    }
    for words, change in cases.items():
        with pytest.raises(CooptuneError, match=f"does not fit .*: .*{words}"):
            answer(save_tiny_model(tmp_path / words, tokenizer, **change), [], {"tuned": adapter})


def test_an_adapter_whose_layers_share_weights_is_taken(tmp_path, tiny):
    shape = VBLoRAConfig(target_modules=["q_proj"], vector_length=16, num_vectors=4)
    get_peft_model(AutoModelForCausalLM.from_pretrained(tiny), shape).save_pretrained(tmp_path)
    assert all(reply.text for reply in answer(tiny, requests(adapter="own"), {"own": tmp_path}))


def test_batches_halve_when_memory_runs_out(tiny, monkeypatch):
    expected, sizes = answer(tiny, requests(0.7)), []

    class Cramped(local.PackedBatch):
        def step(self, tokens):
            sizes.append(len(self._leaders))
            if len(self._leaders) > 3:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return super().step(tokens)

    monkeypatch.setattr(local, "PackedBatch", Cramped)
    assert_same(answer(tiny, requests(0.7)), expected)
    assert sizes[0] == 13 and sizes[-1] <= 3


def test_shared_prefixes_leave_each_prompt_its_last_token():
    assert shared_prefixes([[1, 2, 9], [5], [1, 2, 3], [1, 2, 3]]) == [
        (2, 0),
        (3, 2),
        (0, 2),
        (1, 0),
    ]


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [
        (1.0, 1.0, [0.5, 0.3, 0.1, 0.06, 0.04]),
        (0.5, 1.0, np.array([0.25, 0.09, 0.01, 0.0036, 0.0016]) / 0.3552),
        (1.0, 0.7, [0.625, 0.375, 0, 0, 0]),
        (0.0, 1.0, [1, 0, 0, 0, 0]),
    ],
)
def test_sampling_follows_the_distribution(temperature, top_p, expected):
    rows = 8000
    logits = torch.tensor([0.5, 0.3, 0.1, 0.06, 0.04]).log().repeat(rows, 1)
    generators = [np.random.default_rng(seed) for seed in range(rows)]
    counts = Counter(sample_tokens(logits, generators, [temperature] * rows, [top_p] * rows))
    assert [counts[token] / rows for token in range(5)] == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("rows", [1, 13, 56, 57])
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_faster_layers_give_the_plain_product(rows, bias, dtype):
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(24, 40, bias, dtype=dtype), torch.randn(rows, 1, 24, dtype=dtype)
    expected = layer(x)
    speed_up_cpu_products(layer)
    with torch.inference_mode():
        torch.testing.assert_close(layer(x), expected)
