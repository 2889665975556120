"""Adapters and checkpoints that other tools wrote, or that came to harm on the way."""

import json
import shutil

import pytest
import torch
from helpers import by_id, exact, moves_in, read_jsonl, run_usage, save_tiny_model
from peft import LoraConfig, PeftModel, PromptTuningConfig, get_peft_model
from safetensors.torch import load_file, save_file
from scripted_server import ChatServer
from transformers import AutoModelForCausalLM, AutoTokenizer

import cooptune
from cooptune import CooptuneError
from cooptune.experiments.studies import load_study, study_experiment
from cooptune.models.config import ModelConfig
from cooptune.models.local.attaching import Arms
from cooptune.models.local.loading import BaseCheckpoint

ONE_MATCH = {"games": "trust", "history": 0, "rounds": 1, "seeds": 1, "max_new_tokens": 2}
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def save_adapter(base, folder, added_tokens=0, embeddings=False, **settings):
    model = AutoModelForCausalLM.from_pretrained(base)
    model.resize_token_embeddings(model.config.vocab_size + added_tokens, mean_resizing=False)
    tuned = get_peft_model(model, LoraConfig(target_modules=["q_proj"], **settings))
    with torch.no_grad():
        for weight in filter(lambda each: each.requires_grad, tuned.parameters()):
            weight += 0.1 * torch.randn_like(weight)
        model.get_input_embeddings().weight[900] += embeddings
    tuned.save_pretrained(folder, save_embedding_layers=embeddings)
    return folder


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_no_adapter_changes_the_base_or_another_arm(tmp_path, tokenizer):
    base = save_tiny_model(tmp_path / "base", tokenizer, "qwen2")  # It has biases.
    kinds = {
        "plain": {},
        "pissa": {"init_lora_weights": "pissa"},
        "olora": {"init_lora_weights": "olora"},
        "biases": {"bias": "all"},
        "embeddings": {"embeddings": True},
        "longer": {"embeddings": True, "added_tokens": 3},
        "another": {"r": 2},
    }
    folders = {name: save_adapter(base, tmp_path / name, **kind) for name, kind in kinds.items()}
    arms = Arms(BaseCheckpoint(ModelConfig(**exact(base))), folders)
    assert arms.loaded == [None, "plain", "another"]
    ids = torch.tensor([[1, 900, 901]])
    for name in (*kinds, None):
        alone = AutoModelForCausalLM.from_pretrained(base)
        if name == "longer":
            alone.resize_token_embeddings(len(tokenizer) + 3, mean_resizing=False)
        alone = PeftModel.from_pretrained(alone, folders[name]) if name else alone
        with arms.using(name) as model:
            torch.testing.assert_close(model(ids).logits, alone(ids).logits, atol=1e-4, rtol=0)


def test_the_base_arm_beside_a_pissa_adapter_plays_as_it_does_alone(tmp_path, tiny):
    adapter = save_adapter(tiny, tmp_path / "pissa", init_lora_weights="pissa")
    settings = ONE_MATCH | {"model": exact(tiny), "rounds": 2}
    both = cooptune.play(
        tmp_path / "a", arms={"own": {"adapter": [adapter]}, "base": {}}, **settings
    )
    assert moves_in(cooptune.play(tmp_path / "b", **settings)).items() < moves_in(both).items()


def test_an_adapters_own_template_is_played_published_and_exported(tmp_path, tiny, adapter):
    own = shutil.copytree(adapter, tmp_path / "own")
    template = "Listen. " * 5 + AutoTokenizer.from_pretrained(tiny).chat_template
    (own / "chat_template.jinja").write_text(template)
    arms = {"own": {"adapter": [own]}, "base": {}}
    traces = read_jsonl(cooptune.play(tmp_path / "run", model=exact(tiny), arms=arms, **ONE_MATCH))
    lengths = {trace["arm"]: trace["prompt_tokens"] for trace in traces}
    assert lengths["own"] >= lengths["base"] + 10
    cooptune.publish(own, "me/tuned", preview=tmp_path / "out")
    assert (tmp_path / "out/chat_template.jinja").read_text() == template
    assert run_usage(tmp_path / "out", tiny)["tokenizer"].chat_template == template
    merged = cooptune.export(own, tmp_path / "merged")
    assert AutoTokenizer.from_pretrained(merged).chat_template == template


def test_an_adapters_added_tokens_are_played_and_exported(tmp_path, tiny):
    own = save_adapter(tiny, tmp_path / "own", added_tokens=1, embeddings=True)
    tokenizer = AutoTokenizer.from_pretrained(tiny)
    tokenizer.add_tokens(["[A0]"])
    tokenizer.save_pretrained(own)
    arms = {"own": {"adapter": [own]}, "base": {}}
    traces = read_jsonl(cooptune.play(tmp_path / "run", model=exact(tiny), arms=arms, **ONE_MATCH))
    lengths = {trace["arm"]: trace["prompt_tokens"] for trace in traces}
    assert lengths["own"] < lengths["base"]
    merged = cooptune.export(own, tmp_path / "merged")
    assert AutoTokenizer.from_pretrained(merged).encode("[A0]")[-1] == 32000
    assert AutoModelForCausalLM.from_pretrained(merged).config.vocab_size == 32001


@pytest.mark.parametrize("start", [True, "pissa"])
def test_a_version_1_run_whose_base_an_adapter_changed_resumes_with_a_warning(
    tmp_path, tiny, start
):
    own = save_adapter(tiny, tmp_path / "own", init_lora_weights=start)
    settings = ONE_MATCH | {"model": exact(tiny), "adapter": own}
    path = cooptune.play(tmp_path / "run", **settings).with_name("manifest.json")
    edit_json(path, lambda manifest: manifest["inputs"].pop("configuration of the adapter"))
    edit_json(path, lambda manifest: manifest.update(format_version=1))
    cooptune.play(tmp_path / "run", **settings | {"seeds": 2})
    assert ("earlier decisions may be wrong" in path.read_text()) == (start == "pissa")


def test_a_base_with_missing_weights_is_not_trained(tmp_path, tiny, mined):
    renamed_weights(base := shutil.copytree(tiny, tmp_path / "base"), None)
    with pytest.raises(CooptuneError, match="no weights for 21 of its tensors"):
        cooptune.train(mined, tmp_path / "adapter", model=exact(base))


def renamed_weights(base, adapter):
    weights = load_file(base / "model.safetensors")
    save_file({f"x.{k}": v for k, v in weights.items()}, base / "model.safetensors")


def pickled(base, adapter):
    (adapter / "adapter_model.safetensors").rename(adapter / "adapter_model.bin")


def prompt_tuned(base, adapter):
    config = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).save_pretrained(adapter)


def naming_code(base, adapter):
    change = {"megatron_config": {"a": 1}, "megatron_core": "this"}
    edit_json(adapter / "adapter_config.json", lambda config: config.update(change))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (renamed_weights, "no weights for 21 of its tensors"),
        (lambda base, _: (base / "model.safetensors").write_text(POINTER), "Git LFS pointer"),
        (lambda base, _: (base / "model.safetensors").write_text("cut"), "Cannot load the model"),
        (lambda base, own: shutil.copytree(own, base, dirs_exist_ok=True), "beside the model"),
        (lambda _, own: (own / "adapter_model.safetensors").write_text(POINTER), "LFS pointer"),
        (lambda _, own: (own / "adapter_model.safetensors").write_text("cut"), "is damaged"),
        (pickled, "adapter_model.bin, a pickle"),
        (prompt_tuned, "prompt tuning"),
        (naming_code, "names Python code"),
    ],
)
def test_what_cannot_be_played_truly_is_refused_by_its_cause(
    tmp_path, tiny, adapter, harm, message
):
    base, own = shutil.copytree(tiny, tmp_path / "base"), shutil.copytree(adapter, tmp_path / "own")
    harm(base, own)
    with pytest.raises(CooptuneError, match=message):
        cooptune.play(tmp_path / "run", model=exact(base), adapter=own, **ONE_MATCH)
    with pytest.raises(CooptuneError, match=message):
        cooptune.export(own, tmp_path / "merged", model=base)


@pytest.mark.parametrize(("content", "message"), [(POINTER, "LFS pointer"), ("cut", "is damaged")])
def test_broken_weights_are_never_published(tmp_path, adapter, content, message):
    own = shutil.copytree(adapter, tmp_path / "own")
    (own / "adapter_model.safetensors").write_text(content)
    with pytest.raises(CooptuneError, match=message):
        cooptune.publish(own, "me/tuned", preview=tmp_path / "out")


def test_whatever_changes_the_output_makes_another_experiment(tmp_path, tiny, adapter):
    base, own = shutil.copytree(tiny, tmp_path / "base"), shutil.copytree(adapter, tmp_path / "own")
    weights = load_file(base / "model.safetensors")
    (base / "model.safetensors").unlink()
    torch.save(weights, base / "pytorch_model.bin")
    settings = ONE_MATCH | {"model": exact(base), "adapter": own}
    before = by_id(cooptune.play(tmp_path / "run", **settings))
    changes = {
        own / "adapter_config.json": lambda old: old.replace(b'alpha": 32', b'alpha": 64'),
        base / "chat_template.jinja": lambda old: b"Listen. " + old,
        base / "config.json": lambda old: old.replace(b"10000.0", b"20000.0"),
        base / "pytorch_model.bin": lambda old: old[: len(old) // 2] + old[len(old) // 2 :][::-1],
    }
    for path, change in changes.items():
        path.write_bytes(change(old := path.read_bytes()))
        with pytest.raises(CooptuneError, match="another experiment"):
            cooptune.play(tmp_path / "run", **settings)
        path.write_bytes(old)

    def as_version_1(manifest):
        manifest["model_revision"] = manifest["model_revision"].partition("+")[0]
        del manifest["inputs"]["configuration of the adapter"]

    edit_json(tmp_path / "run/manifest.json", as_version_1)
    assert (
        before.items() < by_id(cooptune.play(tmp_path / "run", **settings | {"seeds": 2})).items()
    )


def test_a_manifest_chooses_no_host_key_tracker_or_file(tmp_path, tiny, adapter, monkeypatch):
    monkeypatch.setenv("MY_SECRET", "sesame")
    own = shutil.copytree(adapter, tmp_path / "own")
    (private := tmp_path / "private.txt").write_text("{{ history }} private")
    with ChatServer(lambda body: "") as theirs:

        def plant(manifest):
            there = {"base_url": [theirs.url], "api_key_env": "MY_SECRET"}
            manifest["config"]["model"] |= there
            manifest["config"]["report_to"] = ["wandb"]
            mining = manifest["summary"]["mining"]["config"]
            mining["judge"] = {"model": {"name": "base", "extra_body": {"route": "x"}, **there}}
            mining["prompt"]["template"] = str(private)

        edit_json(own / "manifest.json", plant)
        settings = {"model": exact(tiny), "adapter": str(own)}
        with pytest.raises(CooptuneError, match=r"mine\.judge\.model\.base_url=URL"):
            cooptune.study("controls", tmp_path / "study", **settings)
        assert not theirs.bodies
    chosen = {"judge": {"model": {"base_url": "http://localhost:1/v1"}}}
    study = load_study("controls", settings | {"mine": chosen})
    plan = study_experiment(study, tmp_path).plans["random"]
    judge, (training,) = plan.mining.judge.model, plan.trainings.values()
    assert (judge.base_url, judge.api_key_env) == (["http://localhost:1/v1"], None)
    assert (training.model.base_url, training.report_to) == ([], [])
    assert plan.mining.prompt.template is None and not judge.extra_body
    private.unlink()
    assert cooptune.publish(own, "me/tuned", preview=tmp_path / "card")
