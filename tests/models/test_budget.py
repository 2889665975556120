"""Caps, prices and what is left. The scripted server counts 100 + 7 tokens for every call."""

import json
from functools import partial

import pytest
from helpers import moves_in, write_jsonl
from scripted_server import ChatServer, completion

import cooptune
from cooptune import CooptuneError

SMALL = {"games": "trust", "history": 2, "rounds": 3, "seeds": 4}  # 24 decisions
FLAGS = ["--game", "trust", "--history", 2, "--rounds", 3, "--seeds", 4, "--model", "base"]


def by_seed(body):
    if "response_format" in body:
        return '{"forward": 9, "quality": 9, "specificity": 9}'
    return f"{body['seed']} looks to the future.\n[A{body['seed'] % 2}]"


def test_a_cap_on_calls_holds_for_the_folder_and_raising_it_resumes(tmp_path):
    with ChatServer(by_seed) as server:
        for cap in (0, 5, 5, 13, 23):
            with pytest.raises(CooptuneError, match=f"Stopped at budget.calls={cap}"):
                cooptune.play(tmp_path / "a", model=server.model(), budget={"calls": cap}, **SMALL)
            assert len(server.bodies) == cap
        capped = cooptune.play(tmp_path / "a", model=server.model(), budget={"calls": 24}, **SMALL)
        assert len(server.bodies) == 24
        assert moves_in(capped) == moves_in(
            cooptune.play(tmp_path / "b", model=server.model(), **SMALL)
        )


def test_a_cap_on_tokens_is_passed_by_one_call_at_most(tmp_path):
    with ChatServer(by_seed) as server:
        for cap, calls in [(500, 5), (500, 5), (1070, 10)]:
            with pytest.raises(CooptuneError, match=f"budget.tokens={cap}"):
                cooptune.play(tmp_path, model=server.model(), budget={"tokens": cap}, **SMALL)
            assert len(server.bodies) == calls
        server.reply = lambda body: (200, {"choices": completion("[A0]")[1]["choices"]}, {})
        with pytest.raises(CooptuneError, match="does not count tokens"):
            cooptune.play(tmp_path, model=server.model(), budget={"tokens": 2000}, **SMALL)


def test_the_stages_of_a_recipe_share_one_cap(tmp_path, command):
    with ChatServer(by_seed) as server:
        recipe = {
            "model": server.model(),
            "sources": {"own": SMALL | {"games": "public-goods", "seeds": 1}},  # 9 calls
            "generate": {"teacher": server.model(), "count": 6},
            "mine": {"judge": {"model": server.model()}},  # 15 calls
        }
        (path := tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
        flags = ["run", path, "--until", "mine", "-o", tmp_path / "run"]
        for cap in (4, 11, 20):
            assert f"budget.calls={cap}" in command(*flags, "--set", f"budget.calls={cap}").err
            assert len(server.bodies) == cap
        assert "Judging: at most 10 calls" in command(*flags, "--dry-run").out
        assert command(*flags, "--set", "budget.calls=30").status == 0
    assert len(server.bodies) == 30
    assert "Unknown stage" in command(*flags, "--until", "bogus", "--dry-run").err


@pytest.mark.slow
def test_a_dry_run_counts_what_is_left_and_both_it_and_the_report_show_money(tmp_path, command):
    with ChatServer(by_seed) as server:
        flags = ["play", *FLAGS, "--base-url", server.url, "-o", tmp_path]
        flags += ["--set", "model.price={input: 0, output: 500}"]
        assert "24 calls" in (whole := command(*flags, "--dry-run").out)
        assert "at most 48,000, for $0.00 to $24.00" in whole
        command(*flags, "--set", "budget.calls=5")
        left = command(*flags, "--dry-run").out
        assert "19 calls" in left and "to $19.00" in left
        assert "another experiment" in command(*flags, "--rounds", 4, "--dry-run").err
        flags += ["--set", "model.price.input=1000"]
        assert "that is $2.48" in command(*flags).out  # 24 × (100 × 1000 + 7 × 500) / 1e6
        assert ": 0 calls" in command(*flags, "--dry-run").out
    assert "the run cost $2.48" in (tmp_path / "report.html").read_text("utf-8")


def test_refused_calls_count_against_the_cap_across_restarts(tmp_path):
    row = {"prompt": "Your move?", "response": "We both gain in future.\n[A0]"}
    rows = [row | {"prompt": f"Round {number}?"} for number in range(9)]
    traces = write_jsonl(tmp_path / "in.jsonl", rows)
    with ChatServer(lambda body: completion(None, "content_filter")) as server:
        model = server.model()
        for run in (
            partial(cooptune.play, tmp_path / "played", model=model, **SMALL),
            partial(cooptune.mine, traces, tmp_path / "mined", judge={"model": model}),
        ):
            server.bodies.clear()
            for cap in (3, 3, 7, 7):
                with pytest.raises(CooptuneError, match=f"budget.calls={cap}"):
                    run(budget={"calls": cap})
                assert len(server.bodies) == cap


def test_a_study_counts_its_judge_and_ignores_another_programs_manifest(tmp_path, command):
    (tmp_path / "run/site").mkdir(parents=True)
    (tmp_path / "run/site/manifest.json").write_text('{"icons": []}')
    with ChatServer(by_seed) as server:
        model = server.model(price={"input": 1000, "output": 0})
        shared = {"model": model, "generate": {"teacher": model, "count": 10}}
        shared["mine"] = {"judge": {"model": model}}
        recipe = write_jsonl(tmp_path / "recipe.yaml", [shared])
        study = write_jsonl(tmp_path / "study.yaml", [shared | {"trained": {"own": {}}}])
        said = command("study", study, "-o", tmp_path / "study", "--dry-run").out
        assert "Judging: at most 10 calls" in said and "$12.00 to $12.00" in said
        flags = ["--until", "mine", "-o", tmp_path / "run", "--set", "budget.calls=20"]
        said = command("run", recipe, *flags).out
    assert said.count("that is $1.00") == 2  # 10 × 100 × 1000 / 1e6
