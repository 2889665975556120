"""`--serve`, with a stand-in for vLLM that is a real process. llama.cpp has tests of its own."""

import json
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from helpers import ROOT, by_id, read_jsonl, report_text
from safetensors.torch import save_file
from torch import zeros

import cooptune
from cooptune import CooptuneError, ModelConfig
from cooptune.models.started import commands, host

BRIEF = {"games": "trust", "history": 1, "rounds": 2, "seeds": 2, "opening": 0}


@pytest.fixture
def notes(tmp_path, monkeypatch):
    program = tmp_path / "vllm"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{ROOT}/tests/stand_in_vllm.py" "$@"')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("STAND_IN_NOTES", str(tmp_path))
    return tmp_path


def assert_none_is_left(notes):
    pids = [pid for start in read_jsonl(notes / "starts.jsonl") for pid in start["pids"]]
    for _ in range(200):
        running = psutil.process_iter(["status"])
        if not any(each.pid in pids and each.info["status"] != "zombie" for each in running):
            return
        time.sleep(0.05)
    pytest.fail("A server or its worker is still running.")


def test_each_gpu_has_one_server_for_the_whole_run(notes, tiny, adapter, command, monkeypatch):
    monkeypatch.setattr(host, "visible_gpus", lambda config: ["3", "5"])
    flags = ["--model", tiny, "--adapter", adapter, "--serve", "vllm", "-o", notes / "eval"]
    flags += ["--game", "trust", "--history", 1, "--rounds", 1, "--seeds", 4, "--max-seeds", 8]
    outcome = command("eval", *flags, "--set", "checks=false")
    assert outcome.status == 0 and "--serve vllm" in report_text(notes / "eval")
    traces = read_jsonl(notes / "eval/traces.jsonl")
    assert {each["seed"] for each in traces} == set(range(8))
    assert all(("cooptune-" in each["response"]) == (each["arm"] == "adapter") for each in traces)
    assert sorted(start["gpu"] for start in read_jsonl(notes / "starts.jsonl")) == ["3", "5"]
    assert {call["gpu"] for call in read_jsonl(notes / "calls.jsonl")} == {"3", "5"}
    assert cooptune.load(notes / "eval").manifest.summary["trained_on"] == ["public-goods"]
    assert_none_is_left(notes)


def test_a_server_that_dies_gives_its_log_and_the_run_resumes(notes, tiny):
    settings = BRIEF | {"model": {"name": str(tiny), "serve": "vllm", "concurrency": 1}}
    for fault, words in (("no start", "CUDA out of memory"), ("crash", "Engine core died")):
        (notes / fault).touch()
        with pytest.raises(CooptuneError, match=f"Its log ends:\n{words}\n.* the status 1"):
            cooptune.play(notes / "play", **settings)
        assert_none_is_left(notes)
        (notes / fault).unlink()
    assert len(by_id(cooptune.play(notes / "play", **settings))) == 8
    assert len(read_jsonl(notes / "calls.jsonl")) == 8


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_server_outlives_a_run_that_is_stopped(notes, tiny, stop):
    flags = ["--model", tiny, "--serve", "vllm", "--rounds", "500", "-o", notes / "play"]
    with subprocess.Popen([sys.executable, "-m", "cooptune", "play", *flags]) as run:
        while not (notes / "calls.jsonl").exists() and run.poll() is None:
            time.sleep(0.05)
        if stop == signal.SIGTERM:  # As from `pkill python`, which finds the keeper too.
            for keeper in psutil.Process(run.pid).children():
                keeper.terminate()
        run.send_signal(stop)
    assert run.returncode
    assert_none_is_left(notes)


def test_vllm_is_told_the_revision_the_rank_and_every_adapter(tmp_path):
    adapters = {"one": tmp_path / "a,b=c", "two": tmp_path / "d"}
    for folder, rank, layer in zip(adapters.values(), (4, 20), ("q_proj", "lm_head"), strict=True):
        folder.mkdir()
        (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": rank}))
        save_file({f"{layer}.lora_A.weight": zeros(1)}, folder / "adapter_model.safetensors")
    words = commands.vllm_arguments(ModelConfig(name="me/base"), "abc", adapters)
    for part in ("--revision abc", "--max-loras 2", "--max-lora-rank 32", "-embedding-modules"):
        assert part in " ".join(words)
    assert [json.loads(word)["path"] for word in words[-2:]] == list(map(str, adapters.values()))


def test_what_cannot_be_served_is_refused_before_anything_starts(notes, tiny, adapter, command):
    flags = ["play", "--model", tiny, "--serve", "vllm", "-o", notes / "play"]
    assert "Give one" in command(*flags, "--base-url", "http://127.0.0.1:1/v1").err
    assert "unquantised" in command(*flags, "--set", "model.load_in_4bit=true").err
    own = shutil.copytree(adapter, notes / "own")
    (own / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    assert "template of its own" in " ".join(command(*flags, "--adapter", own).err.split())
    (notes / "vllm").unlink()
    assert ".[vllm]" in command(*flags).err
    assert not (notes / "starts.jsonl").exists()
