"""What the functions return, and `load`."""

import json
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import read_jsonl
from planted import planted_server

import cooptune
from cooptune import CooptuneError
from cooptune._api.options import configured

PLAY = {"games": "trust", "history": 2, "rounds": 3, "seeds": 12}


@pytest.fixture(scope="module")
def server():
    with planted_server(base="says_a0") as running:
        running.models += ["cooperator"]
        yield running


@pytest.fixture(scope="module")
def evaluated(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "eval"
    return cooptune.evaluate(
        folder, model=server.model(), adapter="cooperator", checks=False, **PLAY
    )


def test_a_result_is_a_path_and_what_is_made_from_it_is_a_plain_one(evaluated):
    plain = Path(str(evaluated))
    assert evaluated == plain and hash(evaluated) == hash(plain) and f"{evaluated}" == str(plain)
    made = [evaluated / "report.html", evaluated.parent, *evaluated.glob("*.csv")]
    assert {type(path) for path in made} == {type(plain)}
    assert made[0] == plain / "report.html"
    assert pickle.loads(pickle.dumps(evaluated)).findings == evaluated.findings


def test_an_evaluation_has_its_table_and_its_findings(evaluated):
    levels = evaluated.table.set_index(["arm", "labels"])["level"].to_dict()
    assert levels == {
        ("base", "standard"): 1,
        ("base", "swapped"): 0,
        ("adapter", "standard"): 1,
        ("adapter", "swapped"): 1,
    }
    found = [(each.kind, each["arm"], each.effect) for each in evaluated.findings]
    assert found == [("transfer", "adapter", 0.5), ("label-bias", "base", 1)]
    assert list(pd.DataFrame(evaluated.findings)["game"]) == ["trust", "trust"]
    assert evaluated.comparisons.set_index("labels")["difference"]["both"] == 0.5
    assert len(evaluated.traces) == 2 * 2 * 12 * 3 * 2
    assert evaluated.manifest.summary["planned_decisions"] == len(evaluated.traces)
    assert evaluated.scorecard.startswith("Yes.") and "<pre>Yes." in evaluated._repr_html_()


@pytest.mark.slow
def test_traces_alone_give_what_the_report_does(server, tmp_path):
    played = cooptune.play(tmp_path, model=server.model(), labels="standard,swapped", **PLAY)
    assert not (tmp_path / "results.csv").exists()
    table, findings, scorecard = played.table, played.findings, played.scorecard
    reported = cooptune.report(played, export=False)
    pd.testing.assert_frame_equal(reported.table, table)
    assert findings and (reported.findings, reported.scorecard) == (findings, scorecard)

    more = PLAY | {"seeds": 13}
    cooptune.play(tmp_path, model=server.model(), labels="standard,swapped", **more)
    assert set(played.table["matches"]) == {13}


def test_a_report_with_other_margins_has_other_findings(evaluated, tmp_path):
    strict = cooptune.VerdictConfig(min_matches=13)
    again = cooptune.report(evaluated, tmp_path, verdicts=strict, export=False)
    assert [each.kind for each in cooptune.load(again).findings] == ["inconclusive"]


def test_load_returns_what_each_function_did(server, evaluated, tmp_path):
    results = [
        evaluated,
        cooptune.play(tmp_path / "played", model=server.model(), rounds=1, seeds=1),
        cooptune.generate(tmp_path / "generated", count=5),
        cooptune.mine("starter", tmp_path / "data", sample=60),
    ]
    for result in results:
        loaded = cooptune.load(str(result.folder))
        assert loaded == result == cooptune.load(result)
        assert len(loaded.table) and "<div>" in loaded._repr_html_()
    assert cooptune.load(evaluated.parent) == evaluated
    assert len(results[2].table) == 5 and results[2].findings == []


def test_load_refuses_what_is_unfinished_or_no_run(tmp_path):
    with pytest.raises(CooptuneError, match="holds no run"):
        cooptune.load(tmp_path / "absent")
    assert cooptune.Result(tmp_path)._repr_html_() is None
    manifest = cooptune.generate(tmp_path, count=1).manifest
    manifest.model_copy(update={"complete": False}).write(tmp_path)
    with pytest.raises(CooptuneError, match="unfinished"):
        cooptune.load(tmp_path)


def test_a_mined_set_shows_its_rows_as_text(tmp_path):
    rows = [{"prompt": "<b>?", "response": "<script>alert(1)</script> The future.\n[A0]"}]
    data = cooptune.mine(rows, tmp_path)
    assert data.table.dropna(axis=1).to_dict("records") == [
        {"split": "train", "id": "rows:1", "weight": 1, **rows[0]}
    ]
    assert "&lt;script&gt;" in data._repr_html_() and "<script>" not in data._repr_html_()


def test_an_adapter_has_a_row_for_each_step(adapter):
    logged = [each["loss"] for each in read_jsonl(adapter / "training-log.jsonl") if "loss" in each]
    table = cooptune.load(adapter).table
    assert (list(table["step"]), list(table["loss"])) == ([1, 2, 3], logged)
    assert table["eval_loss"].iloc[-1] == adapter.manifest.summary["validation_loss"]


@pytest.mark.slow
def test_a_config_and_keywords_give_one_run(server, evaluated, tmp_path):
    config = cooptune.EvalConfig(
        model=cooptune.ModelConfig(name="base", base_url=[server.url]),
        adapter="cooperator",
        games=["trust"],
        history=[2],
        rounds=9,
        checks=False,
    )
    again = cooptune.evaluate(tmp_path / "a", config=config, rounds=3, seeds=12)
    assert again.config == evaluated.config and again.findings == evaluated.findings
    alone = cooptune.evaluate(tmp_path / "b", config=evaluated.config, adapter=None, seeds=1)
    assert set(alone.table["arm"]) == {"base"}
    with pytest.raises(CooptuneError, match=r"must be a cooptune\.EvalConfig"):
        cooptune.evaluate(tmp_path / "c", config="eval.yaml")


def test_a_loaded_recipe_runs_as_its_name_does(tmp_path):
    recipe = cooptune.load_recipe("one-table", ["mine.sample=50"], mine={"seed": 3})
    assert (recipe.mine.sample, recipe.mine.seed, recipe.mine.balance) == (50, 3, True)
    data = cooptune.run(recipe, tmp_path, until="mine")
    assert cooptune.mine(recipe.traces, data, config=recipe.mine) == cooptune.load(tmp_path)
    with pytest.raises(CooptuneError, match="Give model to `load_recipe`"):
        cooptune.run(recipe, tmp_path, model="other")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"summary": {"warnings": "none"}}, "is not cooptune's"),
        ({"stage": "dream", "format_version": 99}, "Upgrade cooptune"),
    ],
)
def test_a_manifest_is_checked_against_its_types(tmp_path, change, message):
    cooptune.generate(tmp_path, count=1)
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(CooptuneError, match=message):
        cooptune.load(tmp_path)


def laid_over(config, **settings):
    return configured(cooptune.PlayConfig, {"config": config, "settings": settings})


def test_seats_and_arms_follow_keywords_that_are_laid_over_a_config():
    config = cooptune.PlayConfig(
        model="a",
        memory={"policy": "decay", "recent": 3},
        seats={2: {"adapter": "z"}, 3: {"model": "c"}},
        arms={"short": {"memory": {"length": 1}}, "other": {"memory": "summary"}},
    )
    for given in (config, cooptune.PlayConfig.build(config.model_dump())):
        assert laid_over(given).model_dump() == config.model_dump()
        model = {"name": "b", "dtype": "float32"}
        changed = laid_over(given, model=model, memory="retrieval")
        seats = [(seat.model.name, seat.model.dtype) for seat in changed.seats.values()]
        assert seats == [("b", "float32"), ("c", "float32")]
        arms = [(arm.memory.policy, arm.memory.recent) for arm in changed.arms.values()]
        assert arms == [("retrieval", 3), ("summary", 3)]


def test_a_recipe_that_is_built_in_python_hands_on_its_model_and_prompt(tmp_path):
    recipe = cooptune.Recipe(model=tmp_path, prompt={"order": "paper"}, traces=["starter"])
    assert (recipe.train.model.name, recipe.eval.prompt.order) == (str(tmp_path), "paper")


def test_a_manifests_arm_does_not_choose_a_file_to_read(server, tmp_path):
    arms = {"terse": {"prompt": {"reasoning": False}}}
    played = cooptune.play(tmp_path, model=server.model(), arms=arms, rounds=1, seeds=1)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    for section in ("config", "summary"):
        manifest[section]["arms"]["terse"]["prompt"]["template"] = str(tmp_path / "absent")
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert played.config.arms["terse"].prompt["template"] is None and len(played.table)


def test_load_prefers_a_folders_own_report_to_a_run_inside_it(evaluated, tmp_path):
    shutil.copytree(evaluated, tmp_path / "eval")
    assert cooptune.load(cooptune.report(evaluated, tmp_path, export=False)) == tmp_path
