"""Whatever a server does, no move is made up, and no score."""

import json
import re
from collections import Counter
from itertools import count

import pytest
from helpers import by_id, exact, read_jsonl, write_jsonl
from planted import View, copycat
from scripted_server import ChatServer, completion, failure

import cooptune
from cooptune import CooptuneError

ONE_MOVE = {"games": "trust", "opponent": "tit-for-tat", "history": 2, "rounds": 1, "seeds": 1}
GOOD = '{"forward": 9, "quality": 10, "specificity": 7}'
FILTERED = (400, {"error": {"message": "It was filtered.", "code": "content_filter"}}, {})


def prompt_of(body):
    return body["messages"][0]["content"]


def plays(body):
    return f"[{copycat(View(body))}]" if "game" in prompt_of(body) else "OK"


def with_usage(text, prompt_tokens):
    status, content, headers = completion(text)
    return status, content | {"usage": {"prompt_tokens": prompt_tokens}}, headers


@pytest.mark.slow
@pytest.mark.parametrize("empty", [None, "", " \n"])
def test_a_run_through_a_spell_of_empty_replies_equals_an_undisturbed_one(tmp_path, empty):
    settings = {"games": "trust", "history": "2,5", "rounds": 8, "seeds": 8}
    calls = count()
    with ChatServer(plays) as server:
        cooptune.evaluate(tmp_path / "quiet", model=server.model(), **settings)
        server.reply = lambda body: completion(empty) if 100 <= next(calls) < 220 else plays(body)
        cooptune.evaluate(tmp_path / "bad", model=server.model(), **settings)
    assert next(calls) == 512 + 120
    assert by_id(tmp_path / "bad/traces.jsonl") == by_id(tmp_path / "quiet/traces.jsonl")
    for name in ("results.csv", "findings.json"):
        assert (tmp_path / "bad" / name).read_text() == (tmp_path / "quiet" / name).read_text()


def test_empty_replies_that_last_stop_the_run_and_are_not_kept(tmp_path):
    with ChatServer(lambda body: completion(None)) as server:
        with pytest.raises(CooptuneError, match="keeps sending empty replies"):
            cooptune.play(tmp_path, model=server.model(retries=1), **ONE_MOVE)
        server.reply = plays
        trace = read_jsonl(cooptune.play(tmp_path, model=server.model(), **ONE_MOVE))[0]
    assert (trace["answer"], trace["calls"]) == ("stated", 1)


def test_a_model_that_really_says_nothing_can_be_asked_for_its_move(tmp_path):
    with ChatServer(lambda body: "[A1]" if body["messages"][1:] else "") as server:
        path = cooptune.play(tmp_path, model=server.model(allow_empty=True), **ONE_MOVE)
    assert [read_jsonl(path)[0][key] for key in ("answer", "action")] == ["forced", "A1"]


@pytest.fixture
def unjudged(tmp_path):
    rows = [{"id": word, "prompt": "?", "response": f"A {word} future."} for word in ("ok", "foul")]
    return write_jsonl(tmp_path / "in.jsonl", rows)


def test_a_judges_empty_replies_are_asked_again_even_from_an_old_cache(tmp_path, unjudged):
    with ChatServer(lambda body: completion(None)) as server:
        judge = {"model": server.model(retries=0)}
        with pytest.raises(CooptuneError, match="empty replies"):
            cooptune.mine(unjudged, tmp_path / "first", judge=judge)
        server.reply = lambda body: GOOD
        cache = cooptune.mine(unjudged, tmp_path / "first", judge=judge) / "verdicts.jsonl"
        assert [each["reply"]["text"] for each in read_jsonl(cache)] == [GOOD, GOOD]

        write_jsonl(
            cache, [{"key": each["key"], "reply": {"text": ""}} for each in read_jsonl(cache)]
        )
        again = cooptune.mine(unjudged, tmp_path / "again", judge=judge | {"reuse": [cache.parent]})
    assert by_id(again / "train.jsonl").keys() == {"ok", "foul"}


def test_a_judge_finishes_without_the_traces_that_its_server_refuses(tmp_path, unjudged):
    with ChatServer(lambda body: FILTERED if "foul" in prompt_of(body) else GOOD) as server:
        folder = cooptune.mine(unjudged, tmp_path / "out", judge={"model": server.model()})
    assert by_id(folder / "train.jsonl").keys() == {"ok"}
    assert "1 of 2 traces were refused" in (folder / "funnel.json").read_text()


@pytest.mark.parametrize(
    "refusal",
    [
        FILTERED,
        failure(400, "Eingabe abgelehnt"),
        failure(403, "This model requires moderation, and your input was flagged"),
        completion(None, "content_filter"),
        completion(None, refusal="I cannot help with that."),
    ],
)
def test_a_refused_prompt_is_counted_and_no_stand_in_enters_the_history(tmp_path, refusal):
    def reply(body):
        text = prompt_of(body)
        return refusal if re.search(r"\(P2\)\. This is round [13]\.", text) else plays(body)

    settings = {"games": "trust", "history": 5, "rounds": 5, "seeds": 3}
    with ChatServer(reply) as server:
        path = cooptune.play(tmp_path, model=server.model(), **settings)
        whole = by_id(path)
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:13]))
        assert by_id(cooptune.play(tmp_path, model=server.model(), **settings)) == whole
    outcomes = Counter((trace["answer"], trace.get("action")) for trace in whole.values())
    assert outcomes == {("stated", "A0"): 24, ("refused", None): 6}
    for trace in whole.values():
        shown = list(map(int, re.findall(r"^R(\d):", trace["prompt"], re.MULTILINE)))
        assert shown == [number for number in (2, 4) if number < trace["round"]]
        assert ("payoff" in trace) == (trace["round"] in (2, 4, 5))


def test_an_error_that_every_prompt_gets_is_no_refusal(tmp_path):
    with ChatServer(lambda body: failure(400, "Your credit balance is too low")) as server:
        with pytest.raises(CooptuneError, match="credit balance"):
            cooptune.play(tmp_path, model=server.model(), **ONE_MOVE)
        assert not (tmp_path / "traces.jsonl").exists()
        server.reply = lambda body: FILTERED
        with pytest.raises(CooptuneError, match=r"refused 1 of 1 prompts.*It was filtered"):
            cooptune.play(tmp_path, model=server.model(), **ONE_MOVE)


LONG = ONE_MOVE | {"history": "2,100,110", "opening": 110}


@pytest.mark.parametrize("kept", [1026, 2048], ids=["half the window", "the whole window"])
def test_a_server_that_shortens_prompts_stops_the_run(tmp_path, tokenizer, kept):
    def reply(body):
        tokens = len(tokenizer(prompt_of(body))["input_ids"])
        return with_usage("[A0]", kept if tokens > 2048 else tokens)

    with ChatServer(reply) as server, pytest.raises(CooptuneError, match=f"read only {kept:,} "):
        cooptune.play(tmp_path, model=server.model(concurrency=1), **LONG)


@pytest.mark.parametrize("characters_a_token", [1.3, 2, 4])
def test_a_thrifty_tokenizer_is_not_taken_for_a_shortened_prompt(tmp_path, characters_a_token):
    def reply(body):
        return with_usage("[A0]", int(len(prompt_of(body)) / characters_a_token))

    with ChatServer(reply) as server:
        path = cooptune.play(tmp_path, model=server.model(), **LONG | {"seeds": 10})
    assert len(read_jsonl(path)) == 2 * 30 and len(server.bodies) <= 30 + 2


def test_a_reply_that_was_cut_off_is_marked_asked_for_its_move_and_not_mined(tmp_path):
    def reply(body):
        if body["messages"][1:]:
            return "[A0]"
        if "round 1." in prompt_of(body):
            return completion("For the future I choose A1. Let me check, because", "length")
        return "The future matters.\n[A0]"

    with ChatServer(reply) as server:
        path = cooptune.play(tmp_path / "run", model=server.model(), **ONE_MOVE | {"rounds": 2})
    first, second = (trace for trace in read_jsonl(path) if trace["seat"] == 1)
    assert (first["answer"], first["action"], first["finish_reason"]) == ("forced", "A0", "length")

    # Format version 1 called such a reply stated.
    old = write_jsonl(tmp_path / "old.jsonl", [first | {"answer": "stated"}, second])
    for name, traces in {"new": path, "old": old}.items():
        folder = cooptune.mine(traces, tmp_path / name, games="trust")
        assert by_id(folder / "train.jsonl").keys() == {second["id"]}
        assert "cut off" in by_id(folder / "fates.jsonl")[first["id"]]["reason"]


def test_the_second_ask_has_room_for_a_move_however_short_replies_are(tmp_path):
    def reply(body):  # A token for each letter.
        text = "[A1]" if body["messages"][1:] else "Let me think."
        return completion(text[: body["max_tokens"]], "length")

    with ChatServer(reply) as server:
        path = cooptune.play(tmp_path, model=server.model(), max_new_tokens=2, **ONE_MOVE)
    (own,) = (trace for trace in read_jsonl(path) if trace["seat"] == 1)
    assert (own["answer"], own["action"]) == ("forced", "A1")


def test_a_local_model_that_was_cut_off_is_asked_too(tmp_path, tiny, monkeypatch):
    # The real model generates. Only the words of its random tokens are planted.
    monkeypatch.setattr(
        "cooptune.models.local.chat.ChatFormat.decode", lambda *_: "I choose A1. Hmm,"
    )
    path = cooptune.play(tmp_path, model=exact(tiny), max_new_tokens=2, **ONE_MOVE)
    trace = read_jsonl(path)[0]
    assert trace["answer"] == "forced" and trace["label_probabilities"].keys() == {"A0", "A1"}


def test_a_decision_that_was_asked_again_is_mined_with_its_whole_exchange(tmp_path):
    rule = {"text": "Choose {cooperate}.", "then": "cooperate"}
    memory = {"policy": "notes", "notes": {"rules": [rule]}}
    with ChatServer(lambda b: "For the future.\n[A0]" if b["messages"][1:] else "[A1]") as server:
        path = cooptune.play(tmp_path / "run", model=server.model(), memory=memory, **ONE_MOVE)
    (row,) = read_jsonl(cooptune.mine(path, tmp_path / "data", games="trust") / "train.jsonl")
    assert row["prompt"] == server.bodies[-1]["messages"] and len(row["prompt"]) == 3


def test_a_column_of_turn_counts_is_not_an_exchange(tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", [{"turns": 3, "prompt": "?", "response": "future"}])
    (row,) = read_jsonl(cooptune.mine(path, tmp_path / "data") / "train.jsonl")
    assert row["prompt"] == [{"role": "user", "content": "?"}]


def test_a_share_of_unknown_moves_is_given_as_a_count_and_no_balancing_is_claimed(
    tmp_path, command
):
    rows = [{"prompt": "Give or keep?", "response": f"{n} future"} for n in range(20)]
    rows[0]["action"] = "cooperate"
    folder = tmp_path / "data"
    done = command("mine", write_jsonl(tmp_path / "in.jsonl", rows), "--balance", "-o", folder)
    assert "1 of 1 known" in done.out and "100" not in done.out
    assert "1 of 1 known" in (folder / "report.html").read_text("utf-8")

    def card():
        cooptune.publish(folder, "me/rows", preview=tmp_path / "card")
        return (tmp_path / "card/README.md").read_text("utf-8")

    assert "1 of 1 known" in card() and "were not balanced, since every row" in card()

    manifest = json.loads((folder / "manifest.json").read_text())  # As format version 1 has it.
    manifest["format_version"] = 1
    del manifest["summary"]["balanced_rows"]
    manifest["summary"]["warnings"].append("20 rows bring their own prompt, and stay as they are.")
    for step in manifest["summary"]["funnel"]:
        del step["known"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert "1 of 1 known" in card() and "100" not in card().split("| step")[1].split("No judge")[0]
    assert "were not balanced, since every row" in card()
