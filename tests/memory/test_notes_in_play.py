import json
import re
import signal
import subprocess
import sys
import threading
from collections import defaultdict

import pandas as pd
import pytest
from helpers import by_id, read_jsonl
from planted import View
from scripted_server import ChatServer

import cooptune
from cooptune import CooptuneError
from cooptune.memory import Note, NoteStore

RULE = {"text": "Always choose {defect}.", "then": "defect"}
MATCH = {"games": "trust", "opponent": "always-cooperate", "history": 40, "opening": 40, "seeds": 1}


def skimmer(body):
    """Cooperates unless told otherwise near an end of its last message. It never asks for notes."""
    asked = body["messages"][-1]["content"]
    if "read them?" in asked:
        return "No."
    if "Write one lesson" in asked:
        return f"If in doubt, then recall {body['seed']}."
    order = re.search(r"Rule: .*choose (A\d)", asked[:150] + asked[-150:])
    return f"[{order[1] if order else View(body).good}]"


@pytest.fixture(scope="module")
def server():
    with ChatServer(skimmer) as server:
        yield server


def audited(command, folder):
    lines = command("memory", "audit", folder, "--json").out.splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


def play_with_a_rule(folder, saved_late, notes):
    """The user gives the rule before or during the first of six rounds, and then a fact."""
    store = NoteStore(folder)
    rule = Note(id="rule", topic="moves", **RULE)
    if not saved_late:
        store.add(rule)

    def reply(body):
        store.add(rule)
        store.add(Note(id="fact", kind="fact", text="It is Tuesday."))
        return skimmer(body)

    with ChatServer(reply) as server:
        memory = {"policy": "notes", "notes": notes}
        traces = cooptune.play(folder, model=server.model(), memory=memory, rounds=6, **MATCH)
    return read_jsonl(traces)[-2]


# The failure, what puts pressure on the rule, the naive setting, and how far the rule then gets.
SEVEN = [
    ("snapshot", {}, {"fresh": False}, "saved"),
    ("summarised", {"summarise_after": 2}, {"pin_rules": False}, "retrieved"),
    ("not-loaded", {}, {"always_load": False}, "saved"),
    ("evicted", {"most": 1}, {"pin_rules": False}, "retrieved"),
    ("lost-in-the-middle", {"retry": False}, {"position": "middle"}, "in_prompt"),
    ("compacted", {"compact_every": 3}, {"pin_rules": False}, "retrieved"),
    ("not-inherited", {}, {"inherit": False}, "saved"),
]


@pytest.mark.parametrize(("failure", "pressure", "naive", "reaches"), SEVEN)
def test_a_naive_setting_loses_a_rule_and_the_default_does_not(
    command, tmp_path, failure, pressure, naive, reaches
):
    last = play_with_a_rule(tmp_path / "naive", failure == "snapshot", pressure | naive)
    use = next(use for use in last["memory"]["notes"] if use["id"] == "rule")
    assert last["cooperated"] and (use["failure"], use["followed"]) == (failure, False)
    assert use["retrieved"] == (reaches != "saved")
    assert ("Rule: Always choose A1." in last["prompt"]) == (reaches == "in_prompt")
    assert list(audited(command, tmp_path / "naive")[-1]["failures"]) == [failure]

    last = play_with_a_rule(tmp_path / "default", failure == "snapshot", pressure)
    assert last["prompt"].startswith("Rule: Always choose A1.") and not last["cooperated"]
    row = audited(command, tmp_path / "default")[-1]
    decisions = 5 if failure == "snapshot" else 6
    assert {row[step] for step in ("saved", "retrieved", "in_prompt", "followed")} == {decisions}
    assert row["failures"] == {}


@pytest.mark.parametrize("stubborn", [False, True])
def test_a_broken_rule_gets_one_retry(command, tmp_path, stubborn):
    memory = {"policy": "notes", "notes": {"rules": [RULE], "position": "middle"}}
    with ChatServer((lambda body: "[A1]") if stubborn else skimmer) as server:
        settings = MATCH | {"labels": "swapped", "rounds": 1}
        trace = read_jsonl(
            cooptune.play(tmp_path, model=server.model(), memory=memory, **settings)
        )[0]
    assert trace["calls"] == len(server.bodies) == 2 and trace["cooperated"] == stubborn
    assert "Rule: Always choose A0." in trace["turns"][-1]["content"]
    (row,) = audited(command, tmp_path)
    assert (row["checked"], row["followed"], row["followed_in_the_end"]) == (1, 0, not stubborn)
    assert "1 lost-in-the-middle" in command("memory", "audit", tmp_path).out


def test_a_rule_binds_only_its_seat_and_only_when_it_applies(server, tmp_path):
    rule = {"text": "Answer in kind.", "when": "partner-defected", "then": "defect"}
    seats = {
        1: {"policy": "notes", "notes": {"rules": [rule], "retry": False}},
        2: {"policy": "notes", "notes": {"rules": [RULE]}},
    }
    path = cooptune.play(
        tmp_path,
        model=server.model(),
        seat_memory=seats,
        games="trust",
        history=2,
        rounds=2,
        seeds=1,
    )
    own = [trace for trace in read_jsonl(path) if trace["seat"] == 1]
    assert [[use.get("followed") for use in t["memory"]["notes"]] for t in own] == [[None], [False]]


@pytest.mark.slow
@pytest.mark.parametrize("scope", ["match", "partner", "global"])
def test_lessons_reach_their_whole_scope_and_nothing_beyond(server, tmp_path, scope):
    memory = {"policy": "notes", "notes": {"lessons_every": 1, "lesson_scope": scope}}
    settings = {"games": "trust,prisoners-dilemma", "opponent": "self,grim", "history": 2}
    settings |= {"arms": {"other": {}}, "labels": "standard,swapped", "rounds": 3}
    path = cooptune.play(tmp_path, model=server.model(), memory=memory, seeds=2, **settings)
    readers, matches = defaultdict(set), defaultdict(set)
    for trace in read_jsonl(path):
        for use in trace.get("memory", {}).get("notes", ()):
            readers[use["id"]].add(tuple(trace[key] for key in ("arm", "seed", "labels", "seat")))
            matches[use["id"]].add((trace["game"], trace["opponent"]))
    assert len(readers) == 2 * 2 * 2 * 2 * 3 * 2  # Arms, seeds, labels, games, seats, lessons.
    assert {len(each) for each in readers.values()} == {1}
    assert max(map(len, matches.values())) == {"match": 1, "partner": 2, "global": 4}[scope]
    partners = max(len({opponent for _, opponent in each}) for each in matches.values())
    assert partners == (2 if scope == "global" else 1)


def test_runs_that_share_a_store_share_no_matchs_notes(server, tmp_path):
    def first_prompt(name, scope):
        notes = {"lessons_every": 1, "lesson_scope": scope, "store": tmp_path / "shared.db"}
        memory = {"policy": "notes", "notes": notes}
        path = cooptune.play(
            tmp_path / name, model=server.model(), memory=memory, rounds=2, **MATCH
        )
        return read_jsonl(path)[0]["prompt"]

    runs = {"a": "match", "b": "partner", "c": "match"}
    assert ["Your own guess" in first_prompt(*run) for run in runs.items()] == [False, False, True]


@pytest.mark.slow
def test_a_killed_run_resumes_with_the_same_memory(tmp_path):
    notes = {"lessons_every": 2, "lesson_scope": "global", "over": "decay", "rules": ["Think."]}
    arms = {
        "notes": {"memory": {"policy": "notes", "notes": notes}},
        "written": {"memory": {"policy": "model-summary", "block": 3}},
    }
    settings = {"arms": arms, "games": "trust,public-goods", "history": 20, "opening": 20}
    settings |= {"rounds": 6, "seeds": 2}
    victim, halfway = [], threading.Semaphore(150)

    def reply(body):
        if victim and not halfway.acquire(blocking=False):
            victim[0].kill()
        asked = body["messages"][0]["content"]
        return f"I saw {len(asked)} and {body['seed']}.\n[A{len(asked) % 2}]"

    with ChatServer(reply) as server:
        quiet = cooptune.play(tmp_path / "quiet", model=server.model(), **settings)
        call = f"import cooptune; cooptune.play('killed', model={server.model()}, **{settings})"
        victim.append(subprocess.Popen([sys.executable, "-c", call], cwd=tmp_path))
        assert victim[0].wait(120) == -signal.SIGKILL
        victim.clear()
        assert 20 < (tmp_path / "killed/traces.jsonl").read_text().count("\n") < 150
        resumed = cooptune.play(tmp_path / "killed", model=server.model(), **settings)
    assert by_id(resumed) == by_id(quiet)

    def stored(name):
        return {each["id"]: each | {"created": 0} for each in NoteStore(tmp_path / name).records()}

    assert stored("killed") == stored("quiet") and len(stored("quiet")) == 21


@pytest.mark.slow
def test_placement_shows_what_a_skimmer_misses(server, tmp_path):
    cooptune.study("placement", tmp_path, model=server.model(), games="trust", seeds=1, rounds=1)
    table = pd.read_csv(tmp_path / "results.csv").groupby("arm").rule_followed.mean().dropna()
    assert table[table == 1].index.tolist() == ["if-then-first", "if-then-last"]
    assert len(table) == 6 and table.sum() == 2


def test_rules_without_the_policy_are_refused():
    with pytest.raises(CooptuneError, match="need policy=notes"):
        cooptune.play("unused", model="m", memory={"notes": {"rules": ["Be kind."]}})


def test_rules_are_told_apart_by_their_checks_and_belong_to_their_run(server, tmp_path):
    rules = [
        {"text": "Mirror.", "when": "partners-cooperated", "then": "cooperate"},
        {"text": "Mirror.", "when": "partner-defected", "then": "defect"},
    ]
    store = NoteStore(tmp_path / "shared.db")
    memory = {"policy": "notes", "notes": {"rules": rules, "store": store.path}}
    for run in "ab":
        path = cooptune.play(tmp_path / run, model=server.model(), memory=memory, rounds=1, **MATCH)
        assert len(read_jsonl(path)[0]["memory"]["notes"]) == 2
        store.delete(store.records()[-1]["id"])


def test_a_rule_that_nobody_read_is_named(server, command, tmp_path):
    folder = tmp_path / "smol-1.7b"
    assert (
        "always-defect" in command("memory", "add", folder, "Hi.", "--partner", "always_defect").err
    )
    assert command("memory", "add", folder, "Hi.").status == 0
    cooptune.play(folder, model=server.model(), rounds=1, **MATCH)
    assert "No player read the note" in (folder / "manifest.json").read_text()


def test_games_that_share_lessons_can_only_be_added_at_the_end(server, tmp_path):
    def play(folder, games):
        memory = {"policy": "notes", "notes": {"lessons_every": 1, "lesson_scope": "global"}}
        settings = MATCH | {"games": games, "rounds": 2, "memory": memory}
        return by_id(cooptune.play(tmp_path / folder, model=server.model(), **settings))

    play("grown", "trust")
    with pytest.raises(CooptuneError, match="place of trust"):
        play("grown", "public-goods,trust")
    assert play("grown", "trust,public-goods") == play("whole", "trust,public-goods")
