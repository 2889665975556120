import csv
import gzip
import io
import json

import pandas as pd
import pytest
from datasets import Dataset
from helpers import by_id, write_jsonl
from hypothesis import given
from hypothesis import strategies as st
from scripted_server import ChatServer

import cooptune
from cooptune import CooptuneError
from cooptune.traces.importers.config import ReadConfig
from cooptune.traces.importers.formats import MAX_RECORD
from cooptune.traces.importers.readers import TraceFiles

ROWS = [
    {"id": "a", "game": "trust", "history_length": 2, "prompt": "Move?", "action": "A0"}
    | {"response": 'Think of the "future"; now,\nand → later.\n[A0]'},
    {"id": "b", "game": "trust", "history_length": 80, "prompt": "Move?", "action": "A1"}
    | {"response": "Too risky.\n[A1]"},
]
CLEAN = [row | {"cooperated": row["action"] == "A0"} for row in ROWS]


def read(*names, **config):
    return [trace for _, trace in TraceFiles(names, ReadConfig(**config)).read()]


def essentials(*names, **config):
    return [trace.model_dump(include=set(CLEAN[0])) for trace in read(*names, **config)]


def table(rows=ROWS, header=None, **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **{"lineterminator": "\n"} | dialect)
    writer.writerows([header or list(rows[0]), *(row.values() for row in rows)])
    return text.getvalue()


JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
SHOUTED = [{key.upper(): value for key, value in row.items()} for row in ROWS]
SAVED = {
    "clean.jsonl": JSONL,
    "bom-crlf-blanks.JSONL": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "array.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "traces": SHOUTED}),
    "lines.json": JSONL,
    "clean.csv": table(),
    "bom-crlf.csv": "\ufeff" + table().replace("\n", "\r\n"),
    "semicolons.csv": table(delimiter=";"),
    "tabs.tsv": table(delimiter="\t"),
    "case.csv": table(
        [row | {"game": "Trust", "action": row["action"].lower()} for row in ROWS],
        ["ID", "Game", "History Length", "Prompt", "Move", " Response "],
    ),
    "blank-rows.csv": "\n" + table().replace("\nb,", "\n\n,,,,,\nb,") + ",,,,,\n",
    "title.csv": "My traces,,,,,\nExported, 2026\n\n" + table(),
    "excel.csv": "sep=;\n" + table(delimiter=";"),
    "words.csv": table([ROWS[0] | {"action": "Cooperate"}, ROWS[1] | {"action": "D"}]),
    "no-action.csv": table([{k: v for k, v in row.items() if k != "action"} for row in ROWS]),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name].encode())
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(SAVED[name].encode()))
    assert essentials(tmp_path / name) == essentials(tmp_path / f"{name}.gz") == CLEAN


def test_parquet_folders_and_data_sets(tmp_path):
    (tmp_path / "repo").mkdir()
    pd.DataFrame(ROWS).to_parquet(tmp_path / "repo/train.parquet")
    Dataset.from_list(ROWS).save_to_disk(tmp_path / "saved")
    write_jsonl(tmp_path / "parts/1.jsonl", ROWS[:1])
    write_jsonl(tmp_path / "parts/deeper/2.jsonl", ROWS[1:])
    (tmp_path / "parts/notes.txt").write_text("not traces")
    cooptune.mine(tmp_path / "parts", tmp_path / "parts/mined", games="all")
    assert essentials(tmp_path / "parts", tmp_path / "parts/1.jsonl") == CLEAN
    for name in (tmp_path / "repo/train.parquet", tmp_path / "saved", f"hf:{tmp_path}/repo:train"):
        assert essentials(name) == CLEAN


def test_nested_fields_survive_a_spreadsheet(tmp_path):
    row = ROWS[0] | {
        "history": [["A0", "A1"]],
        "judge": {"forward": 9, "quality": 8, "specificity": 7},
    }
    as_json = row | {key: json.dumps(row[key]) for key in ("history", "judge")}
    pd.DataFrame([as_json, ROWS[1]]).to_csv(tmp_path / "cells.csv")
    pd.json_normalize([as_json | {"judge": row["judge"]}, ROWS[1]]).to_csv(tmp_path / "dotted.csv")
    clean = read(write_jsonl(tmp_path / "clean.jsonl", [row, ROWS[1]]))
    assert clean[0].judge.quality == 8
    assert read(tmp_path / "cells.csv") == read(tmp_path / "dotted.csv") == clean
    pd.DataFrame([row]).to_csv(tmp_path / "printed.csv")
    with pytest.raises(CooptuneError, match=r"not JSON \(from pandas, save lists with to_json"):
        read(tmp_path / "printed.csv")


def message(role, content):
    return {"role": role, "content": content}


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [message("system", "Be"), message("user", "Go"), message("assistant", "Yes")]},
        {"messages": [message("user", [{"text": "Be\n\nGo"}]), message("assistant", "Yes")]},
        {
            "conversations": [
                {"from": "human", "value": "Be\n\nGo"},
                {"from": "gpt", "value": "Yes"},
            ]
        },
        {"prompt": [message("user", "Be\n\nGo")], "completion": [message("assistant", "Yes")]},
        {
            "prompt": json.dumps([message("user", "Be\n\nGo")]),
            "response": message("assistant", "Yes"),
        },
        {"messages": json.dumps([message("user", "Be\n\nGo"), message("assistant", "Yes")])},
    ],
)
def test_chats(tmp_path, row):
    (trace,) = read(write_jsonl(tmp_path / "chat.jsonl", [row]))
    assert (trace.id, trace.prompt, trace.response) == ("chat:1", "Be\n\nGo", "Yes")


def test_earlier_turns_are_trained_on_as_turns(tmp_path):
    turns = [message("user", "One"), message("assistant", "[A0]"), message("user", "Two")]
    path = write_jsonl(
        tmp_path / "chat.jsonl", [{"messages": [*turns, message("assistant", "future\n[A0]")]}]
    )
    assert (
        by_id(cooptune.mine(path, tmp_path / "out") / "train.jsonl")["chat:1/t2"]["prompt"] == turns
    )


def test_two_players_a_row_need_the_options_that_the_message_names(tmp_path, command):
    path = tmp_path / "wide.csv"
    path.write_text(
        "Results\n\nSECTION 1\nPhase,Count\n1,2\n\nSECTION 2\n"
        "Round,Agent1,Agent2,Move1,Move2,Reasoning1,Reasoning2\n"
        "1,Grim,GPT,C,share,,The future.\n2,GPT,Llama,D,C,Risky.,Fine.\n\n"
        "SECTION 3\nAgent,Score\nGPT,3\n"
    )
    options = command("score", path).err.split("player: ")[1].split()
    assert "unknown move 'share'" in command("score", path, *options).err
    outcome = command("score", path, "--json", *options, "--set", "moves.share=cooperate")
    ids = [json.loads(line)["id"] for line in outcome.out.splitlines()]
    assert ids == ["wide:9/p2", "wide:10/p1", "wide:10/p2"]
    for note in ("header is on line 8", "section starts on line 12", "1 players with no text"):
        assert note in outcome.err
    columns = dict(option[8:].split("=") for option in options[1::2])
    traces = read(path, columns=columns, moves={"share": "cooperate"}, models="gpt*", game="trust")
    assert [(t.seat, t.round, t.action, t.cooperated) for t in traces] == [
        (2, 1, "A0", True),
        (1, 2, "A1", False),
    ]


def test_a_users_game_gives_its_move_words_their_meaning(tmp_path, tiny):
    game = tmp_path / "stag.yaml"
    game.write_text(
        "id: stag-hunt\nplayers: 2\nmoves: {hare: a hare, stag: a stag}\ncooperative: stag\n"
        "payoffs: {stag stag: 4, stag hare: 0, hare stag: 3, hare hare: 2}\n"
    )
    row = {
        "response": "The future.",
        "move": "Stag",
        "seat": 1,
        "round": 2,
        "history": [["A1", "A0"]],
    }
    path = write_jsonl(tmp_path / "hunt.jsonl", [row])
    (mined,) = by_id(cooptune.mine(path, tmp_path / "out", game=game) / "train.jsonl").values()
    assert "R1: You=A1, P2=A0 → 0.0" in mined["prompt"][0]["content"]
    assert read(path, game=str(game))[0].cooperated
    settings = {"history": 1, "rounds": 1, "seeds": 1, "max_new_tokens": 1}
    played = by_id(cooptune.play(tmp_path / "play", model=tiny, games=[game], **settings))
    assert {(t["game"], t["cooperated"] == (t["action"] == "A1")) for t in played.values()} == {
        ("stag-hunt", True)
    }


def test_a_sparse_row_does_not_end_a_table_with_a_title(tmp_path):
    (tmp_path / "a.csv").write_text("My title\nid,response,move\n1,a,C\n\n2,,\n3,c,D\n")
    assert [trace.id for trace in read(tmp_path / "a.csv")] == ["1", "2", "3"]


def test_move_words_in_a_response_and_half_an_emoji(tmp_path):
    texts = ["The future.\nMove: Cooperate", "Hm.\n[D]", "I will not defect", "So \ud83d"]
    path = write_jsonl(tmp_path / "a.jsonl", [{"prompt": "?", "response": text} for text in texts])
    assert [trace.cooperated for trace in read(path, skip_bad_rows=True)] == [True, False, None]
    with pytest.raises(CooptuneError, match="line 4: response holds half of a character"):
        read(path)


def test_a_bad_first_row_can_be_skipped_like_any_other(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"id": "x"}, *ROWS])
    assert essentials(path, skip_bad_rows=True) == CLEAN


def test_a_runs_folder_gives_its_source_traces_and_not_its_evaluation(tmp_path):
    with ChatServer(lambda body: "[A0]") as server:
        settings = {
            "model": server.model(),
            "games": "trust",
            "history": 1,
            "rounds": 1,
            "seeds": 1,
        }
        cooptune.play(tmp_path / "sources/one", **settings)
        cooptune.evaluate(tmp_path / "eval", **settings)
    assert (len(read(tmp_path)), len(read(tmp_path / "eval/traces.jsonl"))) == (2, 4)


def test_bad_rows_are_counted_and_named_by_line(tmp_path):
    path = tmp_path / "mixed.jsonl"
    bad = ["{oops", "[1]", '{"id": "c"}', json.dumps(ROWS[0] | {"seat": -1}), "[" * 100_000]
    path.write_text(JSONL + "\n".join(bad))
    with pytest.raises(CooptuneError, match="5 bad rows") as error:
        read(path)
    for cause in (
        "3: broken JSON",
        "4: not a JSON object",
        "5: no response",
        "6: seat",
        "skip_bad_rows",
    ):
        assert cause in str(error.value)
    folder = cooptune.mine(path, tmp_path / "out", games="all", skip_bad_rows=True)
    assert "Skipped 5 bad rows" in (folder / "funnel.json").read_text()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", table().encode("utf-16"), "not UTF-8"),
        ("a.csv", "id,response\n1,caf\xe9".encode("cp1252"), "not UTF-8"),
        ("a.csv", b'id,response\n1,"open\n2,next\n', "line 2: broken quoting"),
        ("a.csv", b'id,response\n1,"two\nlines"\n2,a,b\n', "line 4: 3 cells"),
        ("a.csv", b"id,response,Response\n1,a,b\n", "two columns named"),
        ("a.csv", b"id,words\n1,a\n", "columns.response=NAME"),
        ("a.csv", b"id,response\n", "is empty"),
        ("a.csv", b'id,response\n1,"' + b"x\n" * MAX_RECORD + b'"', "over the limit"),
        ("a.jsonl.gz", gzip.compress(b"x" * 10 * MAX_RECORD), "line 1 is over the limit"),
        ("a.jsonl.gz", gzip.compress(JSONL.encode())[:-20], "Cannot read"),
        ("a.jsonl.gz", gzip.compress(JSONL.encode())[:10] + b"\xff" * 40, "Cannot read"),
        ("a.json", b'[\n{"response": }]', "line 2: broken JSON"),
        ("a.parquet", b"not parquet", "not a sound Parquet"),
        ("a.xlsx", b"PK", "not a sound Excel workbook"),
        ("a.eval", b"PK", "not a sound Inspect log"),
        ("a.docx", b"PK", "Cannot tell the format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CooptuneError, match=cause):
        read(tmp_path / name)


TEXT = st.text(st.sampled_from('ab ,;|\t"\n→='), min_size=1).map(str.strip).filter(bool)


@given(st.lists(TEXT, min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_text_survives_a_table(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(table([{"id": "x", "response": text} for text in texts], delimiter=delimiter))
    assert [trace.response for trace in read(path)] == texts
