import json
import shutil
import signal

import pytest
import torch
from gradients import distance, record_steps
from helpers import (
    ROOT,
    adapter_weights,
    exact,
    launch_two,
    read_jsonl,
    save_tiny_model,
    sft_row,
    write_jsonl,
)
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

import cooptune
from cooptune import CooptuneError
from cooptune._core.seeds import seeded_random
from cooptune.models.config import ModelConfig
from cooptune.models.local.attention import PACKABLE
from cooptune.models.local.loading import BaseCheckpoint
from cooptune.traces.sft import read_sft
from cooptune.training import trainer
from cooptune.training.callbacks import Progress
from cooptune.training.checkpoints import last_whole_checkpoint
from cooptune.training.config import TrainConfig
from cooptune.training.encoding import Example
from cooptune.training.lean_lora import LeanLinear, zero_at_random

# Unequal lengths and weights; at 4 rows a step, the last step has 3.
ROWS = [
    sft_row(
        "The same rules for all. " + "More history. " * n, "I look ahead. " * (1 + n % 3), weight
    )
    for n, weight in enumerate([0.0, 2.0, 0.5, 1.0, -0.9, 0.63, 1.7])
]
TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
NEEDED = {
    *("adapter_config.json", "adapter_model.safetensors", "trainer_state.json"),
    *("optimizer.pt", "scheduler.pt", "rng_state.pth"),
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_jsonl(folder / "train.jsonl", ROWS)
    write_jsonl(folder / "validation.jsonl", ROWS[:3])
    return folder


def plain_loss(model, tokenizer, rows):
    """The formula as written, an example at a time, on transformers' own mean token loss."""
    total = 0
    for row in rows:
        prompt = tokenizer.apply_chat_template(row["prompt"])["input_ids"]
        ids = torch.tensor(
            [tokenizer.apply_chat_template(row["prompt"] + row["completion"])["input_ids"]]
        )
        labels = ids.clone()
        labels[0, : len(prompt)] = -100
        total = total + row["weight"] * model(input_ids=ids, labels=labels).loss
    return total / len(rows)


def assert_follows_the_formula(steps, folder, tokenizer):
    lora = LoraConfig(r=16, lora_alpha=32, target_modules=TARGETS, task_type="CAUSAL_LM")
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(folder), lora)
    order = seeded_random("epoch", 0, 0).sample(ROWS, len(ROWS))
    for step, rows in zip(steps, (order[:4], order[4:]), strict=True):
        assert not model.load_state_dict(step["weights"], strict=False).unexpected_keys
        model.zero_grad()
        plain_loss(model, tokenizer, rows).backward()
        expected = torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad])
        assert distance(step["gradient"], expected) < 1e-4


@pytest.mark.parametrize(
    ("batch_size", "accumulation", "fast", "more"),
    [
        (4, 1, True, {}),
        (1, 4, True, {}),
        (4, 1, False, {}),
        (2, 2, True, {}),
        (4, 1, True, {"activation_checkpointing": True}),
    ],
)
def test_the_gradient_is_the_formulas(
    tmp_path, data, tiny, tokenizer, batch_size, accumulation, fast, more
):
    shape = {"batch_size": batch_size, "accumulation": accumulation}
    steps = record_steps(data, tmp_path, model=exact(tiny, fast=fast), **shape, **more)
    assert_follows_the_formula(steps, tiny, tokenizer)


@pytest.mark.parametrize(
    "architecture",
    [
        *({"kind": kind} for kind in PACKABLE if kind != "mistral"),
        {"kind": "mistral", "sliding_window": 8},
    ],
)
def test_the_gradient_on_other_architectures(tmp_path, data, tokenizer, architecture):
    folder = save_tiny_model(tmp_path / "model", tokenizer, **architecture)
    steps = record_steps(data, tmp_path / "out", model=exact(folder), batch_size=4, accumulation=1)
    assert_follows_the_formula(
        steps, folder, BaseCheckpoint(ModelConfig(**exact(folder))).chat.tokenizer
    )


def test_two_processes_give_the_same_gradient_and_validation_loss(tmp_path, data, tiny, tokenizer):
    settings = {"model": exact(tiny), "batch_size": 1, "accumulation": 2}
    launch_two(ROOT / "tests/gradients.py", data, tmp_path, json.dumps(settings))
    assert_follows_the_formula(torch.load(tmp_path / "steps.pt"), tiny, tokenizer)
    summary = json.loads((tmp_path / "manifest.json").read_text())["summary"]
    tuned = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny), tmp_path)
    assert summary["processes"] == 2
    expected = plain_loss(tuned, tokenizer, ROWS[:3]).item()
    assert summary["validation_loss"] == pytest.approx(expected, rel=1e-4)


def test_lean_dropout_is_independent_at_the_right_rate():
    torch.manual_seed(0)
    dropped = torch.stack(
        [zero_at_random(torch.ones(5, 8), 0.2) == 0 for _ in range(4000)]
    ).flatten(1)
    assert dropped.float().mean(0).tolist() == pytest.approx([0.2] * 40, abs=0.025)
    assert (dropped[:, 1:] & dropped[:, :-1]).float().mean() == pytest.approx(0.04, abs=0.003)


@pytest.mark.slow
def test_lean_dropout_leaves_the_mean_output_as_it_was():
    config = LoraConfig(target_modules=["0"], lora_dropout=0.25, init_lora_weights=False)
    config._register_custom_module({torch.nn.Linear: LeanLinear})
    torch.manual_seed(0)
    model = get_peft_model(torch.nn.Sequential(torch.nn.Linear(8, 4)), config)
    rows = torch.ones(1, 20_000, 8)
    noisy = model.train()(rows)
    assert noisy.std(1).min() > 0.02
    assert torch.allclose(noisy.mean(1), model.eval()(rows).mean(1), atol=0.005)


def test_weights_scale_the_gradient_even_at_batch_size_one(tmp_path, tiny):
    def gradient(*weights):
        name = "-".join(map(str, weights))
        rows = [row | {"weight": weight} for row, weight in zip(ROWS, weights, strict=False)]
        data = write_jsonl(tmp_path / name / "train.jsonl", rows).parent
        return record_steps(data, data / "out", model=exact(tiny), batch_size=1)[0]["gradient"]

    alone = gradient(1)
    assert distance(gradient(2), 2 * alone) < 1e-5
    assert distance(gradient(2, 0), alone) < 1e-5


@pytest.mark.parametrize(
    ("number", "stop"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_and_the_resumed_run_equals_an_unbroken_one(
    tmp_path, data, tiny, monkeypatch, number, stop
):
    settings = {"model": exact(tiny), "epochs": 2, "accumulation": 1, "learning_rate": 0.01}
    whole = adapter_weights(cooptune.train(data, tmp_path / "whole", **settings))

    class Impatient(Progress):
        def on_step_begin(self, args, state, control, **unused):
            if state.global_step == 2:
                signal.raise_signal(number)

    with monkeypatch.context() as patch, pytest.raises(stop):
        patch.setattr(trainer, "Progress", Impatient)
        cooptune.train(data, tmp_path / "cut", **settings)
    parts, sound = sorted(NEEDED), tmp_path / "cut/checkpoints/checkpoint-3"
    for step, name in enumerate(parts * 2, 4):  # Later ones, each with a file cut short or gone.
        path = shutil.copytree(sound, sound.with_name(f"checkpoint-{step}")) / name
        path.write_bytes(path.read_bytes()[:-30])
        if step >= 4 + len(parts):
            path.unlink()
    assert last_whole_checkpoint(sound.parent) == sound
    with pytest.raises(CooptuneError, match="epochs was 2, now 3"):
        cooptune.train(data, tmp_path / "cut", **settings | {"epochs": 3})
    steps = record_steps(data, tmp_path / "cut", **settings, warmup=0.03, max_grad_norm=1, lora={})
    resumed = adapter_weights(tmp_path / "cut")
    assert len(steps) == 5 and resumed.keys() == whole.keys()
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)
    other = adapter_weights(cooptune.train(data, tmp_path / "other", **settings, seed=1))
    assert not any(torch.equal(other[name], whole[name]) for name in whole)


def test_the_adapter_loads_with_plain_peft_and_changes_the_logits(tiny, adapter):
    model, ids = AutoModelForCausalLM.from_pretrained(tiny), torch.tensor([[1, 500, 600]])
    before = model(ids).logits
    after = PeftModel.from_pretrained(model, adapter, strict_adapter_check="error")(ids).logits
    assert (after - before).abs().max() > 0.1
    assert {path.name for path in adapter.glob("[!.]*")} == {
        *("adapter_config.json", "adapter_model.safetensors", "manifest.json", "training-log.jsonl")
    }


def test_losses_are_logged_to_the_folder_and_a_tracker(tmp_path, data, tiny):
    settings = {"batch_size": 4, "accumulation": 1, "learning_rate": 0.01}
    cooptune.train(data, tmp_path, model=exact(tiny), report_to="tensorboard", **settings)
    log = [entry for entry in read_jsonl(tmp_path / "training-log.jsonl") if "eval_loss" in entry]
    assert [entry["epoch"] for entry in log] == [1, 2, 3]
    assert log[2]["eval_loss"] < log[0]["eval_loss"]
    assert list(tmp_path.rglob("events.out.tfevents.*"))


def test_a_dry_run_counts_what_training_then_does(tmp_path, data, tiny, tokenizer, command):
    flags = ["train", data, "--model", tiny, "-o", tmp_path / "out", "--set", "accumulation=2"]
    said = " ".join(command(*flags, "--dry-run").out.split())
    assert not (tmp_path / "out").exists()
    chats = [row["prompt"] + row["completion"] for row in read_jsonl(data / "train.jsonl")]
    ids = tokenizer.apply_chat_template(chats, return_dict=False)
    tokens = 3 * sum(each.index(tokenizer.eos_token_id) + 1 for each in ids)
    command(*flags)
    steps = cooptune.load(tmp_path / "out").manifest.summary["steps"]
    assert f"{len(chats)} rows, {tokens:,} tokens over all epochs, {steps} steps" in said
    assert "Memory: about" in said and "Time: roughly" in said


def test_a_non_finite_loss_stops_the_run(tmp_path, tiny):
    write_jsonl(tmp_path / "train.jsonl", [ROWS[1] | {"weight": 1e38}] * 2)
    with pytest.raises(CooptuneError, match="not finite at step 1"):
        cooptune.train(tmp_path, tmp_path / "out", model=exact(tiny))
    assert not (tmp_path / "out/adapter_model.safetensors").exists()


def test_4bit_gradients_survive_an_evaluation_pass(tiny):
    base = BaseCheckpoint(ModelConfig(**exact(tiny, load_in_4bit=True, dtype="bfloat16")))
    model = get_peft_model(base.load(), LoraConfig(target_modules=TARGETS))
    ids = torch.arange(100, 120)[None]

    def gradient():
        model.train().zero_grad()
        model(input_ids=ids, labels=ids).loss.backward()
        return torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad])

    before = gradient()
    with torch.no_grad():
        model.eval()(input_ids=ids)
    assert model.is_loaded_in_4bit and torch.equal(gradient(), before)


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([], {}, "is empty"),
        ([ROWS[1], ROWS[1] | {"weight": "heavy"}], {}, "line 2: weight"),
        ([ROWS[0]], {}, "No training row has a weight other than 0"),
        (ROWS, {"report_to": "wandbb"}, "Did you mean 'wandb'"),
        (ROWS, {"lora": {"target_modules": "nothing"}}, "all-linear"),
    ],
)
def test_bad_input_is_explained(tmp_path, tiny, rows, settings, message):
    write_jsonl(tmp_path / "train.jsonl", rows)
    with pytest.raises(CooptuneError, match=message):
        cooptune.train(tmp_path, tmp_path / "out", model=exact(tiny), **settings)


def test_a_message_may_have_unused_fields(tmp_path):
    row = sft_row("Move?", "[A0]")
    row["completion"][0] |= {"tool_calls": None, "name": None}
    (read,) = read_sft(write_jsonl(tmp_path / "train.jsonl", [row]))
    assert read.completion == [{"role": "assistant", "content": "[A0]"}]


@pytest.mark.parametrize(("rows_that_fit", "expected"), [(16, (16, 1)), (5, (4, 4)), (1, (2, 8))])
def test_passes_are_joined_as_far_as_memory_allows(tiny, monkeypatch, rows_that_fit, expected):
    base = BaseCheckpoint(ModelConfig(**exact(tiny)))
    examples = [Example([number] * 90, [1] * 10, 1.0) for number in range(32)]
    room = base.memory_to_train(100 * rows_that_fit + 50, checkpointed=False)
    monkeypatch.setattr(trainer, "free_memory", lambda device: room / 0.8)
    config = trainer.with_largest_passes(base, TrainConfig(model=base.config), examples)
    assert (config.batch_size, config.accumulation) == expected


@pytest.mark.parametrize(
    ("steps", "warmup", "rates"),
    [(1, 0.03, [1]), (2, 0.9, [1 / 2, 1]), (6, 0.3, [1 / 3, 2 / 3, 1, 3 / 4, 2 / 4, 1 / 4])],
)
def test_no_step_has_a_rate_of_zero(tmp_path, tiny, mined, steps, warmup, rates):
    settings = {"max_steps": steps, "warmup": warmup, "schedule": "linear", "accumulation": 1}
    folder = cooptune.train(mined, tmp_path, model=exact(tiny), learning_rate=0.01, **settings)
    assert list(folder.table.learning_rate.dropna() / 0.01) == pytest.approx(rates)
    assert all(each.any() for key, each in adapter_weights(folder).items() if "lora_B" in key)
