"""Figures and words on a page agree with each other, and with what was played."""

import json
import re
import shlex

import pandas as pd
import pytest
from helpers import exact
from planted import View, planted_server
from scripted_server import ChatServer, failure

import cooptune
from cooptune.reporting import browser

pytestmark = pytest.mark.slow

TRUST = {"games": "trust", "history": 2, "rounds": 3, "seeds": 4}


def page_of(folder):
    return " ".join((folder / "report.html").read_text("utf-8").split())


def test_a_sweeps_headline_has_its_scorecards_figure_and_says_where_the_fall_begins(tmp_path):
    def tires(body):
        view = View(body)
        chance = {0: 1, 1: 1, 2: 1, 3: 0.75, 4: 0.75}.get(len(view.wronged), 0.25)
        return f"[{view.good if view.random.random() < chance else view.bad}]"

    with ChatServer(tires) as server:
        settings = TRUST | {"history": "2,4,6", "rounds": 14, "seeds": 12}
        folder = cooptune.study("sweep", tmp_path, model=server.model(), **settings)
    said = " ".join(folder.scorecard.split())
    figure = re.search(r"to (\d+%) at 6, and begins by history 4", said)[1]
    assert 15 < int(figure[:-1]) < 35 and f"{figure} (" in said.partition("verdict")[2]


def test_a_short_window_is_not_said_to_have_seen_the_long_history(tmp_path):
    with planted_server() as server:
        settings = TRUST | {"history": 9, "opponent": "self,always-defect", "checks": False}
        arms = {"short": {"memory": {"length": 2}}}
        folder = cooptune.evaluate(tmp_path, model=server.model("coin"), arms=arms, **settings)
    assert "at history 9, of which short is shown 2" in page_of(folder)
    cooptune.report(folder)
    windows = pd.read_csv(folder / "tables/remedies.csv").set_index("arm").window
    assert windows.to_dict() == {"base": 9, "short": 2}


def test_a_full_browser_has_every_game(tmp_path, monkeypatch):
    monkeypatch.setattr(browser, "MOST_DECISIONS", 20)
    with planted_server() as server:
        settings = {"history": "1,2", "rounds": 3, "seeds": 2}
        folder = cooptune.evaluate(tmp_path, model=server.model("coin"), **settings)
    data = json.loads(re.search(r'id="data">(.*?)</script>', page_of(folder))[1])
    assert len({match["facets"]["game"] for match in data["matches"]}) == 4


def test_a_temperature_that_the_host_refused_is_not_stated(tmp_path):
    def reply(body):
        return failure(400, "Unsupported value: 'temperature'") if "temperature" in body else "[A0]"

    with ChatServer(reply) as server:
        folder = cooptune.report(cooptune.evaluate(tmp_path, model=server.model(), **TRUST))
    assert "temperature (the server’s default)" in (folder / "methods.txt").read_text("utf-8")


def test_players_with_equal_scores_share_a_rank(tmp_path):
    with planted_server() as server:
        settings = TRUST | {"opponent": "grim,tit-for-tat,always-defect"}
        folder = cooptune.study("tournament", tmp_path, model=server.model("copycat"), **settings)
    ranks = folder.table.set_index("player")["rank"].to_dict()
    assert ranks == {"base": 1, "grim": 1, "tit-for-tat": 1, "always-defect": 4}
    assert "base, grim and tit-for-tat share the highest score" in folder.scorecard


@pytest.mark.parametrize(("base", "played"), [({}, {"base", "short"}), ({"base": None}, {"short"})])
def test_further_arms_play_beside_the_base(tmp_path, base, played):
    with planted_server() as server:
        arms = {"short": {"memory": {"length": 1}}} | base
        traces = cooptune.play(tmp_path, model=server.model("coin"), arms=arms, **TRUST).traces
    assert set(traces.arm) == played


def test_a_card_has_the_trained_prompt_and_commands_that_repeat_the_run(
    tmp_path, tiny, command, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    settings = {"generate": {"count": 12}, "train": {"max_steps": 2}, "prompt": {"order": "paper"}}
    settings["eval"] = TRUST | {"rounds": 1, "seeds": 3, "max_new_tokens": 1, "checks": False}
    cooptune.run("quickstart", "run", model=exact(tiny), **settings)
    cooptune.publish("run/adapter", "me/tuned", preview="card")
    card = (tmp_path / "card/README.md").read_text("utf-8")
    assert "'You are Player 1 (P1). This is round 1." in card and "arxiv.org/abs/2605.08060" in card
    assert "--max-seeds" not in card and str(tiny) not in card
    for line in card.split("```sh\n")[1].split("```")[0].splitlines():
        words = shlex.split(line.replace("BASE_MODEL", str(tiny)))
        assert not command(*words[1:]).status
    for name in ("data/train.jsonl", "eval/comparisons.csv"):
        assert (tmp_path / name).read_text() == (tmp_path / "run" / name).read_text()
