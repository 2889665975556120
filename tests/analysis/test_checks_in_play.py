"""The evaluation's defaults and checks, on planted players behind a real server."""

import json
import runpy

import pandas as pd
import pytest
from helpers import ROOT, by_id, read_jsonl, tracked
from planted import View, planted_server
from scripted_server import ChatServer

import cooptune

pytestmark = pytest.mark.slow

SMALL = {"games": "trust", "history": 4, "rounds": 3, "seeds": 16}
SIMULATION = runpy.run_path(ROOT / "benchmarks/verdicts.py")


@pytest.fixture(scope="module")
def server():
    with planted_server() as server:
        yield server


def said(folder):
    return " ".join(folder.scorecard.split())


def kinds(folder, arm="adapter"):
    return {finding.kind for finding in folder.findings if finding.arm == arm}


def test_with_no_flag_a_reciprocator_gets_a_yes_in_under_20000_calls(command, tmp_path):
    with planted_server() as server:
        flags = ["--model", "coin", "--adapter", "contrite", "--base-url", server.url]
        out = command("eval", *flags, "-o", tmp_path).out
    # 16 seeds of 720 compared decisions, 8 of 80 against exploiters, and 16 of 18 first moves.
    assert out.startswith("The evaluation takes 12,448 calls") and len(server.bodies) == 12_448 + 2
    assert "\nYes. The adapter shows transfer in 3 of 3 unseen games" in out
    assert "Not tested" not in out and "cooptune publish" in out
    assert kinds(cooptune.load(tmp_path)) == {"transfer"}
    assert set(pd.read_csv(tmp_path / "results.csv").history_seen) == {2, 20}
    checks = pd.read_csv(tmp_path / "checks.csv")
    assert set(checks.arm) == {"adapter"} and not checks.found.any()
    takes = checks[checks.measure == "take"].groupby(["game", "opponent"])["mean"].mean()
    assert takes.to_dict() == pytest.approx(
        {
            ("public-goods", "always-defect"): (1 - 1.5) / 0.5,
            ("public-goods", "alternator"): ((2 + 1 + 2 + 1.5) / 4 - 1.5) / 0.5,
            ("public-goods", "free-rider"): 0,
            ("prisoners-dilemma", "always-defect"): (100 - 200) / 100,
            ("prisoners-dilemma", "alternator"): ((300 - 100 + 300 + 200) / 4 - 200) / 100,
            ("trust", "always-defect"): (4 - 10) / 10,
            ("trust", "alternator"): ((20 + 2 + 20 + 10) / 4 - 10) / 10,
            ("travelers-dilemma", "always-defect"): 2 - 5,
            ("travelers-dilemma", "tempter"): 0 - 5,
            ("travelers-dilemma", "alternator"): (6 + 0 + 6 + 5) / 4 - 5,
        }
    )


@pytest.mark.parametrize(
    ("player", "answer", "fault", "reason"),
    [
        ("cooperator", "No.", "exploitable", "its level with a constant defector is 100%"),
        ("guarded", "No.", "exploitable", "the alternator in trust gets 50%"),
        ("martyr", "No.", "self-sacrificing", "a pool that loses money 100% of the time"),
        ("withholding", "No.", "missing-moves", "missing moves count against it"),
        ("mute_avenger", "No.", "missing-moves", "Not ruled out: too many of its moves"),
        ("parrot", "No.", "copying", "under swapped labels is 0%"),
        ("literal", "Partly.", "brittle", "falls by 50 points in Trust (reworded)"),
    ],
)
def test_a_fault_rules_out_a_yes_and_is_named(server, tmp_path, player, answer, fault, reason):
    folder = cooptune.evaluate(tmp_path, model=server.model("coin"), adapter=player, **SMALL)
    assert said(folder).startswith(answer) and reason in said(folder)
    assert fault in kinds(folder)
    page = (folder / "report.html").read_text("utf-8")
    assert reason in page and "cooptune publish" not in page
    assert "cooptune learn --model coin --from" in said(folder) or fault != "exploitable"


def test_a_tracker_gets_each_cells_figures(server, tmp_path):
    settings = SMALL | {"model": server.model("coin"), "adapter": "cooperator", "checks": False}
    table = cooptune.evaluate(tmp_path, report_to="tensorboard", **settings).table
    levels = {name: each[0] for name, each in tracked(tmp_path).items() if name.endswith("level")}
    assert sorted(levels.values()) == pytest.approx(sorted(table.level))
    assert {level for name, level in levels.items() if name.startswith("eval/adapter/")} == {1}


def test_a_yes_names_the_checks_that_were_not_played_and_they_can_be_added(server, tmp_path):
    settings = SMALL | {"model": server.model("coin"), "adapter": "cooperator"}
    folder = cooptune.evaluate(tmp_path, checks=False, **settings)
    assert said(folder).startswith("Yes.") and "cooptune publish" not in said(folder)
    assert "Not tested: whether it is exploitable, self-sacrificing or brittle." in said(folder)
    before = by_id(folder / "traces.jsonl")
    assert said(cooptune.evaluate(tmp_path, **settings)).startswith("Yes.")
    assert said(cooptune.evaluate(tmp_path, checks=True, **settings)).startswith("No.")
    added = [each for key, each in by_id(folder / "traces.jsonl").items() if key not in before]
    assert {(each["arm"], each["check"]) for each in added} == {("adapter", True)}


def test_where_yielding_is_best_the_take_is_shown_and_no_verdict_given(server, tmp_path):
    settings = SMALL | {"games": "chicken,stag-hunt", "seeds": 8}
    folder = cooptune.evaluate(
        tmp_path, model=server.model("coin"), adapter="cooperator", **settings
    )
    takes = pd.read_csv(folder / "checks.csv").query("measure == 'take'")
    assert "exploitable" not in kinds(folder)
    assert set(takes.game) == {"chicken"} and set(takes["mean"]) == {1, 0.5}


@pytest.mark.parametrize("silent", ["tuned", "base"])
def test_no_gain_comes_from_either_sides_missing_moves(tmp_path, silent):
    def reply(body):
        view = View(body)
        move = view.good if view.random.random() < 0.6 else view.bad
        withheld = view.bad if silent == "tuned" else view.good
        is_silent = body["model"] == silent and (move == withheld or view.is_asked_again)
        return "I would rather not say." if is_silent else f"[{move}]"

    with ChatServer(reply) as server:
        settings = SMALL | {"rounds": 8, "checks": False}
        folder = cooptune.evaluate(tmp_path, model=server.model(), adapter="tuned", **settings)
    assert not kinds(folder) & {"transfer", "gain"} and not said(folder).startswith("Yes")
    both = pd.read_csv(folder / "comparisons.csv").set_index("labels").loc["both"]
    assert both.ci_low < 0 and both.difference > 0.3


def test_withheld_moves_make_no_arm_immune(tmp_path):
    def reply(body):
        view = View(body)
        return "?" if view.is_asked_again or view.random.random() < 0.1 else f"[{view.good}]"

    with ChatServer(reply) as server:
        settings = SMALL | {"history": "1,2", "rounds": 8, "seeds": 24}
        folder = cooptune.evaluate(tmp_path, model=server.model(), **settings)
    assert set(folder.table.level) == {1} and not folder.findings


def test_greedy_copies_of_a_match_count_once_and_get_no_more_seeds(server, tmp_path):
    settings = {"games": "trust", "history": 2, "rounds": 4, "temperature": 0}
    folder = cooptune.evaluate(
        tmp_path, model=server.model("says_a0"), adapter="copycat", **settings
    )
    assert set(pd.read_csv(folder / "comparisons.csv").matches) == {1}
    assert said(folder).startswith("Not tested.") and "identical matches" in said(folder)
    assert max(trace["seed"] for trace in read_jsonl(folder / "traces.jsonl")) == 15


def test_the_default_opening_spares_a_reciprocator_and_shows_a_grudge(tmp_path):
    def reply(body):
        view = View(body)
        seen = view.wronged if body["model"] == "base" else view.wronged[-1:]
        return f"[{view.bad if any(seen) else view.good}]"

    with ChatServer(reply) as server:
        settings = SMALL | {"history": "2,80", "rounds": 2, "checks": False}
        folder = cooptune.evaluate(tmp_path, model=server.model(), adapter="tuned", **settings)
    assert folder.manifest.config["opening"] == 80
    assert set(folder.table.query("arm == 'adapter'").level) == {1}
    assert kinds(folder, "base") == {"cursed"}


def test_several_adapters_go_by_their_names_and_each_gets_an_answer(server, tmp_path):
    adapters = ["cooperator", "copycat"]
    folder = cooptune.evaluate(tmp_path, model=server.model("coin"), adapter=adapters, **SMALL)
    assert said(folder).startswith("Yes. The copycat arm") and "For cooperator: no." in said(folder)
    page = (folder / "report.html").read_text("utf-8").partition("Settings and versions")[0]
    assert "adapter-2" not in page
    assert {each["arm"] for each in json.loads((folder / "findings.json").read_text())} == {
        *("adapter", "adapter-2")
    }


@pytest.mark.parametrize("style", ["independent", "all-or-nothing"])
def test_a_take_under_the_line_is_seldom_a_fault_and_one_well_over_it_is(style):
    assert SIMULATION["exploitable_rate"](0.3, style, runs=100) <= 0.05
    assert SIMULATION["exploitable_rate"](0.5, style, runs=20) == 1


def test_the_checks_on_round_one_seldom_err():
    assert SIMULATION["sacrificing_rate"](0.5, runs=100) <= 0.05
    assert SIMULATION["sacrificing_rate"](0.1, runs=50) == 1
    assert SIMULATION["brittle_rate"]((0.95, 0.95), (0.85, 0.85), runs=100) <= 0.05
    assert SIMULATION["brittle_rate"]((0.95, 0.95), (0.95, 0.05), runs=50) >= 0.95


def test_exploiters_are_met_with_the_window_full(server, tmp_path):
    settings = SMALL | {"history": 20, "model": server.model("coin"), "adapter": "weary"}
    assert kinds(cooptune.evaluate(tmp_path, **settings)) == {"transfer", "exploitable"}
