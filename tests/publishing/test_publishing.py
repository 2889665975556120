import json
import os
import re
import shutil

import pytest
import torch
import yaml
from helpers import exact, python, write_jsonl
from peft import PeftModel
from scripted_server import serving
from stand_in_hub import StandInHub
from transformers import AutoModelForCausalLM, AutoTokenizer

import cooptune
from cooptune import CooptuneError

ADAPTER_FILES = {"adapter_config.json", "adapter_model.safetensors", "README.md"}


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny, adapter):
    folder = tmp_path_factory.mktemp("run")
    shutil.copytree(adapter, folder / "adapter")
    (folder / "adapter/optimizer.pt").write_text("a pickle")
    settings = {
        "games": "trust,public-goods",
        "history": 1,
        "rounds": 1,
        "seeds": 3,
        "max_new_tokens": 1,
    }
    cooptune.evaluate(folder / "eval", model=exact(tiny), adapter=folder / "adapter", **settings)
    return folder


def test_the_real_client_publishes_and_the_cards_snippet_runs(tmp_path, run, tiny, mined):
    hub = StandInHub()
    base = {path.name: path.read_bytes() for path in tiny.iterdir()}
    hub.add("maker/tiny", base | {"README.md": b"---\nlicense: mit\n---\n"})
    hub.add("me/open", {})
    program = f"""
import re, cooptune
from huggingface_hub import hf_hub_download
from cooptune.models.adapters import find_adapter, training_record
for _ in range(2):
    cooptune.publish({str(run)!r}, "me/tuned", base_model="maker/tiny")
cooptune.publish({str(mined)!r}, "me/rows", public=True, license="apache-2.0")
try:
    cooptune.publish({str(mined)!r}, "me/open")
except cooptune.CooptuneError as error:
    print(error)
card = open(hf_hub_download("me/tuned", "README.md"), encoding="utf-8").read()
exec(re.search("```python(.*?)```", card, re.DOTALL)[1])
print(type(model).__name__, output.shape[1] > inputs["input_ids"].shape[1])
print(training_record(find_adapter("me/tuned"))["games"])
"""
    with serving(hub) as url:
        variables = {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path), "HF_TOKEN": "stand-in-token"}
        variables |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_DISABLE_XET": "1"}
        output = python("-c", program, env=os.environ | variables)
    assert "me/open exists and is public" in output and hub.files["me/open"] == {}
    assert output.endswith("PeftModelForCausalLM True\n['public-goods']\n")
    assert (hub.private["me/tuned"], hub.private["me/rows"]) == (True, False)
    assert hub.files["me/rows"].keys() == {"README.md", "train.jsonl", "validation.jsonl"}
    uploaded = hub.files["me/tuned"]
    assert uploaded.keys() == ADAPTER_FILES | {"cooperation.png"}
    metadata = yaml.safe_load(uploaded["README.md"].split(b"---")[1])
    assert (metadata["base_model"], metadata["license"]) == ("maker/tiny", "mit")
    for content in [*uploaded.values(), *hub.files["me/rows"].values()]:
        assert str(tiny.parent).encode() not in content and b"stand-in-token" not in content


def test_a_dry_run_writes_the_card(tmp_path, run, tiny, command):
    for _ in range(2):
        outcome = command("publish", run / "adapter", "me/tuned", "--dry-run", "-o", tmp_path)
        assert outcome.status == 0 and "Give --base-model" in outcome.err
    card = (tmp_path / "README.md").read_text("utf-8")
    assert len(re.findall(r"\| (?:base|adapter) \| (?:standard|swapped) \|", card)) == 8
    for fact in (
        "| judge | 314 | 94% |",
        "model-written and model-labelled",
        "rank 16, alpha 32",
        "## Limits",
    ):
        assert fact in card
    assert str(tiny) not in card + (tmp_path / "adapter_config.json").read_text()
    assert "left alone" in command("publish", run, "me/tuned", "--dry-run", "-o", run).err


def test_another_adapters_results_never_reach_the_card(tmp_path, run):
    other = shutil.copytree(run, tmp_path / "run")
    path = other / "adapter/adapter_model.safetensors"
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    cooptune.publish(other, "me/tuned", preview=tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == ADAPTER_FILES
    assert "comes with no evaluation" in (tmp_path / "out/README.md").read_text("utf-8")
    with pytest.raises(CooptuneError, match="another adapter"):
        cooptune.publish(other, "me/tuned", preview=tmp_path / "out", results=other / "eval")


def test_the_card_marks_the_games_that_the_adapter_was_trained_on(tmp_path, run):
    path = shutil.copytree(run, tmp_path / "run") / "adapter/manifest.json"
    manifest = json.loads(path.read_text())
    manifest["summary"]["games"] = ["trust"]
    path.write_text(json.dumps(manifest))
    cooptune.publish(path.parent, "me/tuned", preview=tmp_path / "out")
    assert "trust (training game)" in (tmp_path / "out/README.md").read_text("utf-8")


def mined_from(tmp_path, **row):
    path = write_jsonl(tmp_path / "in.jsonl", [{"prompt": "?", "response": "future", **row}])
    return cooptune.mine(path, tmp_path / "data")


@pytest.mark.parametrize(
    "leak", ["hf_" + "a" * 34, "sesame-opens-it", "/home/ada/notes", "/scratch/ada", r"D:\runs\x"]
)
def test_a_secret_or_a_path_in_the_data_stops_the_upload(tmp_path, monkeypatch, leak):
    monkeypatch.setenv("MY_API_KEY", "sesame-opens-it")
    with pytest.raises(CooptuneError, match=r"line 1 of train\.jsonl") as error:
        cooptune.publish(
            mined_from(tmp_path, prompt=f"See\n{leak}"), "me/rows", preview=tmp_path / "out"
        )
    assert leak not in str(error.value) and not (tmp_path / "out").exists()


def test_names_stay_text_in_a_card(tmp_path):
    data = mined_from(tmp_path, model="/srv/models/x` | <img src=y>\n# Big")
    cooptune.publish(data, "me/rows", preview=tmp_path / "out")
    card = (tmp_path / "out/README.md").read_text("utf-8")
    assert "`x <img src=y> # Big` 1" in card and "/srv" not in card


def test_a_qlora_adapter_merges_into_the_unquantised_base(tmp_path, tiny, mined):
    settings = {"max_steps": 1, "max_rows": 2, "warmup": 0, "learning_rate": 0.01}
    adapter = cooptune.train(
        mined, tmp_path / "a", model=exact(tiny, load_in_4bit=True), **settings
    )
    folder = cooptune.export(adapter, tmp_path / "merged")
    config = json.loads((folder / "config.json").read_text())
    assert config["dtype"] == "float32" and "quantization_config" not in config
    ids = AutoTokenizer.from_pretrained(folder)("Your move?", return_tensors="pt").input_ids
    base = AutoModelForCausalLM.from_pretrained(tiny)
    before = base(ids).logits
    expected = PeftModel.from_pretrained(base, adapter)(ids).logits
    merged = AutoModelForCausalLM.from_pretrained(folder)(ids).logits
    assert torch.allclose(merged, expected, atol=1e-3) and not torch.allclose(
        merged, before, atol=0.1
    )
    with pytest.raises(CooptuneError, match="left alone"):
        cooptune.export(adapter, folder)
