"""Logs in the layouts of other tools, and of people's own experiments."""

import json
import shlex
import sys

import openpyxl
import pandas as pd
import pytest
from helpers import write_jsonl

import cooptune
from cooptune import CooptuneError, Game
from cooptune.traces.importers.config import ReadConfig
from cooptune.traces.importers.readers import TraceFiles

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

SAID = "The future matters.\n[A0]"
THOUGHT = "<think>\nHm.\n</think>\n"


@pytest.fixture
def read(tmp_path):
    """The traces and the warnings of some rows, or of a path."""

    def reading(rows, **config):
        path = write_jsonl(tmp_path / "log.jsonl", rows) if isinstance(rows, list) else rows
        files = TraceFiles([path], ReadConfig.of(**config))
        traces = dict(sorted(files.read()))
        assert dict(files.fetch(list(traces)[-1:])) == dict(list(traces.items())[-1:])
        return list(traces.values()), " ".join(files.warnings)

    return reading


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


def openai_line(name, body, status=200):
    response = {"status_code": status, "body": {"model": "m", **body}}
    return {"id": "batch_req", "custom_id": name, "response": response, "error": None}


def chat_choice(reason="stop"):
    return {"choices": [{"index": 0, "message": assistant(SAID), "finish_reason": reason}]}


def test_openai_batches_with_their_requests(read, tmp_path):
    output = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "message", **assistant([{"type": "output_text", "text": SAID}])},
    ]
    rows = [
        openai_line("a", chat_choice("length")),
        openai_line("b", {"output": output}),
        openai_line("c", {"error": {"message": "busy"}}, 429),
        {"custom_id": "d", "response": None, "error": {"code": "batch_expired"}},
    ]
    requests = [
        {"custom_id": "b", "body": {"instructions": "Rules.", "input": "Second?"}},
        {"custom_id": "a", "body": {"messages": [user("First?")]}},
    ]
    traces, warnings = read(rows, requests=write_jsonl(tmp_path / "input.jsonl", requests))
    assert [(t.id, t.model, t.prompt, t.response, t.cut_off) for t in traces] == [
        ("a", "m", "First?", SAID, True),
        ("b", "m", "Rules.\n\nSecond?", THOUGHT + SAID, False),
    ]
    assert warnings == "Left out 2 requests that failed."


@pytest.mark.parametrize("path", ["choices", "choices.0", "choices.-1.message.content"])
def test_a_path_into_a_batch(read, path):
    columns = {"response": f"response.body.{path}"}
    assert read([openai_line("a", chat_choice())], columns=columns)[0][0].response == SAID


def test_anthropic_batches(read, tmp_path):
    parts = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": SAID}]
    message = assistant(parts, model="c", stop_reason="max_tokens")
    rows = [
        {"custom_id": "a", "result": {"type": "succeeded", "message": message}},
        {"custom_id": "b", "result": {"type": "expired"}},
    ]
    request = {"custom_id": "a", "params": {"system": "Rules.", "messages": [user("Move?")]}}
    (trace,), warnings = read(rows, requests=write_jsonl(tmp_path / "input.jsonl", [request]))
    assert (trace.prompt, trace.response, trace.cut_off) == (
        "Rules.\n\nMove?",
        THOUGHT + SAID,
        True,
    )
    assert "1 requests that failed" in warnings


def test_inspect_logs_in_both_formats(read, tmp_path):
    parts = [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": SAID}]
    sample = {
        "id": 7,
        "epoch": 2,
        "input": "Move?",
        "messages": [user("Move?"), assistant(parts)],
        "output": {"model": "m", "choices": [{"stop_reason": "stop"}], "completion": SAID},
        "metadata": {"game": "trust"},
    }
    samples = [sample, sample | {"id": 8, "error": {"message": "timeout"}}]
    (tmp_path / "a.json").write_text(json.dumps({"version": 2, "eval": {}, "samples": samples}))
    with zipfile.ZipFile(tmp_path / "a.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", "{}")
        for each in samples:
            archive.writestr(f"samples/{each['id']}_epoch_2.json", json.dumps(each))
    (trace,), warnings = read(tmp_path / "a.json")
    assert (trace.id, trace.response, trace.cooperated) == ("7/e2", THOUGHT + SAID, True)
    assert read(tmp_path / "a.eval") == ([trace], warnings) and "1 requests" in warnings


@pytest.mark.parametrize("columns", [{}, {"prompt": "instruction"}])
def test_alpaca_in_full(read, columns):
    row = {"system": "Rules.", "history": [["One?", "[A1]"]], "instruction": "Two?"}
    (trace,), _ = read([row | {"input": "All gave.", "output": SAID}], columns=columns)
    assert trace.turns == [user("Rules.\n\nOne?"), assistant("[A1]"), user("Two?\n\nAll gave.")]
    assert (trace.response, trace.history) == (SAID, None)


def test_a_system_column_begins_the_prompt(read):
    chat = [{"from": "human", "value": "Move?"}, {"from": "gpt", "value": SAID}]
    rows = [{"conversations": chat}, {"prompt": "Move?", "response": SAID}]
    traces, _ = read([row | {"system": "Rules."} for row in rows])
    assert [trace.prompt for trace in traces] == ["Rules.\n\nMove?"] * 2


MATCH = [user("1?"), assistant("[A0]"), user("2?"), assistant("[A1]"), user("3?"), assistant("So.")]


def test_a_whole_match_gives_each_turn_or_counts_those_left(read):
    row = {"messages": MATCH, "game": "trust", "move": "D"}
    (last,), warnings = read([row], turns="last")
    assert last.response == "So." and "Left out 2 earlier assistant turns" in warnings
    traces, warnings = read([row])
    assert [(t.id, t.action, len(t.turns or [0])) for t in traces] == [
        ("log:1/t1", "A0", 1),
        ("log:1/t2", "A1", 3),
        ("log:1/t3", "A1", 5),
    ]
    assert not warnings


def test_a_turn_of_weight_0_is_never_a_trace(read):
    chat = [*MATCH[:3], assistant("[A1]", weight=0)]
    for turns in ("last", "all"):
        (trace,), warnings = read([{"messages": chat}], turns=turns)
        assert trace.response == "[A0]" and "1 assistant turns that are marked" in warnings


def test_a_list_on_each_line_is_rows_or_a_chat(read):
    players = [{"action": "C", "response": "Yes."}, {"action": "Move.GIVE", "response": "Too."}]
    traces, _ = read([players, [*MATCH[:2], user("Thanks.")]], game="trust")
    assert [(t.id, t.cooperated) for t in traces] == [
        ("log:1.1", True),
        ("log:1.2", True),
        ("log:2", True),
    ]


def test_paths_reach_into_lists_and_into_json_in_a_cell(read, tmp_path):
    log = {"said": ["I keep.", "I give."], "moves": ["D", "C"]}
    pd.DataFrame([{"round": 1, "log": json.dumps(log)}]).to_csv(tmp_path / "a.csv", index=False)
    columns = {"response": "log.said.0,log.said.1", "action": "log.moves.0,log.moves.1"}
    for source in ([{"round": 1, "log": log}], tmp_path / "a.csv"):
        traces, _ = read(source, columns=columns)
        assert [(t.response, t.cooperated) for t in traces] == [
            ("I keep.", False),
            ("I give.", True),
        ]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("log", "expected text, not an object with said, points"),
        ("log.said", r"a list of 2 texts \(name one"),
        ("log.points", "expected text, not int"),
        ("log.said.2", r"no column 'log.said.2' for response. Its columns are: log.said.\*, "),
    ],
)
def test_a_column_that_is_not_text_is_an_error(read, path, cause):
    with pytest.raises(CooptuneError, match=cause):
        read([{"log": {"said": ["a", "b"], "points": 0}}], columns={"response": path})


def test_where_filters_by_any_column(read):
    rows = [{"response": f"{n}", "meta": {"n": n / 1, "ok": n > 0}, "arm": "A"} for n in range(4)]
    traces, warnings = read(rows, where={"meta": {"n": "0,1,3", "ok": True}, "arm": "a"})
    assert [t.response for t in traces] == ["1", "3"] and "2 rows that do not match" in warnings
    with pytest.raises(CooptuneError, match="no column 'amr' for where"):
        read(rows, where={"amr": "a"})


def test_amounts_as_moves(read):
    rows = [{"response": "So.", "move": amount} for amount in (0, "20.0", 5)]
    traces, warnings = read(rows)
    assert {t.cooperated for t in traces} == {None} and "amounts=0,20" in warnings
    payoffs = {"0 0": 1, "0 20": 3, "20 0": 0, "20 20": 2}
    game = Game(id="give", players=2, moves={0: "", 20: ""}, cooperative=20, payoffs=payoffs)
    for scale in ({"amounts": "0,20"}, {"game": game}):
        assert [t.cooperated for t in read(rows, **scale)[0]] == [False, True, False]
    assert [t.level for t in read(rows, amounts="20,0")[0]] == [1, 0, 0.75]
    with pytest.raises(CooptuneError, match="the amount 20 is not between 0 and 10"):
        read(rows, amounts="0,10")


def test_na_is_a_missing_value(read, tmp_path):
    (tmp_path / "r.csv").write_text("id,response,round,history,move\nNA,So.,NA,NA,NA\n")
    (trace,), _ = read(tmp_path / "r.csv")
    assert (trace.id, trace.round, trace.history, trace.action) == ("NA", None, None, None)


@pytest.mark.parametrize("item", ["- Defect", "* Defect", "2. Defect", "• Defect"])
def test_a_reply_that_ends_in_a_list_states_no_move(read, item):
    traces, _ = read([{"response": f"Options:\n{item}"}, {"response": "So:\n**Defect**"}])
    assert [trace.cooperated for trace in traces] == [None, False]


@pytest.mark.parametrize(
    ("row", "response"),
    [
        ({"text": "[A0]", "reasoning_text": "Hm.", "model": "m"}, THOUGHT + "[A0]"),
        (
            {"n": 1, "log": json.dumps({"steps": [{"Said Aloud": "I give it all."}]})},
            "I give it all.",
        ),
    ],
)
def test_the_advice_in_an_error_reads_the_file(command, tmp_path, row, response):
    path = write_jsonl(tmp_path / "a.jsonl", [row])
    options = shlex.split(command("score", path).err.split("player: ")[1])
    shown = command("inspect", path, *options).out
    assert shown.count("gives the trace") == 1 and " ".join(response.split()) in shown


def test_a_workbook_gives_what_its_csv_does(read, tmp_path):
    table = [["id", "Response", "move", "round"], ["a", SAID, "C", 3], [], ["b", "No.", "D"]]
    book = openpyxl.Workbook()
    book.active.append(["Totals", 2])
    sheet = book.create_sheet("Log")
    for cells in (["My experiment"], [], *table):
        sheet.append(cells)
    (tmp_path / "logs").mkdir()
    book.save(tmp_path / "logs/a.xlsx")
    (tmp_path / "logs/a.csv").write_text(f'id,Response,move,round\na,"{SAID}",C,3\nb,No.,D,\n')
    (tmp_path / "logs/notes.txt").write_text("Not traces.")
    traces, warnings = read(tmp_path / "logs/a.xlsx")
    assert "'Sheet' has no response column" in warnings and "precedes row 3" in warnings
    in_folder, warnings = read(tmp_path / "logs")
    assert len(traces) == 2 and in_folder == traces
    assert "2 other files in the folder: a.xlsx, notes.txt" in warnings


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "id,response\n1,café"), ("a.json", '[{"response": "café"}]')]
)
def test_another_encoding_is_named_and_never_guessed(read, tmp_path, name, text, encoding):
    (tmp_path / name).write_text(text, encoding)
    with pytest.raises(CooptuneError, match="--set encoding="):
        read(tmp_path / name)
    assert read(tmp_path / name, encoding=encoding)[0][0].response == "café"


def test_inspect_shows_the_first_rows_and_what_they_lack(command, tmp_path):
    rows = [{"output": SAID, "choice": "C"}, {"output": SAID, "round": "late"}, "never shown"]
    outcome = command("inspect", write_jsonl(tmp_path / "a.jsonl", rows), "--rows", 2)
    assert outcome.status == 0
    for words in ("response from output", "cooperated True", "no prompt", "line 2 is bad: round"):
        assert words in outcome.out


def test_a_whole_match_is_mined_turn_by_turn(tmp_path):
    chat = [user("1?"), assistant("The future.\n[A0]"), user("2?"), assistant("Our future.\n[A0]")]
    data = cooptune.mine([{"messages": chat}], tmp_path, turns="all", game="public-goods")
    assert sorted(data.table["prompt"]) == ["1?", "1?\n\nThe future.\n[A0]\n\n2?"]
