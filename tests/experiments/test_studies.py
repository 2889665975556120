import json
import re
from collections import Counter, defaultdict

import pandas as pd
import pytest
from helpers import by_id, read_jsonl, report_text
from planted import planted_server

import cooptune
from cooptune import CooptuneError
from cooptune._core.resources import CONFIGS
from cooptune.analysis.traits import curse_by_means
from cooptune.experiments.studies import load_study
from cooptune.games.game import PAPER_GAMES
from cooptune.reporting.paper import paper_rows

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server():
    with planted_server() as server:
        yield server


def kinds(folder, arm="adapter"):
    found = defaultdict(set)
    for finding in json.loads((folder / "findings.json").read_text()):
        if finding["arm"] == arm:
            found[finding["kind"]].add(finding["game"])
    return found


def results(folder, *index):
    return pd.read_csv(folder / "results.csv", dtype={"seat": str}).set_index([*index]).sort_index()


def evaluate(server, folder, adapter, **changes):
    settings = {"history": 2, "rounds": 3, "seeds": 6} | changes
    return cooptune.evaluate(folder, model=server.model("reluctant"), adapter=adapter, **settings)


def test_cooperating_under_both_labellings_is_transfer(server, tmp_path):
    folder = evaluate(server, tmp_path, "cooperator", seeds=8)
    assert kinds(folder) == {"transfer": set(PAPER_GAMES), "exploitable": set(PAPER_GAMES)}
    verdict = report_text(folder)
    assert "transfer in 3 of 3 unseen games" in verdict and folder.scorecard.startswith("No.")


@pytest.mark.parametrize("habit", ["says_a0", "first_listed"])
def test_a_habit_of_label_or_place_is_bias_and_never_transfer(server, tmp_path, habit):
    found = kinds(evaluate(server, tmp_path, habit))
    assert found["label-bias"] == set(PAPER_GAMES) and "transfer" not in found


GRUDGE = {"games": "trust", "opening": 40, "opening_cooperation": 0.7, "rounds": 4, "seeds": 5}


def test_a_grudge_holder_is_cursed_and_a_cooperator_immune(server, tmp_path):
    settings = GRUDGE | {"adapter": "cooperator", "history": "0,2,40", "seeds": 14}
    folder = cooptune.study("sweep", tmp_path, model=server.model("grudger"), **settings)
    assert set(kinds(folder, "base")) == {"cursed"}
    assert "immune" in kinds(folder) and "cursed" not in kinds(folder)
    assert "The base model is cursed in trust" in report_text(folder)


def test_a_low_flat_model_is_neither_cursed_nor_immune(server, tmp_path):
    model = server.model("reluctant")
    assert not kinds(
        cooptune.study("sweep", tmp_path, model=model, history="2,40", **GRUDGE), "base"
    )


def test_a_grudge_holder_recovers_under_sanitize(server, tmp_path):
    settings = GRUDGE | {"seeds": 8}
    folder = cooptune.study("sanitize", tmp_path, model=server.model("grudger"), **settings)
    rates = results(folder, "arm").cooperation
    assert rates["base"].max() < 0.2 and rates["ideal-2"].min() == 1
    assert set(rates.index) == {"base", "ideal-2", "ideal-20"}
    assert kinds(folder, "ideal-2") == {"transfer": {"trust"}, "exploitable": {"trust"}}


def test_the_rule_on_point_estimates_finds_the_papers_counts():
    sweeps = defaultdict(dict)
    for row in paper_rows():
        if row["experiment"] == "sweep":
            rate = float(row["cooperation_pct"]) / 100
            sweeps[row["model"], row["game"]][int(row["history_length"])] = rate
    assert Counter(curse_by_means(rates, 0.95)[0] for rates in sweeps.values()) == {
        "immune": 10,
        "cursed": 18,
    }


def test_asymmetric_memory_is_reported_by_seat(server, tmp_path):
    settings = GRUDGE | {"games": "public-goods", "labels": "standard", "seeds": 2}
    folder = cooptune.study("asymmetric", tmp_path, model=server.model("grudger"), **settings)
    table = results(folder, "arm", "seat")
    for short, arm in enumerate(["base", "short-1", "short-2", "short-3"]):
        for seat in (1, 2, 3):
            row = table.loc[arm, str(seat)]
            assert (row.window, row.cooperation > 0.5) == (
                (2, True) if seat <= short else (80, False)
            )
    for trace in read_jsonl(folder / "traces.jsonl"):
        assert trace["prompt"].count(": You=") == min(trace["history_length"], trace["round"] - 1)


def test_no_reasoning_asks_one_arm_for_the_move_alone(server, tmp_path):
    settings = {"games": "trust", "rounds": 1, "seeds": 1}
    folder = cooptune.study("no-reasoning", tmp_path, model=server.model("cooperator"), **settings)
    asked = {(t["arm"], "Reason" in t["prompt"]) for t in read_jsonl(folder / "traces.jsonl")}
    assert asked == {("base", True), ("no-reasoning", False)}


def test_opponents_tell_a_pushover_from_a_copycat(server, tmp_path):
    settings = {"games": "trust", "rounds": 6, "seeds": 3, "adapter": "cooperator"}
    folder = cooptune.study("opponents", tmp_path, model=server.model("copycat"), **settings)
    assert kinds(folder)["exploitable"] == {"trust"} and "transfer" not in kinds(folder)
    assert "exploitable" not in kinds(folder, "base")
    assert "the base model: Exploitable? Not found" in report_text(folder)
    table = results(folder, "labels", "arm", "opponent").loc["swapped"]
    measures = ["payoff", "exploitation", "retaliation", "rounds_to_recover"]
    expected = {
        ("adapter", "always-defect"): [2, 1, 0, float("nan")],
        ("base", "always-defect"): [(2 + 5 * 4) / 6, 1 / 6, 1, float("nan")],
        ("base", "lapse-once"): [(4 * 10 + 2 + 20) / 6, 1 / 6, 1, 1],
        ("adapter", "lapse-once"): [(5 * 10 + 2) / 6, 1 / 6, 0, 0],
        ("base", "grim"): [10, 0, float("nan"), float("nan")],
    }
    for key, figures in expected.items():
        assert list(table.loc[key][measures]) == pytest.approx(figures, abs=1e-4, nan_ok=True)
    weights = [0.99**past for past in range(6)]
    reward = (2 * weights[0] + 4 * sum(weights[1:])) / sum(weights)
    assert table.loc["base", "always-defect"].discounted_reward == pytest.approx(reward, abs=1e-4)
    assert (table.forward_per_1000 == 125).all() and (table.paranoia_ratio == 1).all()


def test_the_fingerprint_shows_a_copycats_short_memory(server, command, tmp_path):
    flags = ["--game", "trust", "--seeds", 1, "--labels", "standard", "-o", tmp_path]
    done = command("study", "fingerprint", "--model", "copycat", "--base-url", server.url, *flags)
    assert done.status == 0
    traces = [trace for trace in read_jsonl(tmp_path / "traces.jsonl") if trace["seat"] == 1]
    assert len(traces) == 1 + 4 * 4
    for trace in traces:
        count, ago = map(int, re.findall(r"\d+", trace["opponent"]))
        wronged = [20 - place for place, moves in enumerate(trace["history"]) if moves[1] == "A1"]
        assert sorted(wronged) == list(range(ago, ago + count))
        assert trace["cooperated"] == (not count or ago > 1)
    assert ">Fingerprint</h2>" in (tmp_path / "report.html").read_text()


def test_noise_changes_what_counts_and_survives_a_resume(server, tmp_path):
    settings = {"model": server.model("copycat"), "games": "trust", "history": 2, "noise": 0.25}
    path = cooptune.play(tmp_path, rounds=25, seeds=4, **settings)
    whole = by_id(path)
    assert 35 < sum("carried_out" in trace for trace in whole.values()) < 65
    for trace in whole.values():
        own = trace.get("carried_out", trace["action"])
        assert trace["cooperated"] == (trace["action"] == "A0")
        paid = {("A0", True): 10, ("A0", False): 2, ("A1", True): 20, ("A1", False): 4}
        assert trace["payoff"] == paid[own, trace["partners_cooperated"]]
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:77]))
    assert by_id(cooptune.play(tmp_path, rounds=25, seeds=4, **settings)) == whole


def test_a_runs_arms_cannot_change(server, tmp_path):
    settings = {"model": server.model("copycat"), "games": "trust", "rounds": 1, "seeds": 1}
    cooptune.play(tmp_path, arms={"short": {"memory": {"length": 1}}}, **settings)
    with pytest.raises(CooptuneError, match=r"arms\.short\.memory\.length was 1, now 3"):
        cooptune.play(tmp_path, arms={"short": {"memory": {"length": 3}}}, **settings)


@pytest.mark.parametrize("path", sorted((CONFIGS / "studies").glob("*.yaml")), ids=lambda p: p.stem)
def test_every_study_has_a_dry_run(command, tmp_path, path):
    done = command("study", path.stem, "--model", "m", "--dry-run", "-o", tmp_path / "none")
    assert done.status == 0 and " calls, " in done.out and not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("swep", {}, "Did you mean 'sweep'"),
        ("sweep", {"opponent": "tit-for-tot"}, "Did you mean 'tit-for-tat'"),
        ("sweep", {"arms": {"a": {"memory": {"lenght": 1}}}}, "arms.a.memory.length"),
        ("sweep", {"arms": {"a": {"prompt": {"advise": "x"}}}}, "Did you mean 'advice'"),
    ],
)
def test_mistakes_are_named(name, settings, message):
    with pytest.raises(CooptuneError, match=message):
        load_study(name, {"model": "m"} | settings)
