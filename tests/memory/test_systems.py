"""Mem0, A-MEM and LightMem, with the real encoder, and Mem0 through its real package."""

import json
import socket
from contextlib import closing
from random import Random

import pytest
from helpers import read_jsonl
from hypothesis import given
from hypothesis import strategies as st
from scripted_server import ChatServer
from staged import reply_to, systems_reply

import cooptune
from cooptune import CooptuneError, ModelConfig
from cooptune.memory.config import METHODS, SYSTEMS, SystemConfig
from cooptune.memory.systems.interface import as_text
from cooptune.memory.systems.lightmem import compressed
from cooptune.memory.systems.registry import open_system
from cooptune.memory.systems.verbatim import MemoryBank
from cooptune.models.asking import Asker
from cooptune.models.hosts import host_of
from cooptune.models.interface import Request, user_message
from cooptune.models.scheduler import Scheduler
from cooptune.playing.config import PlayConfig
from cooptune.playing.cost import play_cost

pytestmark = pytest.mark.network


def written(name, texts, replies, *, rest=True, **settings):
    """The system after these texts, its `Asker`, and what the server was sent."""
    system, replies = open_system(name, SystemConfig(**settings)), list(replies)

    def task():
        for at, text in enumerate(texts):
            yield from system.write(ask, user_message(text), at)
        if rest:
            yield from system.rest(ask)

    with (
        ChatServer(lambda body: json.dumps(replies.pop(0))) as server,
        closing(host_of(ModelConfig(**server.model())).start()) as model,
    ):
        ask, scheduler = Asker(model, Request("k", [], 0, 99)), Scheduler()
        scheduler.start(task())
        scheduler.run()
    assert not replies
    return system, ask, [body["messages"] for body in server.bodies]


def facts(*texts):
    return {"memory": [{"id": "0", "text": text, "attributed_to": "user"} for text in texts]}


def test_mem0_extracts_facts_and_reaches_only_the_named_model(monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "not-a-key")
    monkeypatch.setenv("MEM0_TELEMETRY", "True")
    hosts, look_up = set(), socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        hosts.add(host)
        assert host == "127.0.0.1"
        return look_up(host, *arguments, **options)

    from cooptune.models.encoder import sentence_vector

    sentence_vector(SystemConfig().encoder, "")  # Its download is the one other connection.
    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    cat, job = "User has a cat named Miso", "User works as a night nurse"
    texts = ["My cat Miso sleeps all day.", "Miso is up when I nurse at night."]
    system, ask, sent = written("mem0", texts, [facts(cat), facts(cat, job)])
    assert system.recall("What pet do I own?", 1) == [cat]
    assert system.recall("User: cat, nurse", 5) == [cat, job]  # The package dropped the repeat.

    from mem0.configs.prompts import ADDITIVE_EXTRACTION_PROMPT
    from mem0.memory import telemetry

    assert sent[0][0]["content"] == ADDITIVE_EXTRACTION_PROMPT and cat in sent[1][1]["content"]
    assert (ask.calls, ask.prompt_tokens, ask.failed) == (2, 200, [])
    assert hosts == {"127.0.0.1"} and telemetry.client_telemetry.posthog is None
    monkeypatch.setattr(telemetry, "MEM0_TELEMETRY", True)
    with pytest.raises(CooptuneError, match="telemetry on"):
        open_system("mem0", SystemConfig()).recall("x", 1)


def described(context):
    return {"keywords": ["word"], "context": context, "tags": ["tag"]}


def test_amem_rewrites_a_neighbour_and_retrieves_along_links():
    rewrite = {"note": "N1", "context": "A former home.", "tags": ["past"]}
    system, _, sent = written(
        "a-mem",
        ["I live in Oslo.", "Tulips bloom in April.", "I have moved to Lima."],
        [
            described("Where they live."),
            described("Flowers."),
            {"links": [], "rewrites": []},
            described("Where they live now."),
            {"links": ["N1"], "rewrites": [rewrite]},
        ],
        neighbours=1,
    )
    assert "Oslo" in sent[-1][0]["content"] and "Tulips" not in sent[-1][0]["content"]
    assert system.recall("Who moved to Lima?", 1) == [
        "User: I live in Oslo. (Context: A former home.)",
        "User: I have moved to Lima. (Context: Where they live now.)",
    ]
    assert system.recall("tulips", 1) == ["User: Tulips bloom in April. (Context: Flowers.)"]


OLD, NEW = "The user lives in a flat in Oslo.", "The user lives in a flat in north Oslo."
ENTRIES = [{"entries": [OLD, "Tulips bloom in April."]}, {"entries": [NEW]}]
AT_ONCE = {"buffer_tokens": 1, "extract_tokens": 1}


@pytest.mark.parametrize(
    ("review", "first"),
    [
        ({"action": "delete", "text": ""}, []),
        ({"action": "update", "text": "They moved."}, ["They moved."]),
        ({"action": "keep", "text": ""}, [OLD]),
    ],
)
def test_lightmem_changes_an_entry_only_offline_and_only_for_a_newer_one(review, first):
    online, _, _ = written("lightmem", ["one", "two"], ENTRIES, rest=False, **AT_ONCE)
    assert online.recall("", 9) == [OLD, "Tulips bloom in April.", NEW]
    rested, _, sent = written("lightmem", ["one", "two"], [*ENTRIES, review], **AT_ONCE)
    assert rested.recall("", 9) == [*first, "Tulips bloom in April.", NEW]
    assert json.dumps({"entry": OLD, "newer": [NEW]}) in sent[-1][0]["content"]


def test_lightmem_takes_no_copy_of_its_data_for_an_update():
    copied = {"action": "update", "text": json.dumps({"entry": OLD, "newer": [NEW]})}
    system, ask, _ = written("lightmem", ["one", "two"], [*ENTRIES, *[copied] * 3], **AT_ONCE)
    assert system.recall("", 9)[0] == OLD and ask.failed == ["lightmem-update"]


def test_lightmem_compresses_and_gathers_topics_for_one_call():
    texts = ["My cat really likes the fish.", "My cat likes fish a lot.", "Rates rose in Japan."]
    _, _, ((asked,),) = written("lightmem", texts, [{"entries": []}])
    topics = json.loads(asked["content"].splitlines()[3])["topics"]
    assert topics == [
        ["User: My cat likes the fish.", "User: My cat likes fish lot."],
        ["User: Rates rose in Japan."],
    ]


@given(st.lists(st.sampled_from(["the", "not", "A0", "is", "cat\n"])), st.floats(0.1, 1))
def test_compression_keeps_its_share_and_every_word_that_matters(words, keep):
    left = compressed(" ".join(words), keep).split()
    assert len(left) >= keep * len(words) - 1e-5
    assert all(left.count(word) == words.count(word) for word in ("not", "A0"))


def test_memory_bank_forgets_at_its_rate_unless_a_message_is_recalled():
    def survivors(seed):
        bank = MemoryBank(as_text, None, Random(seed))
        for at, exchange in enumerate([["plum", "cat"], *[["cat"]] * 5]):
            list(bank.write(None, [{"role": "user", "content": each} for each in exchange], at))
        return bank.texts

    # The plum is recalled only when no cat is left, which is rare. It then has exp(-5 / 5) or so.
    assert 0.36 < sum("User: plum" in survivors(seed) for seed in range(600)) / 600 < 0.46


GAME = {"games": "trust", "opponent": "always-defect", "history": 8, "opening": 8, "seeds": 1}


def play(folder, policy, reply=systems_reply, rounds=5, budget=None, **memory):
    with ChatServer(reply) as server:
        memory |= {"policy": policy, "block": 3}
        settings = GAME | {"rounds": rounds, "memory": memory, "budget": budget or {}}
        result = cooptune.play(folder, model=server.model(), **settings)
    return [each for each in read_jsonl(result) if each["seat"] == 1], server.bodies


@pytest.mark.parametrize("name", SYSTEMS)
def test_in_a_game_it_stands_for_the_older_rounds_and_resumes_after_a_stop(name, tmp_path):
    whole, bodies = play(tmp_path / "whole", name)
    assert [len(each["history"]) for each in whole] == [2, 3, 4, 2, 3]
    assert "Memory: " in whole[0]["prompt"] and "Rounds 1 to 3" in whole[0]["prompt"]
    assert "Rounds 1 to 3" not in whole[-1]["prompt"] and "Rounds 7 to 9" in whole[-1]["prompt"]
    assert sum(each["calls"] for each in whole) == len(bodies) > 5
    assert sum(each["prompt_tokens"] for each in whole) == 100 * len(bodies)

    assert "R1:" not in whole[1]["prompt"]  # It has left the window, though its block has not.
    estimate = play_cost(
        PlayConfig.of(model="m", rounds=5, memory={"policy": name, "block": 3}, **GAME)
    )
    assert estimate.calls == pytest.approx(len(bodies), abs=3)

    for calls in (1, len(bodies) - 2):  # Within the first decision, and within a later write.
        with pytest.raises(CooptuneError, match="Stopped"):
            play(tmp_path / "stopped", name, budget={"calls": calls})
    resumed, later = play(tmp_path / "stopped", name)
    assert resumed == whole and len(later) == 2


@pytest.mark.parametrize("name", SYSTEMS)
def test_a_failed_write_counts_for_as_long_as_it_is_missed(name, tmp_path):
    def reply(body):
        writes_first = "Rounds 1 to 3" in json.dumps(body) and "response_format" in body
        is_a_later_call = any(word in json.dumps(body) for word in ("new_note", "Rounds 4 to 6"))
        return "..." if writes_first and not is_a_later_call else systems_reply(body)

    traces, _ = play(tmp_path, name, reply, rounds=8)
    assert [bool(each["memory"]["failed"]) for each in traces] == [n < 3 for n in range(8)]
    assert traces[0]["memory"]["refused"][0][1] == "it was not one whole JSON object"


@pytest.mark.parametrize("method", [each for each in METHODS[1:] if each != "memgate"])
@pytest.mark.parametrize("name", SYSTEMS)
def test_any_method_goes_over_any_system(name, method, tmp_path):
    def reply(body):
        return systems_reply(body, otherwise=reply_to)

    traces, bodies = play(tmp_path, name, reply, rounds=2, calibration=method)
    assert all(each["answer"] == "stated" and not each["memory"]["failed"] for each in traces)
    assert "Memory: " in bodies[-1]["messages"][0]["content"]
    assert traces[1]["memory"]["state"]["policy"]["through"] == 6
