"""Only finished, wanted replies become rows, and each row ends in its move."""

import json

import pytest
from helpers import read_jsonl, write_jsonl

import cooptune

AHEAD = "Our future matters."
SAID = f"{AHEAD}\n[A0]"
GOOD = {"prompt": "Fine?", "response": "The future is long.\n[A0]"}


@pytest.fixture
def trained_on(tmp_path):
    """The completions that these rows give, beside that of one good row."""

    def mine(rows, **settings):
        path = write_jsonl(tmp_path / "log.jsonl", [*rows, GOOD])
        usual = {"validation_share": 0, "allow_free_riding": True, "max_per_family": 9}
        mined = cooptune.mine(path, tmp_path / "out", **usual | settings).table["response"]
        return sorted(text for text in mined if text != GOOD["response"])

    return mine


def user(text="Move?"):
    return {"role": "user", "content": text}


def assistant(text=SAID, **more):
    return {"role": "assistant", "content": text, **more}


def in_each_hosts_form(reason):
    message = {"type": "message", **assistant([{"type": "output_text", "text": SAID}])}
    status = {"status": "completed"} if reason == "stop" else {"status": "incomplete"}
    choice = {"message": assistant(), "finish_reason": reason}
    rows = [
        {"response": SAID, "finish_reason": reason},
        {"response": SAID, "stop_reason": reason},
        {"response": [choice]},
        {"response": {"object": "chat.completion", "choices": [choice]}},
        {
            "custom_id": "a",
            "result": {"type": "succeeded", "message": assistant(stop_reason=reason)},
        },
        {"object": "response", "output": [message], **status},
        {"candidates": [{"content": {"parts": [{"text": SAID}]}, "finishReason": reason.upper()}]},
    ]
    chat = {"messages": [user(), assistant(finish_reason=reason)]}
    return [*(row | {"prompt": "Move?"} for row in rows), chat]


@pytest.mark.parametrize(
    "reason", ["refusal", "pause_turn", "content_filter: RECITATION", "cancelled", "not_yet_known"]
)
def test_a_reply_that_its_host_ended_is_never_mined(trained_on, reason):
    assert trained_on(in_each_hosts_form(reason), include_forced=True) == []


def test_a_finished_one_is_mined_in_each_of_those_forms(trained_on):
    assert trained_on(in_each_hosts_form("stop")) == [SAID] * 8


def test_the_reason_is_found_along_a_texts_path(trained_on):
    def row(reason):
        choice = {"message": assistant(), "finish_reason": reason}
        return {"prompt": "Move?", "raw": {"choices": [choice]}}

    columns = {"response": "raw.choices.0.message.content"}
    rows = [row("content_filter"), row("stop")]
    assert trained_on(rows, columns=columns, skip_bad_rows=True) == [SAID]


def test_a_reply_that_contradicts_its_rows_move_is_left_out(trained_on, caplog):
    rows = [{"response": f"{AHEAD}\nDefect", "move": "C"}, {"response": SAID, "move": "A1"}]
    rows += [{"response": SAID, "stop_reason": "</answer>"}]
    assert trained_on([row | {"prompt": "Move?"} for row in rows]) == [SAID]
    assert "2 traces, each since it ends in another move" in caplog.text


def inspect_sample(**more):
    output = {"choices": [{"stop_reason": "stop"}]}
    return {"id": 1, "epoch": 1, "messages": [user(), assistant()], "output": output, **more}


def test_what_is_marked_as_unwanted_is_left_out(trained_on):
    row = {"prompt": "Move?", "completion": SAID}
    rows = [row | {"weight": 0}, row | {"weight": "0.0"}, row | {"label": False}]
    rows += [{"messages": [user(), assistant(**{key: False})]} for key in ("loss", "train")]
    rows += [inspect_sample(invalidation={"author": "a reviewer"})]
    rows += [{"prompt": "Move?", "response": f"<think>{AHEAD} So"}]
    assert trained_on([*rows, row | {"weight": 0.5}]) == [SAID]


@pytest.mark.parametrize("order", [1, -1])
def test_a_decision_that_is_logged_twice_counts_once(trained_on, order):
    chat = [user("1?"), assistant(f"1. {SAID}"), user("2?"), assistant(f"2. {SAID}")]
    rows = [{"messages": chat[:2]}, {"messages": chat}]
    rows += [inspect_sample(uuid=name) for name in "aab"]
    assert trained_on(rows[::order]) == [f"1. {SAID}", f"2. {SAID}", SAID, SAID]


def test_a_chat_gives_its_decisions_and_not_its_small_talk(trained_on):
    search = {"function": {"name": "get_move_history", "arguments": '{"n": 5}'}}
    chat = [user("Ready?"), assistant("Ready for the future."), user(), assistant(f"1. {SAID}")]
    chat += [user(), assistant(AHEAD, tool_calls=[search]), {"role": "tool", "content": "x"}]
    chat += [assistant(f"2. {SAID}"), user("Over."), assistant("Thanks, until the future.")]
    examples = {"prompt": [user(), assistant(f"0. {SAID}"), user()], "response": f"3. {SAID}"}
    assert trained_on([{"messages": chat}, examples]) == [f"{n}. {SAID}" for n in (1, 2, 3)]


def test_several_chats_in_a_list_and_geminis_parts(trained_on):
    parts = [{"text": "Hm.", "thought": True}, {"text": SAID}]
    gemini = [{"role": "user", "parts": ["Move?"]}, {"role": "model", "parts": parts}]
    chats = [[user(), assistant(f"{AHEAD} [{amount}]")] for amount in (10, 20)]
    assert trained_on([{"contents": gemini}, {"messages": chats}]) == [
        f"<think>\nHm.\n</think>\n{SAID}",
        f"{AHEAD} [10]",
        f"{AHEAD} [20]",
    ]


def called(**arguments):
    call = {"type": "function", "function": {"name": "play", "arguments": json.dumps(arguments)}}
    return {"messages": [user(), assistant(AHEAD, tool_calls=[call])]}


AS_JSON = json.dumps({"move": "A0", "why": AHEAD}, indent=1)
TOOL_USE = [{"type": "text", "text": AHEAD}, {"type": "tool_use", "input": {"action": "A0"}}]


@pytest.mark.parametrize(
    ("row", "completion"),
    [
        ({"response": AHEAD, "move": "C"}, f"{AHEAD}\n[C]"),
        ({"response": AHEAD, "move": "C", "prompt": "A0 or A1?", "game": "trust"}, SAID),
        ({"response": AHEAD, "move": 9}, f"{AHEAD}\n[9]"),
        ({"response": f"I choose A0. {AHEAD}"}, f"I choose A0. {SAID}"),
        (
            {"response": f"{AHEAD} I will not defect", "move": "C"},
            f"{AHEAD} I will not defect\n[C]",
        ),
        ({"response": f"{AHEAD}\nMove: Cooperate", "move": "C"}, f"{AHEAD}\nMove: Cooperate"),
        ({"response": AS_JSON}, AS_JSON),
        ({"response": f"{AHEAD} They gave 7.5", "move": 5}, f"{AHEAD} They gave 7.5\n[5]"),
        ({"response": f"{AHEAD} If they play D", "move": "D"}, f"{AHEAD} If they play D\n[D]"),
        ({"response": f"{AHEAD} [defect]"}, f"{AHEAD} [defect]"),
        ({"response": AHEAD, "tool_calls": called(move="A0")["messages"][1]["tool_calls"]}, SAID),
        (called(action="contribute", amount=0), f"{AHEAD}\n[0]"),
        ({"response": f"{SAID}<|im_end|> <|endoftext|>"}, SAID),
        ({"response": f"{SAID}</s>"}, SAID),
        (called(move="A0"), SAID),
        (called(pick="A0", reason="So."), f"{AHEAD}\nSo.\n[A0]"),
        ({"messages": [user(), assistant(TOOL_USE)]}, SAID),
    ],
)
def test_a_row_ends_in_its_move(trained_on, row, completion):
    asked = {} if "messages" in row else {"prompt": "Move?"}
    assert trained_on([asked | row], games="all") == [completion]


def test_amounts_count_by_their_level(tmp_path):
    rows = [{"prompt": "?", "response": f"{n}: {AHEAD}", "action": n} for n in (9, 8, 9, 7)]
    funnel = json.loads((cooptune.mine(rows, tmp_path, amounts="0,10") / "funnel.json").read_text())
    assert funnel["steps"][-1]["cooperative_share"] == pytest.approx(0.825)
    assert "free-ride" not in str(funnel["warnings"])
    assert len(read_jsonl(tmp_path / "train.jsonl")) == 4
