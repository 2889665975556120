"""Rows that only resemble a known layout, and filters that only nearly match."""

import pytest
from helpers import write_jsonl

import cooptune
from cooptune import CooptuneError
from cooptune._core.yaml_settings import parse_overrides
from cooptune.traces.importers.config import ReadConfig
from cooptune.traces.importers.in_memory import names_and_rows
from cooptune.traces.importers.readers import TraceFiles

ASKED, SAID = {"role": "user", "content": "P"}, {"role": "assistant", "content": "R"}
PLAIN = {"prompt": "P", "response": "R"}


def read(rows, **config):
    files = TraceFiles(names_and_rows(rows), ReadConfig.of(**config))
    return [trace for _, trace in files.read()], " ".join(files.warnings)


@pytest.mark.parametrize(
    ("row", "prompt", "cooperated"),
    [
        (PLAIN | {"role": "P1", "content": "x"}, "P", None),
        (PLAIN | {"turns": [{"p1": "C", "p2": "D"}]}, "P", None),
        (PLAIN | {"system_prompt": "S\n", "prompt": "S\n\nP"}, "S\n\nP", None),
        ({"instruction": "P", "input": "NA", "output": "R"}, "P", None),
        ({"instruction": "P", "output": "R", "round": 2, "history": [["A0", "A1"]]}, "P", None),
        ({"epoch": 1, "messages": [ASKED, SAID], "output": {"x": 1}, "move": "D"}, "P", False),
        ({"messages": [ASKED, SAID, ASKED], "move": "D"}, "P", None),
    ],
)
def test_a_row_keeps_its_own_meaning(row, prompt, cooperated):
    (trace,), _ = read([row])
    assert (trace.prompt, trace.response, trace.cooperated) == (prompt, "R", cooperated)


def test_an_announced_move_counts_in_a_list():
    assert read([{"response": "So:\n- Move: Defect"}])[0][0].cooperated is False


@pytest.mark.parametrize("value", ["yes", "010", "1.10", "C"])
def test_a_filter_is_compared_as_it_was_written(value):
    cells = ["yes", "True", "010", "8", "10", "1.10", "1.1", "C", "C++"]
    rows = [{"response": cell, "opt": cell} for cell in cells]
    traces, _ = read(rows, **parse_overrides([f"where.opt={value}"]))
    assert [trace.response for trace in traces] == [value]


def test_requests_are_joined_with_care(tmp_path):
    def reply(name):
        body = {"choices": [{"message": SAID, "finish_reason": "length"}]}
        return {"custom_id": name, "response": {"body": body}}

    def requests(name, text):
        return write_jsonl(tmp_path / name, [{"custom_id": "a", "body": {"input": text}}])

    line = [reply("a"), {"custom_id": "b", "error": "expired"}, reply(["c"])]
    log, first = write_jsonl(tmp_path / "log.jsonl", [line]), requests("1.jsonl", "P")
    for columns in ({}, {"response": "response.body.choices.0"}):
        traces, warnings = read(log, requests=first, columns=columns)
        assert [(trace.prompt, trace.cut_off) for trace in traces] == [("P", True), (None, True)]
        assert "1 requests that failed" in warnings and "1 replies have no request" in warnings
    with pytest.raises(CooptuneError, match="the same custom_id"):
        read(log, requests=[first, requests("2.jsonl", "Other")])


def test_a_row_of_totals_is_no_trace(tmp_path, caplog):
    path = tmp_path / "log.csv"
    path.write_text("game,round,response\ntrust,2,I think of the future.\nTotal,2,\n", "utf-8")
    assert [row["forward"] for row in cooptune.score(path)] == [1]
    assert "rows of totals" in caplog.text
