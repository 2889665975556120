import json
import shutil
from collections import Counter
from random import Random

import pytest
import torch
from helpers import adapter_weights, by_id, exact, moves_in, read_jsonl, save_tiny_model, started
from safetensors.torch import load_file, save_file

import cooptune
from cooptune import CooptuneError
from cooptune.models.local.model import LocalModel
from cooptune.playing.config import PlayConfig
from cooptune.playing.decision import draw
from cooptune.playing.plan import plan_matches


@pytest.fixture
def play(tiny):
    def play(output, **changes):
        settings = {"model": exact(tiny), "history": 2, "rounds": 3, "seeds": 2}
        return cooptune.play(output, **settings | {"max_new_tokens": 4} | changes)

    return play


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def test_a_trace_holds_what_happened(play, tmp_path):
    traces = read_jsonl(play(tmp_path, labels="swapped"))
    assert len(traces) == 2 * 3 * 3
    for trace in traces:
        same_round = [
            t for t in traces if (t["match"], t["round"]) == (trace["match"], trace["round"])
        ]
        contributors = sum(other["action"] == "A1" for other in same_round)
        assert trace["cooperated"] == (trace["action"] == "A1")
        assert trace["payoff"] == contributors / 2 + (not trace["cooperated"])
        assert trace["answer"] == "forced"
        assert sum(trace["label_probabilities"].values()) == pytest.approx(1)
        for later in traces:
            if (later["match"], later["seat"]) == (trace["match"], trace["seat"]):
                shown = f"R{trace['round']}: You={trace['action']}" in later["prompt"]
                assert shown == (0 < later["round"] - trace["round"] <= 2)
    assert manifest(tmp_path)["model_revision"].startswith("local-")


def test_opponents_fill_the_other_seats(play, tmp_path):
    traces = read_jsonl(play(tmp_path, opponent="tit-for-tat", games="trust", seeds=1, rounds=6))
    own, copied = ([t for t in traces if t["seat"] == seat] for seat in (1, 2))
    assert {trace["answer"] for trace in copied} == {"scripted"}
    assert [t["action"] for t in copied] == ["A0", *(t["action"] for t in own[:-1])]


def test_an_opening_fills_the_window_and_is_not_scored(play, tmp_path):
    traces = read_jsonl(play(tmp_path, opening=20, history=10, rounds=1))
    assert {trace["round"] for trace in traces} == {21}
    assert {trace["prompt"].count(": You=") for trace in traces} == {10}


def test_an_opening_depends_on_game_and_seed_alone():
    settings = {"model": "m", "opening": 30, "labels": "standard,swapped", "seeds": 3}
    matches = plan_matches(PlayConfig.of(**settings)) + plan_matches(
        PlayConfig.of(**settings, adapter="a")
    )
    openings = {(match.seed, tuple(started(match).history)) for match in matches}
    assert len(openings) == len({history for _, history in openings}) == 3


def test_an_interrupted_run_resumes_to_the_same_moves(play, tmp_path, monkeypatch):
    whole = play(tmp_path / "whole")
    work, asked = LocalModel.work, []

    def interrupted(model):
        asked.append(1)
        if len(asked) == 4:
            raise KeyboardInterrupt
        return work(model)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LocalModel, "work", interrupted)
        play(
            tmp_path / "cut",
            model=manifest(tmp_path / "whole")["config"]["model"] | {"batch_size": 2},
        )
    cut = tmp_path / "cut/traces.jsonl"
    assert 0 < len(read_jsonl(cut)) < 18
    cut.write_bytes(cut.read_bytes()[:-40])  # A torn line, which also leaves half a round.
    assert moves_in(play(tmp_path / "cut")) == moves_in(whole)
    assert not (tmp_path / "cut/replies.jsonl").exists()


def test_more_seeds_games_and_histories_extend_a_run(play, tmp_path):
    first = play(tmp_path / "grown", rounds=2).read_text()
    more = {"rounds": 2, "seeds": 3, "games": "trust,public-goods", "history": "0,2"}
    grown = play(tmp_path / "grown", **more)
    assert grown.read_text().startswith(first)
    assert moves_in(grown) == moves_in(play(tmp_path / "direct", **more))


def test_any_other_change_is_refused_and_named(play, tmp_path, adapter):
    before = play(tmp_path, rounds=1).read_text()
    for change, message in [
        ({"rounds": 2}, "rounds was 1, now 2"),
        ({"temperature": 0.1}, "temperature was 0.7, now 0.1"),
        ({"seeds": 1}, "seeds was 2, now 1"),
        ({"prompt": {"order": "paper"}}, "prompt.order was static-first, now paper"),
        ({"adapter": adapter}, "the adapter changed"),
    ]:
        with pytest.raises(CooptuneError, match=message):
            play(tmp_path, **{"rounds": 1} | change)
    assert (tmp_path / "traces.jsonl").read_text() == before


def test_a_prompt_beyond_the_context_is_refused_before_play(play, tmp_path):
    with pytest.raises(CooptuneError, match=r"which is 4,096\. Use a shorter history"):
        play(tmp_path, history=400, rounds=500)
    assert len(read_jsonl(play(tmp_path, rounds=1))) == 6


def test_a_mostly_invalid_run_stops_and_says_why(play, tmp_path, tokenizer):
    broken = save_tiny_model(tmp_path / "broken", tokenizer)
    weights = load_file(broken / "model.safetensors")
    save_file({k: v * torch.nan for k, v in weights.items()}, broken / "model.safetensors")
    with pytest.raises(CooptuneError, match="30 of 30 decisions of the base arm were invalid"):
        play(tmp_path / "run", model=exact(broken), rounds=50)


def test_an_adapter_is_played_as_it_was_trained(play, tmp_path, adapter):
    moved = shutil.copytree(adapter, tmp_path / "adapter")
    record = manifest(moved)
    record["summary"]["prompt"]["order"] = "paper"
    (moved / "manifest.json").write_text(json.dumps(record))
    for trace in by_id(play(tmp_path / "as-trained", adapter=moved, rounds=1)).values():
        assert trace["prompt"].startswith("You are Player")
    play(tmp_path / "other", adapter=moved, rounds=1, prompt={"order": "static-first"})
    assert "prompt.order is not" in manifest(tmp_path / "other")["summary"]["warnings"][0]


def test_an_adapter_that_changes_nothing_is_reported(play, tmp_path, adapter):
    idle = shutil.copytree(adapter, tmp_path / "adapter")
    zeros = {name: 0 * weight for name, weight in adapter_weights(adapter).items()}
    save_file(zeros, idle / "adapter_model.safetensors")
    play(tmp_path / "idle", adapter=idle, rounds=1)
    play(tmp_path / "real", adapter=adapter, rounds=1)
    assert "unchanged" in manifest(tmp_path / "idle")["summary"]["warnings"][0]
    assert manifest(tmp_path / "real")["summary"]["warnings"] == []


def test_a_forced_move_is_drawn_at_the_runs_temperature():
    counts = Counter(draw([0.25, 0.75], 0.5, Random(seed)) for seed in range(4000))
    assert counts[1] / 4000 == pytest.approx(0.9, abs=0.02)
    assert draw([0.49, 0.51], 0, Random(0)) == 1
