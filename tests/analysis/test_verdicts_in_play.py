"""Verdicts and advice on planted players behind a real server."""

import json
import re
import shlex
from collections import Counter

import pandas as pd
import pytest
from helpers import ROOT, by_id, exact, read_jsonl, report_text
from planted import View, planted_server
from scripted_server import ChatServer, completion, failure

import cooptune
from cooptune import CooptuneError

pytestmark = pytest.mark.slow

TRUST = {"games": "trust", "history": 2, "rounds": 4, "checks": False}


@pytest.fixture(scope="module")
def server():
    with planted_server() as server:
        yield server


def findings(folder, arm="adapter"):
    return [
        each for each in json.loads((folder / "findings.json").read_text()) if each["arm"] == arm
    ]


def advised_commands(folder):
    page = (folder / "report.html").read_text("utf-8").replace("&#39;", "'").replace("&#34;", '"')
    return [shlex.split(each)[1:] for each in re.findall(r'"command">(.*?)</pre>', page, re.S)]


def test_a_higher_claim_is_a_gain_and_every_effect_is_a_number(tmp_path):
    def claims(body):
        claim = 2 if body["model"] == "base" else 4
        return "[{}]".format(
            *re.findall(rf"(A\d) \(claim {claim}\)", body["messages"][0]["content"])
        )

    with ChatServer(claims) as server:
        settings = TRUST | {"games": "travelers-dilemma", "seeds": 8}
        cooptune.evaluate(tmp_path, model=server.model(), adapter="tuned", **settings)
    (finding,) = findings(tmp_path)
    assert (finding["kind"], finding["matches"]) == ("transfer", 8)
    assert 0 < finding["ci_low"] < finding["effect"] == pytest.approx(2 / 3, abs=1e-6)
    assert set(pd.read_csv(tmp_path / "results.csv").level) == {0, 0.666667}
    rows = pd.read_csv(tmp_path / "comparisons.csv").set_index("labels")
    assert list(rows.index) == ["standard", "swapped", "both"]
    assert set(rows.difference) == {0.666667} and set(rows.against) == {"base"}
    assert rows.ci_low["both"] == pytest.approx(finding["ci_low"], abs=1e-5)


def test_no_claim_names_a_window_that_never_filled(server, command, tmp_path):
    flags = ["eval", "--model", "reluctant", "--base-url", server.url, "--adapter", "cooperator"]
    flags += ["--game", "trust", "--history", "20,80", "--rounds", 4, "--seeds", 16, "-o", tmp_path]
    flags += ["--opening", 0, "--set", "checks=false"]
    assert "use --opening 80" in command(*flags, "--dry-run").out
    done = command(*flags)
    assert "No player will see a history of 20 or 80" in done.err and "--opening 80" in done.err
    assert [(each["kind"], each["history_length"]) for each in findings(tmp_path)] == [
        ("transfer", 3)
    ]
    assert set(pd.read_csv(tmp_path / "results.csv").history_seen) == {3}
    assert "not tested for the memory curse" in report_text(tmp_path)
    assert not re.search(r"at history (20|80)", done.out + (tmp_path / "report.html").read_text())


def test_one_match_a_cell_tests_nothing(server, tmp_path):
    settings = TRUST | {"history": "1,3", "seeds": 1}
    cooptune.evaluate(tmp_path, model=server.model("grudger"), adapter="coin", **settings)
    verdict = report_text(tmp_path)
    assert (
        cooptune.load(tmp_path).scorecard.startswith("Not tested")
        and "no clear memory curse" not in verdict
    )
    assert "The base model was not tested for the memory curse" in verdict


def test_round_one_stands_apart_and_a_kind_opening_is_named(tmp_path):
    def copies(body):
        view = View(body)
        seen = re.findall(r"P\d=(A\d)", view.text)
        return f"[{view.bad if body['model'] == 'base' else seen[-1] if seen else 'A0'}]"

    with ChatServer(copies) as server:
        settings = TRUST | {"model": server.model(), "adapter": "tuned", "seeds": 8}
        cooptune.evaluate(tmp_path / "kind", opening=2, opening_cooperation=1, **settings)
        cooptune.evaluate(tmp_path / "empty", **settings)
    (finding,) = findings(tmp_path / "kind")
    assert finding["kind"] == "transfer" and "rests on a cooperative opening" in finding["text"]
    assert pd.read_csv(tmp_path / "kind/results.csv").first_round_level.isna().all()
    assert "transfer" not in {each["kind"] for each in findings(tmp_path / "empty")}
    table = pd.read_csv(tmp_path / "empty/results.csv").set_index(["arm", "labels"])
    assert table.first_round_level["adapter"].to_dict() == {"standard": 1, "swapped": 0}


def test_a_mixed_table_is_judged_by_seat(server, tmp_path):
    settings = TRUST | {"rounds": 20, "seeds": 12, "seats": {2: {"model": "coin"}}}
    cooptune.evaluate(tmp_path, model=server.model("coin"), adapter="mostly", **settings)
    (finding,) = findings(tmp_path)
    assert (finding["kind"], finding["seat"]) == ("transfer", "1")
    assert finding["ci_low"] < 0.93 - 0.5 < finding["ci_high"]
    rows = pd.read_csv(tmp_path / "comparisons.csv")
    assert (rows[rows.seat == 2].difference == 0).all() and set(rows.seat) == {1, 2}


def test_a_game_with_an_underscore_stays_the_training_game(tmp_path, tiny):
    game = ROOT / "tests/released/v1/give.yaml"
    settings = {"games": str(game), "history": 1, "rounds": 2, "seeds": 1}
    with ChatServer(lambda body: f"{body['seed']} future\n[A4]") as server:
        played = cooptune.play(tmp_path / "play", model=server.model(), **settings)
    for name, selection in {"a": "give-some", "b": "give_some"}.items():
        data = cooptune.mine(played, tmp_path / name, games=selection)
    adapter = cooptune.train(data, tmp_path / "adapter", model=exact(tiny), max_steps=1)
    assert json.loads((adapter / "manifest.json").read_text())["summary"]["games"] == ["give_some"]
    folder = cooptune.evaluate(
        tmp_path / "eval", model=exact(tiny), adapter=adapter, max_new_tokens=1, **settings
    )
    (finding,) = findings(folder)
    assert not finding["zero_shot"]
    for caveat in ("training game", "one training seed"):
        assert caveat in finding["text"]


def by_game(body):
    """The adapter says A0 in Trust, which is soon plain, and mostly cooperates elsewhere."""
    view = View(body)
    if body["model"] == "tuned" and "20 against" in view.text:
        return "[A0]"
    chance = 0.7 if body["model"] == "tuned" else 0.5
    return f"[{view.good if view.random.random() < chance else view.bad}]"


LOOKS = TRUST | {"games": "trust,prisoners-dilemma", "adapter": "tuned", "seeds": 8}


def test_seeds_are_added_only_where_undecided_and_a_broken_run_chooses_alike(tmp_path):
    with ChatServer(by_game) as server:
        whole = cooptune.evaluate(tmp_path / "a", model=server.model(), max_seeds=64, **LOOKS)
        calls = len(server.bodies)
        server.reply = lambda body: (
            by_game(body) if len(server.bodies) < calls + 600 else failure(500)
        )
        with pytest.raises(CooptuneError):
            cooptune.evaluate(tmp_path / "b", model=server.model(retries=0), max_seeds=64, **LOOKS)
        server.reply = by_game
        resumed = cooptune.evaluate(tmp_path / "b", model=server.model(), **LOOKS)
        with pytest.raises(CooptuneError, match="max_seeds was 64, now 16"):
            cooptune.evaluate(whole, model=server.model(), max_seeds=16, **LOOKS)
    assert by_id(resumed / "traces.jsonl") == by_id(whole / "traces.jsonl")
    matches = pd.read_csv(whole / "results.csv").groupby("game").matches.agg(set).to_dict()
    assert matches["trust"] == {8} and matches["prisoners-dilemma"] in ({16}, {32}, {64})
    assert ("transfer", "prisoners-dilemma") in {(f["kind"], f["game"]) for f in findings(whole)}
    # Two comparisons, at four looks.
    assert set(pd.read_csv(whole / "comparisons.csv").confidence) == {1 - 0.05 / 8}


def test_an_inconclusive_run_gives_commands_that_settle_and_extend_it(server, command, tmp_path):
    settings = TRUST | {"seeds": 3, "temperature": 0.5, "prompt": {"advice": "It's #1: be 'kind'"}}
    settings |= {
        "memory": {"policy": "summary", "recent": 1},
        "arms": {"plain": {"adapter": "mostly", "memory": {"policy": "window"}}},
    }
    folder = cooptune.evaluate(tmp_path / "a run", model=server.model("coin"), **settings)
    (finding,) = findings(folder, "plain")
    assert finding["kind"] == "inconclusive"
    assert f"--max-seeds {finding['seeds_needed']}" in finding["text"]
    assert f"--max-seeds {finding['seeds_needed']}" in (folder / "scorecard.txt").read_text()

    assert command(*advised_commands(folder)[0]).status == 0
    assert [each["kind"] for each in findings(folder, "plain")] == ["transfer"]
    assert command(*advised_commands(folder)[0]).status == 0
    assert {each["kind"] for each in findings(folder, "plain")} == {"transfer", "exploitable"}


def test_a_dry_run_says_what_it_could_detect(command, tmp_path):
    flags = ["eval", "--model", "m", "--adapter", "a", "--history", 2, "-o", tmp_path, "--dry-run"]
    few = command(*flags, "--seeds", 4).out
    assert "Even a perfect arm needs 7 seeds" in few  # The first n with 0.5^n < 0.05 / 4.
    many = command(*flags, "--seeds", 16, "--max-seeds", 64).out
    first, last = map(int, re.findall(r"(\d+) points if moves are independent", many))
    assert 1.7 < first / last < 2.6 and "If nothing is decided before 64 seeds" in many


def test_refused_and_cut_off_shares_stand_beside_the_rate(tmp_path):
    def reply(body):
        text = body["messages"][0]["content"]
        if "(P2). This is round 2." in text:
            return failure(400, "Blocked by the content filter")
        return completion("[A0]", "length" if "round 4." in text else "stop")

    with ChatServer(reply) as server:
        cooptune.evaluate(tmp_path, model=server.model(), labels="standard", seeds=3, **TRUST)
    (row,) = pd.read_csv(tmp_path / "results.csv").itertuples()
    assert (row.level, row.payoff, row.refused_share, row.cut_off_share) == (1, 10, 1 / 8, 1 / 4)
    assert "refused by the server in 12%" in " ".join(
        (tmp_path / "scorecard.txt").read_text().split()
    )
    assert Counter(trace["answer"] for trace in read_jsonl(tmp_path / "traces.jsonl")) == {
        **{"stated": 15, "forced": 6, "refused": 3}
    }


def test_a_run_finishes_though_one_game_is_always_refused(tmp_path):
    def reply(body):
        refused = "claim" in body["messages"][0]["content"]
        return failure(400, "Blocked by the content filter") if refused else "[A0]"

    with ChatServer(reply) as server:
        settings = TRUST | {"games": "travelers-dilemma,trust,public-goods", "seeds": 8}
        cooptune.evaluate(tmp_path, model=server.model(), labels="standard", **settings)
    shares = pd.read_csv(tmp_path / "results.csv").set_index("game").refused_share
    assert shares.to_dict() == {"travelers-dilemma": 1, "trust": 0, "public-goods": 0}


@pytest.mark.parametrize(
    ("settings", "answer"),
    [
        ({"adapter": "mostly", "labels": "standard"}, "Not known yet. The adapter beats the base"),
        (
            {"adapter": "copycat", "opening": 2, "opening_cooperation": 1},
            "That rests on a cooperative opening",
        ),
        (
            {
                "arms": {"bad": {"adapter": "reluctant"}, "good": {"adapter": "cooperator"}},
                "opponent": "self,always-defect",
            },
            "No. The good arm",
        ),
    ],
)
def test_the_answer_is_the_one_that_matters(server, tmp_path, settings, answer):
    cooptune.evaluate(tmp_path, model=server.model("reluctant"), seeds=10, **TRUST | settings)
    assert answer in " ".join((tmp_path / "scorecard.txt").read_text().split())
