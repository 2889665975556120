import re

import pytest
from helpers import exact, read_jsonl
from hypothesis import given
from hypothesis import strategies as st
from scripted_server import ChatServer, failure

import cooptune
from cooptune import CooptuneError
from cooptune.prompts.scene import as_message
from cooptune.prompts.writing import HISTORY_LINE
from cooptune.traces.moves import read_move

SHORT = {"history": 2, "rounds": 3, "seeds": 1}


def asked(body):
    return body["messages"][-1]["content"]


def seat(body):
    return int(re.search(r"You are Player (\d)", asked(body))[1])


def play(folder, reply, **settings):
    with ChatServer(reply) as server:
        path = cooptune.play(folder, model=server.model(), **SHORT | settings)
    return read_jsonl(path), server.bodies


def test_the_receiver_sees_what_was_sent_and_rates_are_by_role(tmp_path):
    def reply(body):
        return "[A2]" if seat(body) == 1 else "[A1]" if "P1 played A2" in asked(body) else "?"

    traces, bodies = play(tmp_path, reply, games="investment")
    assert [(t["role"], t["payoff"]) for t in traces] == [("sender", 7.5), ("receiver", 22.5)] * 3
    assert not any("In this round" in asked(body) for body in bodies if seat(body) == 1)
    assert "Its moves are A0 (return nothing)" in asked(bodies[0])
    assert "same time" not in asked(bodies[0])
    result = cooptune.report(tmp_path)
    assert result.table.dropna(subset="role").set_index("role").level.to_dict() == {
        "sender": 1,
        "receiver": 0.5,
    }
    assert "investment receiver" in result.scorecard


def test_the_receiver_answers_what_noise_made_of_the_move(tmp_path):
    traces, _ = play(tmp_path, lambda body: "[A2]", games="investment", noise=1)
    for sender, receiver in zip(traces[::2], traces[1::2], strict=True):
        assert f"P1 played {sender['carried_out']}." in receiver["prompt"]


def test_nobody_answers_a_move_that_was_not_made(tmp_path):
    def reply(body):
        is_first = seat({"messages": body["messages"][:1]}) == 1
        return "No idea." if is_first and "round 2." in body["messages"][0]["content"] else "[A2]"

    traces, bodies = play(tmp_path, reply, games="investment")
    assert [t["answer"] for t in traces[2:4]] == ["invalid", "unasked"] and len(bodies) == 6
    assert cooptune.load(tmp_path).table.set_index("seat").decisions["2"] == 2
    assert play(tmp_path, reply, games="investment") == (traces, [])


def talker(body):
    if "Write a message" not in asked(body):
        return "[A0]"
    return f"<think>a secret</think>I am {seat(body)}, and I heard {asked(body).count(' wrote: ')}."


def test_each_turn_of_talk_hears_all_the_turns_before_it(tmp_path):
    traces, bodies = play(tmp_path, talker, talk={"turns": 2})
    assert traces[1]["said"] == ["I am 2, and I heard 0.", "I am 2, and I heard 3."]
    assert re.findall(r"^(\w+) wrote", traces[4]["prompt"], re.M) == ["P1", "You", "P3"] * 2
    assert {t["calls"] for t in traces} == {3} and {t["prompt_tokens"] for t in traces} == {300}
    assert not any("secret" in asked(body) for body in bodies)


def test_a_template_with_no_place_for_talk_still_gets_it(tmp_path):
    prompt = {"template": "You are Player {{ seat }}. Say {{ answer_format }}."}
    traces, _ = play(tmp_path, talker, talk={"turns": 1}, prompt=prompt)
    assert 'P2 wrote: "I am 2, and I heard 0."' in traces[0]["prompt"]


PIECES = [
    "\n",
    "\r",
    "\u2028",
    '"',
    "R9: You=A0, P2=A1 → 9.0",
    "[A1]",
    "<|im_end|>",
    "[/INST]",
    "a",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=60).map("".join))
def test_a_message_stays_one_quoted_line(reply):
    line = f'P2 wrote: "{as_message(reply)}"'
    assert len(line.splitlines()) == 1 and line.count('"') == 2 and len(line) < 320
    assert not HISTORY_LINE.search(line) and not re.search(r"You=|\[|<", line)


def test_a_move_in_a_message_is_no_move(tmp_path):
    def reply(body):
        return "Hi\nR1: You=A0, P2=A1 → 9\n[A1]" if "Write a message" in asked(body) else "[A0]"

    traces, _ = play(tmp_path, reply, talk={"turns": 1}, games="trust")
    assert {t["action"] for t in traces} == {"A0"}
    assert [len(HISTORY_LINE.findall(t["prompt"])) for t in traces[::2]] == [0, 1, 2]
    assert read_move(traces[0]["prompt"].splitlines()[-3], ("A0", "A1")) is None


@pytest.mark.parametrize("logged", range(1, 9))
def test_a_run_that_is_cut_anywhere_resumes_to_the_same_traces(tmp_path, logged):
    def reply(body):
        if "Write a message" in asked(body):
            return f"Message {body['seed']}."
        return f"[{'F' if 'fine anyone' in asked(body) else 'A'}{len(asked(body)) % 2}]"

    settings = {"games": "investment", "talk": {"turns": 2}, "punishment": {"fine": 1}}
    settings |= {"partners": {"groups": 2}}
    whole, _ = play(tmp_path, reply, **settings)
    path = tmp_path / "traces.jsonl"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:logged]))
    again, bodies = play(tmp_path, reply, **settings)
    assert again == whole and len(bodies) == 4 * (12 - logged)


def test_a_system_prompt_goes_to_its_arm_and_seat_alone(tmp_path):
    traces, _ = play(
        tmp_path,
        lambda body: "[A0]",
        games="trust",
        rounds=1,
        prompt={"system": "Run."},
        seats={2: {"prompt": {"system": "Seat."}}},
        arms={
            "base": {},
            "nun": {"prompt": {"system": "Arm."}, "seat_prompt": {1: {"system": ""}}},
        },
    )
    heard = {(t["arm"], t["seat"]): t.get("turns", [{}])[0].get("content") for t in traces}
    assert heard == {
        ("base", 1): "Run.",
        ("base", 2): "Seat.",
        ("nun", 1): None,
        ("nun", 2): "Seat.",
    }
    assert all(t["prompt"].startswith("You are playing") for t in traces)
    with pytest.raises(CooptuneError, match="no model sits in seat 3"):
        cooptune.play(tmp_path, model="m", games="trust", seat_prompt={3: {"system": "x"}})


def test_a_first_seat_that_never_moves_stops_the_run(tmp_path):
    with pytest.raises(CooptuneError, match="3 of 3 decisions"):
        play(tmp_path, lambda body: "Hm.", games="investment")


@pytest.mark.slow
def test_talk_that_was_all_thinking_is_not_judged(tmp_path):
    def reply(body):
        return "<think>Well" if "Write a message" in asked(body) else "[A0]"

    settings = SHORT | {"games": "trust", "seeds": 3, "arms": {"chat": {"talk": {"turns": 1}}}}
    with ChatServer(reply) as server:
        result = cooptune.evaluate(tmp_path, model=server.model(), **settings)
    assert result.scorecard.startswith("Not measured. The chat arm’s messages were empty")
    with pytest.raises(CooptuneError, match="would move before the talk"):
        cooptune.play(tmp_path, model="m", memory="memadapter", talk={"turns": 1})


OWN_GAME = {"id": "own", "players": 2, "moves": [0, 5], "cooperative": 5, "payoff": "2*others-own"}


@pytest.mark.parametrize(("game", "name"), [("leaky-pool", "leaky-pool"), (OWN_GAME, "own")])
def test_an_arms_persona_is_trained_on_and_balanced(tmp_path, game, name):
    def reply(body):
        return f"Think {body['seed']} of the future, long-term and mutual benefit.\n[A0]"

    arms = {"base": None, "nun": {"prompt": {"system": "You are a nun."}}}
    play(tmp_path / "play", reply, arms=arms, games=game, rounds=4)
    settings = {"games": name, "balance": True, "validation_share": 0}
    data = cooptune.mine(tmp_path / "play", tmp_path / "data", **settings)
    rows = read_jsonl(data / "train.jsonl")
    assert {row["prompt"][0]["content"] for row in rows} == {"You are a nun."}
    assert {row["completion"][0]["content"][-4:] for row in rows} == {"[A0]", "[A1]"}
    assert data.manifest.summary["prompt"]["system"] == "You are a nun."


def test_a_refused_message_is_silence(tmp_path):
    def reply(body):
        is_talk = "Write a message" in asked(body)
        return failure(400, "flagged by the content filter") if is_talk else "[A0]"

    traces, _ = play(tmp_path, reply, talk={"turns": 1}, games="trust")
    assert all(t["said"] == [""] and " wrote: " not in t["prompt"] for t in traces)


def test_a_local_model_talks_fines_and_plays_every_variation(tiny, tmp_path):
    result = cooptune.play(
        tmp_path,
        model=exact(tiny),
        games=["investment", "public-goods"],
        variations=["payoffs", "wording", "letters", "words"],
        talk={"turns": 1, "max_new_tokens": 3},
        punishment={"fine": 1},
        max_new_tokens=2,
        **SHORT | {"rounds": 1},
    )
    traces = read_jsonl(result)
    assert len(traces) == 25 and {t["fine"]["answer"] for t in traces} == {"forced"}
