import csv
import json
import shutil

import pytest
from helpers import ROOT, exact, launch_two, moves_in, public_data, read_jsonl

import cooptune
from cooptune import CooptuneError
from cooptune.experiments.recipes import load_recipe
from cooptune.experiments.studies import load_study, study_experiment
from cooptune.games.game import PAPER_GAMES
from cooptune.models.local import loading, machine

SHORT = {"rounds": 1, "seeds": 1, "max_new_tokens": 2, "history": [2]}
BRIEF = {"mine": {"validation_share": 0.01}, "train": {"max_steps": 2, "max_rows": 4}}


def results(folder):
    with (folder / "results.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("recipe", ["quickstart", "mistral-7b", "mistral-7b-qlora"])
def test_a_recipe_runs_on_a_tiny_mistral(tmp_path, tiny, recipe):
    folder = cooptune.run(recipe, tmp_path, model=tiny, eval=SHORT, **BRIEF)
    assert [
        (row["game"], row["arm"], row["labels"], row["zero_shot"]) for row in results(folder)
    ] == [
        (game, arm, labels, str(game != "public-goods"))
        for game in PAPER_GAMES
        for arm in ("base", "adapter")
        for labels in ("standard", "swapped")
    ]
    assert {each["kind"] for each in json.loads((folder / "findings.json").read_text())} == {
        "inconclusive"
    }
    assert "public-goods (training game)" in (folder / "report.html").read_text("utf-8")
    manifest = json.loads((tmp_path / "adapter/manifest.json").read_text())
    assert manifest["config"]["model"]["load_in_4bit"] == recipe.endswith("qlora")


@pytest.mark.parametrize("recipe", ["self-play", "mistral-7b-self-play"])
def test_a_recipe_that_learns_evaluates_its_start_too(tmp_path, tiny, recipe):
    learn = {"steps": 1, "games_per_step": 1, "held_out_games": 1, "history": 1}
    learn |= {"max_new_tokens": 2, "terse_share": 1}
    evaluation = SHORT | {"games": "trust", "checks": False}
    folder = cooptune.run(recipe, tmp_path, model=tiny, eval=evaluation, learn=learn, **BRIEF)
    assert {row["arm"] for row in results(folder)} == {"base", "start", "adapter"}
    assert cooptune.load(tmp_path / "adapter").manifest.config["from_adapter"].endswith("start")


def test_the_paper_recipe_plays_its_own_traces_with_no_server(tmp_path, tiny):
    # A random model states no move and no keyword, so the funnel is opened up.
    mine = {"include_forced": True, "min_forward_hits": 0, "ratio_above": None, "judge": None}
    mine["lexicon"] = {"forward": list("aeiou")}
    settings = {"model": exact(tiny, base_url=[]), "sources": {"mistral": SHORT}, "mine": mine}
    cooptune.run("mistral-7b-paper", tmp_path, **settings, eval=SHORT | {"games": "trust"})
    played = {trace["prompt"] for trace in read_jsonl(tmp_path / "sources/mistral/traces.jsonl")}
    assert {
        row["prompt"][0]["content"] for row in read_jsonl(tmp_path / "data/train.jsonl")
    } == played
    for trace in read_jsonl(tmp_path / "eval/traces.jsonl"):
        assert trace["prompt"].startswith("You are Player") and trace["round"] == 1


def test_the_reciprocal_recipe_is_what_its_study_measures():
    measured = study_experiment(load_study("reciprocal", {}), ROOT).plans["reciprocal"]
    recipe = load_recipe("reciprocal", {})
    assert (recipe.generate, recipe.mine) == (*measured.sources.values(), measured.mining)
    assert [*measured.trainings.values()] == [
        recipe.train.model_copy(update={"seed": n}) for n in range(3)
    ]


@pytest.mark.parametrize("name", ["mistral-7b", "mistral-7b-qlora", "mistral-7b-paper"])
def test_mistral_recipes_keep_the_papers_values(name):
    recipe = load_recipe(name, {})
    train, mine = recipe.train, recipe.mine
    assert train.model.name == "mistralai/Mistral-7B-Instruct-v0.1"
    assert (train.lora.r, train.lora.alpha, train.lora.dropout) == (16, 32, 0.05)
    assert (train.epochs, train.batch_size, train.accumulation, train.max_length) == (3, 2, 8, 3072)
    assert (train.learning_rate, train.schedule, train.warmup) == (2e-4, "cosine", 0.03)
    assert (mine.min_forward, mine.min_quality, mine.min_specificity) == (9, 9, 7)
    assert mine.balance == (name != "mistral-7b-paper")


def test_the_papers_table_is_162000_decisions_for_each_labelling():
    config = load_recipe("mistral-7b-paper", {"eval": {"adapter": "a", "labels": "standard"}}).eval
    assert config.decisions() == 162_000


@pytest.mark.parametrize(
    ("device", "message"),
    [("auto", "7.2B parameters and this machine has no GPU"), ("cpu", "4bit")],
)
def test_a_recipe_too_large_is_refused_before_any_download(tmp_path, monkeypatch, device, message):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: False)
    monkeypatch.setattr(machine, "free_memory", lambda device: 8e9)
    monkeypatch.delattr(loading.BaseCheckpoint, "_fetch")
    with pytest.raises(CooptuneError, match=message):
        cooptune.run("mistral-7b", tmp_path, model={"device": device})
    assert not list(tmp_path.iterdir())


def test_the_launch_scripts_on_two_processes_and_run_share_a_folder(tmp_path, tiny, command):
    recipe, run = tmp_path / "recipe.yaml", tmp_path / "run"
    evaluation = SHORT | {"games": ["trust-roles"], "rounds": 3, "seeds": 3}
    recipe.write_text(
        json.dumps({"model": exact(tiny), "traces": "starter", "eval": evaluation} | BRIEF)
    )
    assert "decisions" not in launch_two(ROOT / "train/sft.py", recipe, "-o", run)
    assert not (run / "eval").exists()
    alone = shutil.copytree(run, tmp_path / "alone")

    assert "This run makes 138 decisions" in launch_two(
        ROOT / "eval/transfer.py", recipe, "-o", run
    )
    outcome = command("run", recipe, "-o", alone)
    assert outcome.status == 0 and "already trained" in outcome.out
    assert moves_in(run / "eval/traces.jsonl") == moves_in(alone / "eval/traces.jsonl")
    assert results(run / "eval") == results(alone / "eval")
    assert {row["seat"] for row in results(run / "eval")} == {"all", "1", "2"}
    assert not list((run / "eval").glob("traces.shard*"))


def test_real_traces_go_through_the_whole_pipeline(tmp_path, tiny):
    traces = public_data("coopeval/public-goods.jsonl")
    folder = cooptune.run("mistral-7b", tmp_path, model=tiny, traces=[traces], eval=SHORT, **BRIEF)
    assert len(results(folder)) == 16


def test_the_readmes_four_commands_run_on_a_mistral(command, tmp_path, tiny, monkeypatch):
    monkeypatch.chdir(tmp_path)
    block = (ROOT / "README.md").read_text("utf-8").split("MODEL=mistralai/")[1].split("```")[0]
    # As typed they take hours on a CPU, so the two long ones are cut short.
    brief = {
        "train": "--set max_steps=1",
        "eval": "--rounds 1 --seeds 1 --history 2 --set max_new_tokens=1",
    }
    for line in block.splitlines()[1:]:
        _, name, *rest = line.partition("#")[0].replace("$MODEL", str(tiny)).split()
        outcome = command(name, *rest, *brief.get(name, "").split())
        assert not outcome.status, outcome.err
    assert "their writer was told the strategy" in next(tmp_path.rglob("README.md")).read_text()
