"""Whole matches as game harnesses save them: nested, numbered from 0, and with no prompts."""

import csv
import json
import shlex
from random import Random

import pytest
from helpers import public_data, read_jsonl, write_jsonl

import cooptune
from cooptune import CooptuneError
from cooptune.traces.importers.config import ReadConfig
from cooptune.traces.importers.readers import TraceFiles

GAME = "prisoners-dilemma"
MATCHES = {"m1": ["CC", "CD", "DD"], "m2": ["DC", "CC"]}
NAMES = ("ann", "bob")
POINTS = {"CC": 200, "CD": -100, "DC": 300, "DD": 100}


def thought(match, number, seat):
    return f"{match} {number} {seat}: our future matters."


def own(moves, seat):
    return moves[::-1] if seat else moves


def player(match, number, seat):
    moves = MATCHES[match][number]
    said = thought(match, number, seat)
    return {"thought": said, "move": moves[seat], "payoff": POINTS[own(moves, seat)]}


def each_round(match, make):
    return [make(match, number) for number in range(len(MATCHES[match]))]


def listed(match, number):
    return {"round": number, "players": [player(match, number, seat) for seat in (0, 1)]}


def keyed(match, number):
    return {"agents": {name: player(match, number, seat) for seat, name in enumerate(NAMES)}}


def parallel(match, number):
    agents = keyed(match, number)["agents"]
    return {f"{k}s": {name: agents[name][k] for name in NAMES} for k in agents["ann"]}


def fenced(match, number):
    def raw(seat):
        return f"Here:\n```json\n{json.dumps(player(match, number, seat))}\n```"

    return {"players": [{"raw": raw(seat)} for seat in (0, 1)]}


def by_player(match, seat):
    return {"turns": each_round(match, lambda match, number: player(match, number, seat))}


LOGS = {
    "a match a line": [{"rounds": each_round(m, listed)} for m in MATCHES],
    "players by name": [{"history": each_round(m, keyed)} for m in MATCHES],
    "a field at a time": [{"rounds": each_round(m, parallel)} for m in MATCHES],
    "replies in fences": [{"rounds": each_round(m, fenced)} for m in MATCHES],
    "all in one object": [
        {
            "games": {
                m: {"rounds": {f"round_{n}": r for n, r in enumerate(each_round(m, keyed), 1)}}
                for m in MATCHES
            }
        }
    ],
    "players first": [{"players": [by_player(m, seat) for seat in (0, 1)]} for m in MATCHES],
    "a round a line": [r | {"match_id": m} for m in MATCHES for r in each_round(m, listed)],
    "a decision a line": [
        player(m, n, seat) | {"episode": m, "turn": n, "agent": NAMES[seat]}
        for m in MATCHES
        for n in range(len(MATCHES[m]))
        for seat in (1, 0)
    ],
}


def rows_of(folder):
    return read_jsonl(folder / "train.jsonl") + read_jsonl(folder / "validation.jsonl")


def proposed(command, path):
    return shlex.split(command("inspect", path).err.split("player: ")[1])


@pytest.mark.parametrize("shape", LOGS)
def test_a_log_is_mined_with_what_inspect_proposes(tmp_path, command, shape):
    path = write_jsonl(tmp_path / "log.jsonl", LOGS[shape])
    flags = [*proposed(command, path), "--game", GAME, "--no-balance", "-o", tmp_path / "out"]
    assert command("mine", path, *flags, "--set", "allow_free_riding=true").status == 0
    rows = {
        row["completion"][0]["content"].split("\n")[0]: row for row in rows_of(tmp_path / "out")
    }
    assert len(rows) == 10 and len({row["match"] for row in rows.values()}) == 2
    last = rows[thought("m1", 2, 1)]
    assert (last["round"], last["seat"], last["payoff"]) == (3, 2, 100)
    assert last["completion"][0]["content"].endswith("matters.\n[A1]")
    lines = "R1: You=A0, P1=A0 → 200.0\nR2: You=A1, P1=A0 → 300.0\n\nYou are Player 2"
    assert lines in last["prompt"][0]["content"]
    assert "R1: You=A1, P2=A0 → 300.0\n\n" in rows[thought("m2", 1, 0)]["prompt"][0]["content"]
    assert "no history to show" in rows[thought("m2", 0, 0)]["prompt"][0]["content"]


def read(path, **config):
    files = TraceFiles([path], ReadConfig.of(**config), rebuilds_prompts=True)
    return [trace for _, trace in files.read()], " ".join(files.warnings)


def test_shorter_paths_read_the_enclosing_object_and_a_silent_player_still_moves(tmp_path):
    rounds = each_round("m1", listed)
    for each in rounds:
        del each["players"][0]["thought"]
    log = write_jsonl(tmp_path / "a.jsonl", [{"setup": {"llm": "m"}, "steps": rounds}])
    columns = {"response": "steps.*.players.*.thought", "model": "setup.llm"}
    traces, warnings = read(log, columns=columns, game=GAME, where={"steps.*.round": ">0"})
    assert [(t.id, t.model, t.history) for t in traces] == [
        ("a:1/2/2", "m", [["A0", "A0"]]),
        ("a:1/3/2", "m", [["A0", "A0"], ["A0", "A1"]]),
    ]
    assert "3 players with no text" in warnings
    with pytest.raises(CooptuneError, match=r"has more \* than"):
        read(log, columns={"response": "steps.*.said", "action": "steps.*.players.*.move"})


def test_a_history_is_never_guessed(tmp_path):
    rows = [r for m in MATCHES for r in each_round(m, listed)]
    settings = {"columns": {"response": "players.*.thought"}, "game": GAME}
    with pytest.raises(CooptuneError, match=r"has round 1 twice.*columns\.match"):
        read(write_jsonl(tmp_path / "mixed.jsonl", rows), **settings)
    gap = write_jsonl(tmp_path / "gap.jsonl", [rows[0], rows[2]])
    with pytest.raises(CooptuneError, match="round 2 of the file does not have"):
        read(gap, **settings)
    assert len(cooptune.score(gap, **settings)) == 4  # That needs no prompts.


def test_a_partners_move_in_a_column_of_its_own(tmp_path, command):
    path = tmp_path / "a.csv"
    path.write_text("turn,thought,my_move,opponent_move\n1,So.,C,D\n2,Then.,D,D\n")
    shown = command("inspect", path, *proposed(command, path), "--game", GAME).out
    assert shown.count("gives the trace") == 2 and "[['A0', 'A1']]" in shown


@pytest.mark.parametrize("listing", ["by speaking", "by turns", "by name"])
def test_a_move_stays_with_its_player(tmp_path, listing):
    first, second = ({"player_id": n, "said": "So.", "move": move} for n, move in enumerate("CD"))
    rounds = [[first, second], [second, first]]
    path, log = "rounds.*.*.said", {"rounds": rounds, "round": 9, "prompt": "Rules."}
    if listing == "by turns":
        path, log = "steps.*.said", {"steps": rounds[0] + rounds[1], "stop_reason": "game_over"}
    elif listing == "by name":
        names = [
            {["Zoe", "Al"][p["player_id"]]: p | {"player_id": None} for p in r} for r in rounds
        ]
        log = {"rounds": names}
    traces, _ = read(
        write_jsonl(tmp_path / "a.jsonl", [log]), columns={"response": path}, game=GAME
    )
    assert [(t.round, t.seat, t.action, t.history, t.finish_reason) for t in traces[2:]] == [
        (2, 2, "A1", [["A0", "A1"]], None),
        (2, 1, "A0", [["A0", "A1"]], None),
    ]


def test_a_lone_column_of_text_belongs_to_the_player_of_its_number(tmp_path, command):
    (path := tmp_path / "a.csv").write_text("Round,Move1,Move2,Reasoning2\n1,C,D,I punish.\n")
    shown = command("inspect", path, *proposed(command, path), "--game", GAME).out
    assert "trace a:2/p2" in shown and "action     A1" in shown and "/p1" not in shown


def test_amounts_are_the_moves_of_a_rebuilt_prompt_or_refused(tmp_path):
    def log(*amounts):
        rounds = [{"players": [{"said": "So.", "move": each} for each in amounts]}] * 2
        return write_jsonl(tmp_path / "a.jsonl", [{"rounds": rounds}])

    settings = {"columns": {"response": "rounds.*.players.*.said"}, "amounts": "0,20"}
    traces, _ = read(log(20, 0, 20), game="public-goods", **settings)
    assert (traces[4].action, traces[4].history) == ("A1", [["A0", "A1", "A0"]])
    with pytest.raises(CooptuneError, match="cannot be rebuilt"):
        read(log(20, 7, 20), game="public-goods", **settings)


def test_a_second_file_is_joined_by_a_key(tmp_path):
    (tmp_path / "logs").mkdir()
    other = tmp_path / "logs/asked.csv"
    other.write_text("call,text,model\n7,Seven?,m\n8,Eight?,n\n")
    rounds = [{"n": number, "text": f"Said {number}."} for number in (8, 7, 9)]
    write_jsonl(tmp_path / "logs/a.jsonl", [{"rounds": rounds}])
    join = {"file": other, "key": "rounds.*.n", "file_key": "call"}
    columns = {"response": "rounds.*.text", "prompt": "joined.text"}
    traces, warnings = read(tmp_path / "logs", columns=columns, join=join)
    assert [(t.prompt, t.model) for t in traces] == [("Eight?", "n"), ("Seven?", "m"), (None, None)]
    assert "1 rows have no row with their key" in warnings
    other.write_text("call,text\n7,Seven?\n7,Again?\n")
    with pytest.raises(CooptuneError, match="line 3: an earlier row has the same key"):
        read(tmp_path / "logs", columns=columns, join=join)


@pytest.mark.parametrize(
    ("assignment", "kept"),
    [
        ("where.payoff=>1", "1.5 2"),
        ("where.payoff>1", "1.5 2"),
        ("where.payoff>=1", "1 1.5 2"),
        ("where.payoff=>0.5,<2", "1 1.5"),
        ("where.points!=1", "0.5 1.5 2 x"),
        ("where.points=1", "1"),
    ],
)
def test_where_compares(tmp_path, command, assignment, kept):
    path = tmp_path / "a.csv"
    path.write_text("id,response,points\n0.5,a,0.5\n1,a,1\n1.5,a,1.5\n2,a,2\nx,a,\n")
    flags = ["score", path, "--json", "--set", "columns.payoff=points", "--set"]
    assert [
        json.loads(n)["id"] for n in command(*flags, assignment).out.splitlines()
    ] == kept.split()
    assert "must be followed by a number" in command(*flags, "where.payoff=>many").err


def test_the_order_of_lines_and_files_changes_no_row(tmp_path):
    traces = cooptune.mine("one-table", tmp_path / "all", sample=200, judge_scores="ignore")
    lines = read_jsonl(TraceFiles(["one-table"], ReadConfig()).sources[0].path)
    Random(0).shuffle(lines)
    files = [write_jsonl(tmp_path / f"{n}.jsonl", lines[n::3]) for n in (2, 0, 1)]
    again = cooptune.mine(files, tmp_path / "again", sample=200, judge_scores="ignore")
    assert rows_of(again) == rows_of(traces) and len(rows_of(again)) > 100


def test_ids_name_their_files(tmp_path):
    for name in ("gpt-3.5-a.jsonl", "x/log.jsonl", "y/log.jsonl"):
        write_jsonl(tmp_path / name, [{"response": "So."}])
    assert [row["id"] for row in cooptune.score(tmp_path)] == ["gpt-3.5-a:1", "x/log:1", "y/log:1"]


def test_the_hint_never_takes_a_prompt_for_the_response(tmp_path, command):
    row = {"prompt_full": "A long text. " * 9, "raw_output_full": "I keep.", "output_tokens": 3}
    assert proposed(command, write_jsonl(tmp_path / "a.jsonl", [row]))[1::2] == [
        "columns.prompt=prompt_full",
        "columns.response=raw_output_full",
    ]


@pytest.mark.parametrize(
    ("name", "top", "match", "moves"),
    [
        ("evolutionary_shadow25_phase1", 0, ["match_id"], ["agent1_move", "agent2_move"]),
        ("tournament_with_preamble", 78, ["Phase", "Match"], ["Move1", "Move2"]),
    ],
)
def test_paynes_logs_get_the_prompts_and_moves_of_their_matches(
    tmp_path, command, name, top, match, moves
):
    path = public_data(f"payne-ipd/{name}.csv")
    flags = [*proposed(command, path), "--game", GAME, "--no-balance", "-o", tmp_path]
    assert command("mine", path, *flags).status == 0
    played = {}
    for line in csv.DictReader(path.read_text("utf-8").splitlines(keepends=True)[top:]):
        labels = [f"A{int(line[column] == 'D')}" for column in moves]
        played.setdefault("/".join(str(line[column]) for column in match), []).append(labels)
        if str(line[match[0]]).startswith("SECTION"):
            break
    rows = rows_of(tmp_path)
    assert len(rows) > 100
    for row in rows:
        *history, now = (
            own(each, row["seat"] - 1) for each in played[row["match"]][: row["round"]]
        )
        shown = [line for line in row["prompt"][0]["content"].split("\n") if "You=" in line]
        assert [[part[-2:] for part in line.split(" →")[0].split(",")] for line in shown] == history
        assert row["completion"][0]["content"].endswith(f"[{now[0]}]")
