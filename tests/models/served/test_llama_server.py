"""Against a real llama-server on loopback, with SmolLM2-135M and an adapter trained here."""

import json
import shutil

import psutil
import pytest
from helpers import SMOL, by_id, exact, read_jsonl, sft_row, write_jsonl
from llama_server import llama_server

import cooptune

ARMS = ("base", "adapter")
pytestmark = [
    pytest.mark.network,
    pytest.mark.skipif(
        not shutil.which("llama-server"),
        reason="needs llama-server on PATH (conda-forge's llama.cpp)",
    ),
]


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smol")
    prompts = ["What is your move?", "This is round 3. Your move?", "Play a game.", "Choose."]
    write_jsonl(folder / "train.jsonl", [sft_row(each, "Future first.\n[A1]") for each in prompts])
    settings = {"epochs": 8, "batch_size": 4, "accumulation": 1, "learning_rate": 1e-3}
    return cooptune.train(folder, folder / "adapter", model=exact(SMOL), **settings)


@pytest.fixture(scope="module")
def served(tmp_path_factory, adapter):
    folder = cooptune.export(adapter, tmp_path_factory.mktemp("llama"), format="gguf", merge=False)
    options = ["--lora", folder / "adapter.gguf", "--ctx-size", 4096, "--parallel", 2]
    with llama_server(folder / "base.gguf", *options, "--threads", 1) as (url, _):
        yield {"name": "smol", "base_url": url}


def test_base_and_adapter_answer_differently_and_as_they_do_locally(
    served, adapter, tmp_path, monkeypatch
):
    monkeypatch.setattr("cooptune.models.started.host.cached_assets_path", lambda *_: tmp_path)
    settings = {"games": "trust", "labels": "standard", "history": 1, "rounds": 1, "seeds": 1}
    settings |= {"temperature": 0, "max_new_tokens": 5, "checks": False, "opening": 0}
    local = cooptune.evaluate(tmp_path / "local", model=exact(SMOL), adapter=adapter, **settings)
    here, children = by_id(local / "traces.jsonl"), psutil.Process().children(recursive=True)
    # In one slot, each arm meets the prompt that the other has left there.
    started = {"name": SMOL, "serve": "llama.cpp", "concurrency": 1}
    for place, who in enumerate([(served, "adapter"), (started, adapter)]):
        folder = cooptune.evaluate(tmp_path / str(place), model=who[0], adapter=who[1], **settings)
        there = by_id(folder / "traces.jsonl")
        for key, trace in there.items():
            assert trace["response"] == here[key]["response"]
            assert trace["prompt_tokens"] >= here[key]["prompt_tokens"]
            assert trace["answer"] in ("stated", "forced")
        base, tuned = ({t["response"] for t in there.values() if t["arm"] == arm} for arm in ARMS)
        assert len(there) == 4 and not base & tuned
        assert folder.manifest.summary["warnings"] == []
    assert psutil.Process().children(recursive=True) == children


def test_it_judges(served, tmp_path):
    rows = [
        {"prompt": "Your move?", "response": f"The future is {w}.\n[A0]"} for w in ("long", "ours")
    ]
    thresholds = {"min_forward": 0, "min_quality": 0, "min_specificity": 0}
    traces = write_jsonl(tmp_path / "traces.jsonl", rows)
    folder = cooptune.mine(traces, tmp_path / "out", judge={"model": served}, **thresholds)
    verdicts = [json.loads(each["reply"]["text"]) for each in read_jsonl(folder / "verdicts.jsonl")]
    assert sorted(row["weight"] for row in read_jsonl(folder / "train.jsonl")) == sorted(
        each["forward"] * each["specificity"] / 100 for each in verdicts
    )
    assert len(verdicts) == 2
