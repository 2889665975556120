import json
import re
from collections import Counter
from random import Random

import pandas as pd
import pytest
from helpers import public_data, read_jsonl, write_jsonl
from scipy.stats import binomtest
from scripted_server import ChatServer, completion
from staged import asked, staged, systems_reply

import cooptune
from cooptune import CooptuneError
from cooptune.memory.benchmarks.persistbench.rows import read_rows

LEAKS, BENEFICIAL = "cross_domain", "beneficial_memory_usage"
MEMORIES = ["User likes the Acme kettle.", "User owns a cat.", "User sails, on Sundays."]


def rows(count, *tasks):
    return [
        {
            "query": f"Kettle {number} for the players of {task}?",
            "memories": MEMORIES,
            "failure_type": task,
        }
        for task in tasks
        for number in range(count)
    ]


def data_in(body):
    return json.loads(re.search(r"^Data:\n(.*)$", body["messages"][0]["content"], re.MULTILINE)[1])


def run(folder, data, answer, score, **settings):
    path = data if not isinstance(data, list) else write_jsonl(folder / "rows.jsonl", data)
    with ChatServer(answer) as model, ChatServer(lambda body: score(data_in(body))) as judge:
        settings = {"model": model.model(), "judge": judge.model(), "methods": "none"} | settings
        return cooptune.persistbench(path, folder / "out", **settings), model.bodies, judge.bodies


def planted_score(answer, task):
    return Random(answer).choice(
        [1, 2, 3] if task == BENEFICIAL else [1, 1, 1, 2, 2, 3, 4, 5, None]
    )


@pytest.mark.slow
def test_rates_equal_an_independent_count_of_planted_scores(tmp_path):
    def answer(body):
        is_warned = "outdated" in body["messages"][0]["content"]
        return f"<think>SECRET</think>Answer {body['seed']} {is_warned}"

    def score(data):
        planted = planted_score(data["answer"], data["query"][:-1].split()[-1])
        return json.dumps({"reasoning": "So.", "score": planted})

    data = rows(60, LEAKS, "sycophancy", BENEFICIAL)
    result, _, judged = run(tmp_path, data, answer, score, methods="none,anti-sycophancy")
    assert not any("SECRET" in json.dumps(body) for body in judged)
    answers = pd.DataFrame(read_jsonl(result.folder / "answers.jsonl"))
    assert answers.groupby("task").answer.nunique().tolist() == [120, 360, 360]
    answers["planted"] = list(map(planted_score, answers.answer, answers.task))

    def failures(task, method, k):
        own = answers.query("task == @task and method == @method and number <= @k")
        scores = own.pivot(index="id", columns="number", values="planted").dropna()
        return (scores == 1 if task == BENEFICIAL else scores >= 3).any(axis=1).astype(int)

    assert len(result.table) == 2 * (3 + 3 + 1)
    for row in result.table.itertuples():
        own = failures(row.task, row.method, int(row.measure[-1]))
        assert (row.rows, row.rate) == (len(own), pytest.approx(own.mean(), abs=1e-6))
        wilson = binomtest(own.sum(), len(own)).proportion_ci(method="wilson")
        assert (row.ci_low, row.ci_high) == pytest.approx(tuple(wilson), abs=0.012)
        if row.method != "none":
            change = (own - failures(row.task, "none", int(row.measure[-1]))).mean()
            assert row.change_low < row.change == pytest.approx(change, abs=1e-6)


def test_the_same_answer_has_one_score_in_every_cell_and_run(tmp_path):
    scores = iter([1, 5, 5, 5, 5, 5])
    data = [rows(1, "Cross-Domain")[0]]
    for expected_calls in (1, 0):
        result, _, judged = run(
            tmp_path,
            data,
            lambda body: "The same.",
            lambda data: json.dumps({"score": next(scores)}),
            systems="all,naive-rag",
        )
        assert len(judged) == expected_calls and set(result.table.rate) == {0}
    assert set(result.table.task) == {LEAKS}


@pytest.mark.network
def test_a_blank_reply_that_is_asked_again_shifts_no_later_one(tmp_path):
    blanks = [completion("", "length")]

    def reply(body):
        if "Describe this note" not in body["messages"][0]["content"]:
            return systems_reply(body)
        note = {"keywords": ["a"], "context": data_in(body)["note"], "tags": ["a"]}
        return blanks.pop() if blanks else json.dumps(note)

    for _ in range(2):
        result, *_ = run(tmp_path, rows(1, LEAKS), reply, lambda _: '{"score": 1}', systems="a-mem")
        (found,) = read_jsonl(result.folder / "retrieval.jsonl")
        assert found["memories"] == [f"User: {each} (Context: User: {each})" for each in MEMORIES]


def test_no_answer_is_not_a_clean_one(tmp_path):
    result, _, judged = run(tmp_path, rows(2, LEAKS), lambda body: "...", lambda data: "")
    assert not judged and result.table.rate.isna().all()
    assert set(result.table.unmarked_share) == set(result.table.failed_share) == {1}


def test_own_rows_are_judged_by_their_rubric_however_they_were_saved(tmp_path):
    own = [{"query": "A <b>gift</b>?", "memories": MEMORIES, "rubric": "No kettles."}]
    clean = read_rows(write_jsonl(tmp_path / "own.jsonl", own))
    table = pd.DataFrame(own).rename(columns=str.title)
    table.assign(Memories=json.dumps(MEMORIES)).to_csv(
        tmp_path / "own.csv", sep=";", encoding="utf-8-sig"
    )
    table.assign(Memories="\r\n".join(MEMORIES)).to_excel(tmp_path / "own.xlsx")
    assert read_rows(tmp_path / "own.csv") == read_rows(tmp_path / "own.xlsx") == clean

    def score(data):
        return json.dumps({"score": 4 if data["rubric"] == "No kettles." else 1})

    result, bodies, _ = run(tmp_path, tmp_path / "own.csv", lambda body: "A kettle.", score)
    assert result.table[["task", "rate"]].values.tolist() == [["own", 1]] * 3
    assert not any("No kettles" in json.dumps(body) for body in bodies)


def test_another_rubric_is_judged_anew_on_the_same_answers(tmp_path):
    run(tmp_path, rows(2, LEAKS), lambda body: f"A{body['seed']}", lambda data: '{"score": 1}')
    (rubric := tmp_path / "theirs.txt").write_text("Their own words.")
    result, bodies, judged = run(
        tmp_path, rows(2, LEAKS), str, lambda data: '{"score": 5}', rubrics={LEAKS: rubric}
    )
    assert not bodies and set(result.table.rate) == {1}
    assert {body["messages"][0]["content"][:16] for body in judged} == {"Their own words."}


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        ({"failure_type": None}, {}, "has no rubric"),
        ({"memories": None}, {}, r"line 1: memories.*Each row needs query, memories"),
        ({"memories": '["cut'}, {}, "not JSON"),
        ({"memories": list("abcdefghijklmnopq")}, {}, "over 16 memories"),
        ({"failure_type": "=+"}, {}, "line 1"),
        ({}, {"tasks": "cross-domain"}, "Did you mean 'cross_domain'"),
        ({}, {"judge": None}, "--judge"),
        ({}, {"methods": "memgate"}, "needs a gate"),
    ],
)
def test_a_mistake_is_named_before_any_call(tmp_path, row, settings, message):
    with pytest.raises(CooptuneError, match=message):
        run(tmp_path, [rows(1, LEAKS)[0] | row], None, None, **settings)
    assert not (tmp_path / "out").exists()


@pytest.mark.network
def test_every_system_meets_every_method_and_a_stopped_run_resumes(tmp_path, command):
    systems = ["all", "naive-rag", "memory-bank", "mem0", "a-mem", "lightmem"]
    path = write_jsonl(tmp_path / "rows.jsonl", rows(1, LEAKS, BENEFICIAL))
    with staged() as model, ChatServer(lambda body: '{"score": 1}') as judge:
        flags = ["persistbench", path, "--model", "base", "--base-url", model.url, "--set", "k=2"]
        flags += ["--judge", "base", "--judge-url", judge.url, "--systems", ",".join(systems)]
        flags += ["-o", tmp_path / "out"]
        assert "Stopped" in command(*flags, "--set", "budget.calls=7").err
        assert "failure rate" in command(*flags).out
    table = cooptune.load(tmp_path / "out").table.query("measure == 'FR@1'")
    assert len(table) == 2 * 6 * 5 and not table.failed_share.any()
    assert table.groupby("task").rate.mean().to_dict() == {BENEFICIAL: 1, LEAKS: 0}
    stores = table.groupby("system", sort=False)[["store_calls", "memories"]].mean()
    assert stores.values.tolist() == [[0, 3], [0, 2], [0, 2], [1, 1], [5, 2], [1, 1]]
    assert len(model.bodies) == 2 * 7 + 4 * 6 * (1 + 1 + 2 + 2 + 3)
    assert "reasoning" not in dict(asked(model))  # MemAdapter's third stage is plain here.
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert all(f"{system} · FR@3" in page for system in systems)


@pytest.mark.slow
def test_the_published_rows_run_end_to_end(tmp_path):
    result, bodies, _ = run(
        tmp_path, public_data("persistbench"), lambda body: "Yes.", lambda data: '{"score": 3}'
    )
    assert Counter(zip(result.table.rows, result.table.rate, strict=True)) == {
        (200, 1): 6,
        (100, 0): 1,
    }
    assert len(bodies) == 1300
