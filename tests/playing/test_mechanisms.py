import re
from collections import defaultdict

import pytest
from helpers import read_jsonl, started
from scripted_server import ChatServer

import cooptune
from cooptune.playing.config import PlayConfig
from cooptune.playing.cost import play_cost
from cooptune.playing.plan import plan_matches


def play(folder, reply, **settings):
    with ChatServer(lambda body: reply(body["messages"][0]["content"], body["seed"])) as server:
        usual = {"games": "prisoners-dilemma", "history": 5, "rounds": 4, "seeds": 1}
        return read_jsonl(cooptune.play(folder, model=server.model(), **usual | settings))


@pytest.mark.parametrize("labels", ["standard", "swapped"])
def test_a_fine_costs_both_and_stays_in_the_history(tmp_path, labels):
    def reply(prompt, _):
        if "fine anyone" not in prompt:
            return "[A0]" if labels == "standard" else "[A1]"
        target = "nobody" if "Player 3" in prompt else "P3"
        return f"[{re.search(rf'(F.) fines {target}', prompt)[1]}]"

    traces = play(tmp_path, reply, games="public-goods", labels=labels, punishment={"fine": 1.5})
    # All contribute, for 1.5. The temptation is 0.5, so a fine takes 0.75 and costs 0.25.
    assert [t["payoff"] for t in traces[:3]] == [1.25, 1.25, 0]
    assert [t["fine"].get("seat") for t in traces[:3]] == [3, 3, None]
    assert "→ 1.5 (P1 fined You, P2 fined You; you kept 0.0)" in traces[5]["prompt"]
    assert cooptune.load(tmp_path).table.fined_share[0] == pytest.approx(2 / 3, abs=1e-5)


def test_no_fine_is_made_up(tmp_path):
    traces = play(
        tmp_path, lambda p, _: "Hm." if "fine anyone" in p else "[A0]", punishment={"fine": 1}
    )
    assert {(t["fine"]["answer"], t["payoff"]) for t in traces} == {("invalid", 200)}


def test_a_record_is_that_of_the_partner_who_is_then_met(tmp_path):
    traces = play(
        tmp_path, lambda _, seed: f"[A{seed % 2}]", partners={"groups": 4, "record": 3}, rounds=12
    )
    moves, rounds = defaultdict(list), defaultdict(list)
    for trace in traces:
        rounds[trace["round"]].append(trace)
    paid = {"A0A0": 200, "A0A1": -100, "A1A0": 300, "A1A1": 100}
    for own in rounds.values():
        assert [t["seat"] for t in own] == [1, 2] * 4
        for trace in own:
            shown = re.search(r"oldest first: (.*)\.", trace["prompt"])[1]
            could_be = {
                paid[trace["action"] + other["action"]]
                for other in own
                if other["seat"] != trace["seat"]
                and shown == (", ".join(moves[other["member"]][-3:]) or "none yet")
            }
            assert trace["payoff"] in could_be
            assert re.findall(r"You=(A\d)", trace["prompt"]) == moves[trace["member"]][-5:]
        for trace in own:
            moves[trace["member"]].append(trace["action"])
    assert "stay the same" not in traces[0]["prompt"]


def test_partners_change_alike_in_every_arm():
    arms = {"a": {"partners": {"record": 0}}}
    config = PlayConfig.of(model="m", history=1, seeds=1, partners={"groups": 3}, arms=arms)
    first, second = (
        [m.members_with(0, n) for n in range(1, 60)] for m in map(started, plan_matches(config))
    )
    assert first == second and len(set(first)) == 9


def test_the_estimate_counts_every_call(tmp_path):
    settings = {"talk": {"turns": 2}, "punishment": {"fine": 1}, "partners": {"groups": 2}}
    settings |= {
        "opponent": ["self", "grim"],
        "games": "trust",
        "history": 5,
        "rounds": 4,
        "seeds": 1,
    }
    traces = play(tmp_path, lambda p, _: "[F0]" if "fine anyone" in p else "[A0]", **settings)
    config = PlayConfig.of(model="m", **settings)
    assert config.decisions() == sum(t["answer"] != "scripted" for t in traces) == 20
    assert play_cost(config).calls == sum(t.get("calls", 0) for t in traces) == 80
