import json

import pytest
import torch
from gradients import distance, record_steps
from helpers import ROOT, adapter_weights, exact, free_port, moves_in, python, read_jsonl
from peft import PeftModel
from transformers import AutoModelForCausalLM

import cooptune

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
]

PLAY = {"games": "public-goods,trust", "history": "2,40", "opening": 40, "seeds": 3}
TRAIN = {"max_rows": 8, "batch_size": 4, "accumulation": 1}


def on_gpu(folder, **changes):
    return exact(folder, device="cuda", **{"fast": True} | changes)


def test_the_gpu_plays_the_cpus_moves_in_float32(tmp_path, tiny, adapter):
    settings = PLAY | {"adapter": adapter, "rounds": 2, "max_new_tokens": 6}
    plain = cooptune.play(tmp_path / "cpu", model=exact(tiny, fast=False), **settings)
    assert moves_in(cooptune.play(tmp_path / "gpu", model=on_gpu(tiny), **settings)) == moves_in(
        plain
    )


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_fused_kernels_give_float32s_probabilities(tmp_path, tiny, dtype):
    settings = PLAY | {"rounds": 1, "max_new_tokens": 2, "temperature": 0}
    exactly = read_jsonl(cooptune.play(tmp_path / "a", model=on_gpu(tiny, fast=False), **settings))
    fused = read_jsonl(cooptune.play(tmp_path / "b", model=on_gpu(tiny, dtype=dtype), **settings))
    replies = {(trace["id"], trace["response"]): trace["label_probabilities"] for trace in exactly}
    alike = [trace for trace in fused if (trace["id"], trace["response"]) in replies]
    assert len(alike) > len(fused) / 2
    for trace in alike:
        expected = replies[trace["id"], trace["response"]]
        assert trace["label_probabilities"] == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.1)])
def test_the_packed_gradient_is_the_cpus_plain_one(tmp_path, tiny, mined, dtype, tolerance):
    plain = record_steps(mined, tmp_path / "cpu", model=exact(tiny, fast=False), **TRAIN)
    packed = record_steps(mined, tmp_path / "gpu", model=on_gpu(tiny, dtype=dtype), **TRAIN)
    assert distance(packed[0]["gradient"], plain[0]["gradient"]) < tolerance


@pytest.mark.parametrize(
    ("recipe", "model"),
    [("mistral-7b", {}), ("mistral-7b", {"dtype": "float16"}), ("mistral-7b-qlora", {})],
)
def test_a_recipe_runs_on_the_gpu(tmp_path, tiny, recipe, model):
    train = TRAIN | {"learning_rate": 0.01, "activation_checkpointing": True}
    evaluation = {"rounds": 1, "seeds": 1, "max_new_tokens": 2}
    cooptune.run(recipe, tmp_path, model={"name": tiny, **model}, train=train, eval=evaluation)
    manifest = json.loads((tmp_path / "eval/manifest.json").read_text())
    assert manifest["inputs"]["back end"].startswith("cuda") and not manifest["summary"]["warnings"]
    log = read_jsonl(tmp_path / "adapter/training-log.jsonl")
    losses = [entry["eval_loss"] for entry in log if "eval_loss" in entry]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("reasoning", [False, True])
def test_learn_gives_the_cpus_gradient(tmp_path, tiny, reasoning):
    settings = {"steps": 1, "games_per_step": 1, "held_out_games": 1, "history": [1, 20]}
    settings |= {"prompt": {"reasoning": reasoning}, "max_new_tokens": 3, "lora": {"dropout": 0}}
    plain = record_steps("learn", tmp_path / "cpu", model=exact(tiny, fast=False), **settings)
    packed = record_steps("learn", tmp_path / "gpu", model=on_gpu(tiny), **settings)
    assert distance(packed[0]["gradient"], plain[0]["gradient"]) < 0.02
    for name, model in {"bf16": {}, "4bit": {"load_in_4bit": True}}.items():
        learnt = cooptune.learn(tmp_path / name, model={"name": tiny, **model}, **settings)
        assert learnt.manifest.summary["last_loss"] != 0


def test_rollout_plays_a_model_in_training_as_on_the_cpu(tiny, adapter):
    def moves(device):
        base = AutoModelForCausalLM.from_pretrained(tiny).to(device)
        model = PeftModel.from_pretrained(base, adapter, is_trainable=True).train()
        episodes = cooptune.rollout(model=model, rounds=2, seeds=2, max_new_tokens=4)
        assert model.training and model.device.type == device
        return [(each.response, each.action) for one in episodes for each in one.decisions]

    assert moves("cuda") == moves("cpu")


def test_fsdp_trains_the_adapter_that_one_process_does(tmp_path, tiny, mined):
    gpus = min(torch.cuda.device_count(), 2)
    settings = TRAIN | {"lora": {"dropout": 0}, "epochs": 1, "warmup": 0}
    alone = cooptune.train(mined, tmp_path / "alone", model=on_gpu(tiny), **settings)
    settings |= {"batch_size": 4 // gpus, "model": on_gpu(tiny)}
    python(
        *(
            "-m",
            "accelerate.commands.launch",
            "--config_file",
            ROOT / "configs/accelerate/fsdp.yaml",
        ),
        *("--num_processes", gpus, "--main_process_port", free_port()),
        *("-m", "cooptune", "train", mined, "--model", tiny, "-o", tmp_path / "fsdp"),
        *(f"--set={key}={json.dumps(value)}" for key, value in settings.items()),
    )
    base = AutoModelForCausalLM.from_pretrained(tiny)
    PeftModel.from_pretrained(base, tmp_path / "fsdp", strict_adapter_check="error")
    sharded, whole = adapter_weights(tmp_path / "fsdp"), adapter_weights(alone)
    learnt = [name for name in whole if "lora_B" in name]
    flat = (torch.cat([weights[name].flatten() for name in learnt]) for weights in (sharded, whole))
    assert distance(*flat) < 0.05


def test_joined_passes_give_the_same_gradient(tmp_path, tiny, mined):
    settings = {"model": on_gpu(tiny), "max_rows": 8, "batch_size": 2, "accumulation": 4}
    apart = record_steps(mined, tmp_path / "apart", join_passes=False, **settings)
    joined = record_steps(mined, tmp_path / "joined", join_passes=True, **settings)
    assert distance(joined[0]["gradient"], apart[0]["gradient"]) < 1e-3
