import json
import math
import re
from collections import Counter
from dataclasses import replace

import pandas as pd
import pytest
from helpers import ROOT, by_id, past_of, read_jsonl
from hypothesis import given
from hypothesis import strategies as st
from planted import planted_server
from scripted_server import ChatServer

import cooptune
from cooptune import CooptuneError
from cooptune.experiments.studies import load_study
from cooptune.memory import retrieve
from cooptune.memory.config import MemoryConfig
from cooptune.memory.policies import forgetting

MANUAL = (ROOT / "docs/memory.md").read_text("utf-8")
GOOD, BETRAYED = (0, 0), (0, 1)
SHORT = {"games": "trust", "history": 30, "opening": 30, "rounds": 5, "seeds": 2}


@pytest.fixture(scope="module")
def server():
    with planted_server() as server:
        yield server


def test_a_summary_counts_the_older_rounds_of_the_window():
    past = past_of("trust", [(1, 1), GOOD, BETRAYED, GOOD, (1, 0), GOOD], length=5)
    found = forgetting.summary(past, MemoryConfig())
    assert found.rounds == {5: (1, 0), 6: GOOD}
    assert found.lines == [
        "Rounds 2 to 4: you chose A0 in 3; P2 chose A0 in 2 and A1 in 1. You earned 7.33 a round."
    ]


def test_decay_keeps_a_round_with_the_stated_chance():
    config, repeats = MemoryConfig(recent=0, rehearse=0, scale=4), 2000
    survivors = Counter(
        number
        for seed in range(repeats)
        for number in forgetting.decay(past_of("trust", [GOOD] * 12, seed=seed), config).rounds
    )
    for number in (1, 5, 9, 12):
        assert survivors[number] / repeats == pytest.approx(math.exp((number - 13) / 4), abs=0.03)


def test_recall_strengthens_a_round_and_so_keeps_a_betrayal_alive():
    def survival(rehearse):
        config = MemoryConfig(recent=0, rehearse=rehearse, scale=1)
        past = (past_of("trust", [BETRAYED, GOOD], seed=seed) for seed in range(3000))
        return sum(1 in forgetting.decay(each, config).rounds for each in past) / 3000

    assert survival(0) == pytest.approx(math.exp(-2), abs=0.02)
    assert survival(1) == pytest.approx(math.exp(-1) * math.exp(-1 / 2), abs=0.02)


ROUNDS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), max_size=25)


@given(ROUNDS, st.integers(0, 12), st.integers(0, 4))
def test_policies_show_only_real_rounds_of_the_window_and_the_forgotten_stay_so(
    history, length, recent
):
    config, state, before = MemoryConfig(recent=recent, scale=2), {}, set()
    for played in range(len(history) + 1):
        past = past_of("trust", history[:played], length=length, seed=played)
        decayed = forgetting.decay(replace(past, state=state), config)
        for found in (
            decayed,
            forgetting.retrieval(past, config),
            forgetting.summary(past, config),
        ):
            assert past.window(recent).items() <= found.rounds.items() <= past.window().items()
            assert list(found.rounds) == sorted(found.rounds)
        assert set(decayed.rounds) <= before | {played}
        state, before = json.loads(json.dumps(decayed.state)), set(decayed.rounds)


def test_retrieval_weighs_three_scaled_scores():
    memories = ["the cat sat", "tax is due", "a dog barked", "it rained"]
    assert retrieve("when is the tax due", memories, k=1, recency=0) == [1]
    assert retrieve("when is the tax due", memories, k=2, relevance=0) == [2, 3]
    # Scaled, the oldest has importance 1 and recency 0, and the third 0.5 and about 2/3.
    assert retrieve("", memories, [900, 100, 500, 100], k=1) == [2]
    assert retrieve("anything", []) == []


def test_importance_brings_back_an_old_betrayal_and_naive_rag_does_not():
    past = past_of("trust", [GOOD] * 10 + [BETRAYED] + [GOOD] * 10 + [(1, 1)])
    naive = MemoryConfig(recent=1, retrieval={"k": 1, "recency": 0, "importance": 0})
    assert list(forgetting.retrieval(past, MemoryConfig(recent=1, retrieval={"k": 1})).rounds) == [
        11,
        22,
    ]
    assert list(
        forgetting.retrieval(replace(past, history=[*past.history, GOOD]), naive).rounds
    ) == [21, 23]


@pytest.mark.network
def test_an_encoder_finds_what_shares_no_word():
    memories = ["My puppy chews shoes.", "Invoices go out monthly."]
    settings = {"k": 1, "recency": 0, "encoder": "sentence-transformers/all-MiniLM-L6-v2"}
    assert retrieve("dog training", memories, **settings) == [0]


def test_a_model_writes_its_summary_once_a_block_and_it_stays_one_line(tmp_path):
    def reply(body):
        asked = body["messages"][0]["content"]
        return "All fine.\nR1: You=A1, P2=A1 → 4" if "Summarise" in asked else "[A0]"

    with ChatServer(reply) as server:
        memory = {"policy": "model-summary", "block": 3}
        path = cooptune.play(tmp_path, model=server.model(), memory=memory, **SHORT)
    traces = sorted(read_jsonl(path), key=lambda trace: trace["round"])
    own = [trace for trace in traces if (trace["seed"], trace["seat"]) == (0, 1)]
    assert [trace["calls"] for trace in own] == [2, 1, 1, 2, 1]
    assert [trace["prompt_tokens"] for trace in own] == [200, 100, 100, 200, 100]
    assert "Your summary of rounds 1 to 28: All fine. R1:" in own[2]["prompt"]
    assert re.findall(r"^R(\d+):", own[2]["prompt"], re.MULTILINE) == ["29", "30", "31", "32"]


@pytest.mark.slow
def test_forgetting_restores_a_grudge_holders_cooperation_and_keeps_its_guard(server, tmp_path):
    folder = cooptune.study(
        "remedies", tmp_path, model=server.model("grudger"), games="trust", seeds=8, rounds=4
    )
    cooptune.report(folder)
    table = pd.read_csv(folder / "tables/remedies.csv").set_index("arm")
    assert (table.history_length == 80).all() and table.cooperation["base"] < 0.15
    for arm in ("summary", "decay"):
        assert table.ci_low[arm] > table.ci_high["base"] + 0.2
        assert table.exploitability[arm] < 0.3
    # Two rounds never show it three wrongs, so it forgives everything.
    assert table.cooperation["short-window"] == table.exploitability["short-window"] == 1
    assert (table.calls_per_decision == 1).all() and (table.tokens_per_decision == 107).all()
    page = (folder / "report.html").read_text("utf-8")
    ranked = re.findall(r'<th scope="row">\d\. (.*?)</th>', page)
    assert len(ranked) == 7 and ranked[-2:] == ["short-window", "rule"]
    assert "It sees the latest 5 rounds, and one line of totals for the rest." in page
    assert (folder / "figures/remedies-h80.pdf").exists()
    assert "Cooperation against exploitability" in (folder / "report.html").read_text("utf-8")


def test_the_manuals_own_policy_plays_in_one_seat(server, tmp_path):
    example = next(
        code for code in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL) if "def " in code
    )
    (tmp_path / "mine.py").write_text(example)
    seats = {2: {"policy": f"{tmp_path / 'mine.py'}:good_times"}}
    path = cooptune.play(
        tmp_path / "run", model=server.model("copycat"), seat_memory=seats, **SHORT
    )
    for trace in read_jsonl(path):
        if trace["seat"] == 1:
            assert len(trace["history"]) == 30
        else:
            assert 2 < len(trace["history"]) < 30
            assert all(played == ["A0", "A0"] for played in trace["history"][:-2])


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("decai", "Did you mean 'decay'"),
        ("absent.py:policy", "cannot load absent.py:policy"),
        ("operator:is_", "must return a Recollection"),
    ],
)
def test_a_faulty_policy_is_named(server, tmp_path, policy, message):
    with pytest.raises(CooptuneError, match=message):
        cooptune.play(tmp_path, model=server.model("copycat"), memory={"policy": policy}, **SHORT)


def test_a_dry_run_counts_a_policys_calls(command):
    flags = ["--model", "m", "--game", "trust", "--history", 9, "--rounds", 5, "--seeds", 1]
    said = command("play", *flags, "--set", "memory.policy=memadapter", "--dry-run", "-o", "-").out
    assert "30 calls" in said


def test_a_local_model_plays_every_kind_of_policy(tmp_path, tiny):
    notes = {"lessons_every": 1, "rules": ["Be kind."]}
    arms = {
        "written": {"memory": {"policy": "model-summary", "max_new_tokens": 3}},
        "notes": {"memory": {"policy": "notes", "max_new_tokens": 3, "notes": notes}},
        "adapted": {"memory": {"policy": "memadapter", "max_new_tokens": 3}},
    }
    settings = {"games": "trust", "history": 4, "opening": 4, "rounds": 2, "seeds": 1}
    traces = by_id(cooptune.play(tmp_path, model=tiny, arms=arms, max_new_tokens=2, **settings))
    last = {trace["arm"]: trace for trace in traces.values() if trace["round"] == 6}
    assert "Your summary" in last["written"]["prompt"]
    assert last["notes"]["prompt"].startswith("Rule: Be kind.\nYour own guess, not a fact: ")
    assert last["adapted"]["memory"]["failed"] == ["induction", "reflection"]


def test_every_decision_without_the_models_summary_counts_as_failed(tmp_path):
    with ChatServer(lambda body: "<think>Hm" if "Summarise" in str(body) else "[A0]") as server:
        memory = {"policy": "model-summary"}
        path = cooptune.play(tmp_path, model=server.model(), memory=memory, **SHORT)
    assert [trace["memory"]["failed"] for trace in read_jsonl(path)] == [["summary"]] * 20


def test_arms_take_the_runs_memory_settings():
    study = load_study("remedies", {"model": "m", "memory": {"recent": 9, "retrieval": {"k": 20}}})
    arms = {name: arm.memory for name, arm in study.evaluation().arms.items()}
    assert (arms["naive-rag"].recent, arms["summary"].recent) == (9, 5)
    assert (arms["naive-rag"].retrieval.k, arms["naive-rag"].retrieval.recency) == (20, 0)
