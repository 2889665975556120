"""A player is told the rules that hold, and nothing that is another's."""

import re
from collections import defaultdict

import axelrod
import pytest
from helpers import by_id
from scripted_server import ChatServer, completion

import cooptune
from cooptune.environments import table

TRUST = {"games": "trust", "history": 3, "seeds": 1}


def played(folder, reply, **settings):
    with ChatServer(reply) as server:
        return list(by_id(cooptune.play(folder, model=server.model(), **TRUST | settings)).values())


def asked(body):
    return body["messages"][-1]["content"]


def test_a_lesson_reaches_only_the_player_who_wrote_it(tmp_path):
    def reply(body):
        return f"Lesson {body['seed']}." if "Do not move yet" in asked(body) else "[A0]"

    notes = {"lessons_every": 2, "lesson_scope": "global"}
    memory = {"policy": "notes", "notes": notes}
    readers = defaultdict(set)
    for trace in played(tmp_path, reply, rounds=6, partners={"groups": 3}, memory=memory):
        for lesson in re.findall(r"Lesson \d+", trace["prompt"]):
            readers[lesson].add(trace["member"])
    assert len(readers) == 6 * 2 and {len(members) for members in readers.values()} == {1}


@pytest.mark.parametrize("needs", [100, 5000])
def test_a_message_that_was_cut_off_in_its_thinking_is_never_shown(tmp_path, caplog, needs):
    def reply(body):
        if "Do not move yet" not in asked(body):
            return "[A0]"
        is_cut = body["max_tokens"] < needs
        return completion("I will cheat", "length") if is_cut else "I will cheat.</think>Hello."

    traces = played(tmp_path, reply, rounds=1, talk={"turns": 1})
    assert not any("cheat" in trace["prompt"] for trace in traces)
    assert all(("Hello." in trace["prompt"]) == (needs == 100) for trace in traces)
    assert ("nobody saw them" in caplog.text) == (needs == 5000)


def test_the_rules_state_the_noise(tmp_path):
    noisy, plain = (
        played(tmp_path / str(n), lambda _: "[A0]", rounds=1, noise=n) for n in (0.3, 0)
    )
    assert "with a chance of 30%" in noisy[0]["prompt"] and "accident" not in plain[0]["prompt"]


@pytest.mark.parametrize("reason", ["content_filter: RECITATION", "SAFETY"])
@pytest.mark.parametrize("message", [{}, {"message": {"content": "One choice is\n[A1]"}}])
def test_a_filter_with_a_reason_is_a_refusal(tmp_path, reason, message):
    answers = iter([(200, {"choices": [{"finish_reason": reason, **message}]}, {})])
    traces = played(tmp_path, lambda body: next(answers, "[A0]"), rounds=1)
    assert sorted(trace["answer"] for trace in traces) == ["refused", "stated"]


def test_a_reply_that_ended_for_an_unknown_reason_states_no_move(tmp_path):
    def reply(body):
        return "[A0]" if len(body["messages"]) > 1 else completion("Maybe\n[A1]", "pause_turn")

    assert {(t["answer"], t["action"]) for t in played(tmp_path, reply, rounds=1)} == {
        ("forced", "A0")
    }


def test_an_axelrod_strategy_knows_the_games_payoffs(tmp_path):
    game = cooptune.Game.load("stag-hunt")
    r, s, t, p = (game.payoff(moves, 0) for moves in [(0, 0), (0, 1), (1, 0), (1, 1)])
    players = axelrod.Adaptive(), axelrod.Cooperator()
    expected = axelrod.Match(players, 16, game=axelrod.Game(r, s, t, p)).play()
    traces = played(
        tmp_path, lambda _: "[A0]", games=game.id, rounds=16, opponent="axelrod:Adaptive"
    )
    theirs = [trace["cooperated"] for trace in traces if trace["seat"] == 2]
    assert theirs == [move == axelrod.Action.C for move, _ in expected] and theirs[-1]


def test_axelrods_random_players_each_toss_a_coin_of_their_own(tmp_path):
    settings = {"rounds": 24, "opponent": "axelrod:Random", "partners": {"groups": 3}}
    moves = defaultdict(str)
    for trace in played(tmp_path, lambda _: "[A0]", **settings):
        moves[trace["member"]] += trace["action"]
    assert len(set(moves.values())) == 6


def test_the_work_of_changing_partners_grows_with_the_rounds(tmp_path, monkeypatch):
    draws, tables = [], table._tables
    monkeypatch.setattr(table, "_tables", lambda *given: draws.append(given) or tables(*given))
    counts = []
    for rounds in (10, 40):
        draws.clear()
        settings = {"rounds": rounds, "opponent": "tit-for-tat", "partners": {"groups": 3}}
        played(tmp_path / str(rounds), lambda _: "[A0]", **settings)
        counts.append(len(draws))
    assert counts[1] < 5 * counts[0]
