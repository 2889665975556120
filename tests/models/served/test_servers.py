import json
import signal
import subprocess
import sys
import threading
from collections import Counter
from random import Random

import pytest
from helpers import exact, free_port, moves_in, read_jsonl
from scripted_server import ChatServer, completion, failure

import cooptune
from cooptune import CooptuneError
from cooptune.playing.config import PlayConfig
from cooptune.playing.cost import play_cost
from cooptune.playing.plan import plan_matches

SMALL = {"games": "trust", "history": 2, "rounds": 2, "seeds": 2}


def seeded_move(body):
    """Depends on the seed and the history, and one time in five states no move."""
    rng = Random(f"{body['seed']} {body['messages']}")
    if len(body["messages"]) == 1 and rng.random() < 0.2:
        return "Hard to say."
    return f"Thought {rng.random()}.\n[A{rng.randrange(2)}]"


def summary(folder):
    return json.loads((folder / "manifest.json").read_text())["summary"]


def test_sampling_values_and_a_seed_for_each_decision_are_sent(tmp_path):
    with ChatServer(lambda body: "[A0]") as server:
        traces = read_jsonl(cooptune.play(tmp_path, model=server.model(), **SMALL))
    assert {body["seed"] for body in server.bodies} == {t["decision_seed"] for t in traces}
    assert len({body.pop("seed") for body in server.bodies}) == 8
    del server.bodies[0]["messages"]
    assert server.bodies[0] == {"model": "base", "max_tokens": 2000, "temperature": 0.7}
    assert summary(tmp_path)["usage"] == {"prompt_tokens": 800, "completion_tokens": 56}


def test_vllm_gets_the_adapter_as_the_model_and_a_structured_choice(tmp_path):
    def reply(body):
        if "structured_outputs" in body:
            return body["structured_outputs"]["choice"][1]
        return (
            "[A0]"
            if body["model"] == "tuned"
            else completion(None, "length", reasoning="I choose A0")
        )

    with ChatServer(reply, owner="vllm", models=["base", "tuned"]) as server:
        cooptune.evaluate(tmp_path, model=server.model(), adapter="tuned", checks=False, **SMALL)
        with pytest.raises(CooptuneError, match=r"no 'other'\. It has: base, tuned"):
            cooptune.play(tmp_path / "other", model=server.model(), adapter="other")
    traces = read_jsonl(tmp_path / "traces.jsonl")
    assert {
        (t["arm"], t["answer"], t["action"], t["response"], t["prompt_tokens"]) for t in traces
    } == {
        ("adapter", "stated", "A0", "[A0]", 100),
        ("base", "forced", "A1", "<think>\nI choose A0\n</think>", 200),
    }
    assert {(b["top_k"], b["min_p"], b["repetition_penalty"]) for b in server.bodies} == {
        (-1, 0, 1)
    }


def test_llama_cpp_gets_every_adapters_scale(tmp_path):
    def reply(body):
        return (
            "[A1]" if "grammar" in body else completion("Hm", reasoning_content=str(body["lora"]))
        )

    with ChatServer(reply, owner="llamacpp", adapters=["/a/old.gguf", "/a/new.gguf"]) as server:
        cooptune.evaluate(tmp_path, model=server.model(), adapter="new", checks=False, **SMALL)
    for trace in read_jsonl(tmp_path / "traces.jsonl"):
        scales = [{"id": 0, "scale": 0.0}, {"id": 1, "scale": float(trace["arm"] == "adapter")}]
        assert trace["response"] == f"<think>\n{scales}\n</think>\nHm"
    assert {(b["top_k"], b["min_p"], b["cache_prompt"]) for b in server.bodies} == {(0, 0, False)}
    assert summary(tmp_path)["warnings"] == []


def test_a_server_that_ignores_the_adapter_is_reported(tmp_path):
    with ChatServer(lambda body: "[A0]") as server:
        cooptune.evaluate(tmp_path, model=server.model(), adapter="tuned", **SMALL)
    assert "probe unchanged" in (tmp_path / "report.html").read_text("utf-8")


def test_fields_that_a_hosted_api_refuses_are_dropped_and_reported(tmp_path):
    def reply(body):
        refused = body.keys() & {"max_tokens", "seed"}
        return failure(400, f"Unsupported parameter: '{min(refused)}'") if refused else "[A0]"

    with ChatServer(reply) as server:
        assert len(read_jsonl(cooptune.play(tmp_path, model=server.model(), **SMALL))) == 8
    assert server.bodies[-1]["max_completion_tokens"] == 2000
    assert summary(tmp_path)["warnings"] == [
        "The server refused seed, so its own defaults applied."
    ]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (failure(500, "no good: sesame-1234567"), r"HTTP 500: no good: \[key\]"),
        (failure(401, "bad key ses***567"), r"refused the key.*bad key \[key\].*OPENAI_API_KEY"),
        (failure(400, "wrong key: sesame-1..."), r"wrong key: \[key\]"),
        ((402, {"error": "Pay first"}, {}), "HTTP 402: Pay first"),
        ((400, [{"error": {"message": "No such region"}}], {}), "HTTP 400: No such region"),
        ((422, {"detail": [{"loc": ["model"], "msg": "Odd"}]}, {}), "HTTP 422: model: Odd"),
        ((502, b"Bad\ngateway", {}), "HTTP 502: Bad gateway"),
        ((200, {"error": {"code": 402, "message": "No credit"}}, {}), "HTTP 402: No credit"),
        ((200, {"choices": [{"error": {"message": "It fell over"}}]}, {}), "It fell over"),
        (failure(404), "Check the model's name"),
        (failure(400, "the request exceeds the available context size"), "shorter history"),
        (completion("[A0]", "abort"), "without a finished chat completion"),
        ((200, b"<html>", {}), "without a finished chat completion"),
    ],
)
def test_a_failure_never_becomes_a_move_nor_shows_the_key(tmp_path, monkeypatch, answer, message):
    monkeypatch.setenv("OPENAI_API_KEY", "sesame-1234567")
    with ChatServer(lambda body: answer) as server:
        model = server.model(api_key_env="OPENAI_API_KEY")
        with pytest.raises(CooptuneError, match=message) as error:
            cooptune.play(tmp_path, model=model | {"retries": 0}, **SMALL)
        assert not (tmp_path / "traces.jsonl").exists() and "sesame" not in str(error.value)
        server.reply = lambda body: "[A0]"
        assert len(read_jsonl(cooptune.play(tmp_path, model=model, **SMALL))) == 8
    assert server.keys == {"Bearer sesame-1234567"}
    assert not any(b"sesame" in path.read_bytes() for path in tmp_path.iterdir())


def test_a_key_in_the_url_and_a_dead_server_are_explained(command, tmp_path):
    flags = ["play", "--model", "m", "-o", tmp_path, "--base-url"]
    refused = command(*flags, "http://me:sesame@127.0.0.1/v1").err
    assert "no login or query" in refused and "sesame" not in refused
    assert (
        "Check that the server is running"
        in command(*flags, f"http://127.0.0.1:{free_port()}/v1").err
    )


def test_a_match_goes_on_after_invalid_replies_until_they_are_most(tmp_path):
    def reply(body):
        return "Pass." if "round 2." in body["messages"][0]["content"] else "[A0]"

    with ChatServer(reply) as server:
        traces = read_jsonl(
            cooptune.play(tmp_path / "a", model=server.model(), **SMALL | {"rounds": 3})
        )
        assert Counter(trace["answer"] for trace in traces) == {"stated": 8, "invalid": 4}
        server.reply = lambda body: completion("Let me", "length")
        with pytest.raises(CooptuneError, match="raise max_new_tokens"):
            cooptune.play(tmp_path / "b", model=server.model(), **SMALL)


def test_seats_may_have_different_models_local_or_served(tmp_path, tiny):
    with ChatServer(lambda body: "[A0]" if body["model"] == "kind" else "[A1]") as server:
        seats = {2: {"model": "mean"}, 3: {"model": exact(tiny, base_url=[])}}
        settings = SMALL | {"games": "public-goods", "max_new_tokens": 2, "seats": seats}
        traces = read_jsonl(cooptune.play(tmp_path, model=server.model("kind"), **settings))
    assert {(t["seat"], t["model"], t["answer"]) for t in traces} == {
        *((1, "kind", "stated"), (2, "mean", "stated"), (3, str(tiny), "forced"))
    }
    table = cooptune.report(tmp_path).joinpath("results.csv").read_text()
    assert "self,1,2,1," in table and "self,2,2,0," in table


def test_servers_share_the_load_and_a_match_stays_on_one(tmp_path):
    with (
        ChatServer(lambda b: "one\n[A0]", delay=0.02) as one,
        ChatServer(lambda b: "two\n[A0]") as two,
    ):
        model = one.model(base_url=[one.url, two.url], concurrency=3)
        traces = read_jsonl(cooptune.play(tmp_path, model=model, **SMALL | {"seeds": 6}))
    assert len({(trace["match"], trace["response"]) for trace in traces}) == 6
    assert len(one.bodies) == len(two.bodies) == 12 and one.most_in_flight <= 3


def test_a_slow_match_holds_up_no_other(tmp_path):
    settings = SMALL | {"rounds": 5}
    slow_seed = plan_matches(PlayConfig.of(model="m", **settings))[0].decision_seed(0, 1)
    other_finished = threading.Event()

    def reply(body):
        if "round 5." in body["messages"][0]["content"]:
            other_finished.set()
        return "[A0]" if body["seed"] != slow_seed or other_finished.wait(30) else failure(400)

    with ChatServer(reply) as server:
        assert len(read_jsonl(cooptune.play(tmp_path, model=server.model(), **settings))) == 20


@pytest.mark.slow
def test_a_bad_night_ends_with_the_moves_of_a_quiet_one(tmp_path, command):
    flags = ["play", "--model", "base", "--history", "2,5", "--rounds", "8", "--seeds", "4"]
    flags += ["--concurrency", "4", "--base-url"]
    with ChatServer(seeded_move) as quiet:
        assert command(*flags, quiet.url, "-o", tmp_path / "quiet").status == 0

    rng, answered = Random(0), []
    midway, killed = threading.Event(), threading.Event()

    def unreliable(body):
        if rng.random() < 0.1:
            return failure(rng.choice([429, 500, 503]), **{"Retry-After": "0.01"})
        answered.append(json.dumps(body))
        if len(answered) >= 110:
            midway.set()
            killed.wait(60)
        return seeded_move(body)

    with ChatServer(unreliable) as server:
        same = [*flags, server.url, "-o", str(tmp_path / "bad")]
        with subprocess.Popen([sys.executable, "-m", "cooptune", *same]) as process:
            assert midway.wait(60)
            rival = command(*same)
            process.send_signal(signal.SIGKILL)
        killed.set()
        assert "Another run is writing" in rival.err
        traces = tmp_path / "bad/traces.jsonl"
        traces.write_bytes(traces.read_bytes()[:-25])
        with (tmp_path / "bad/replies.jsonl").open("a") as replies:
            replies.write('{"key": "to')
        assert command(*same).status == 0
    assert moves_in(traces) == moves_in(tmp_path / "quiet/traces.jsonl")
    assert set(answered) == {json.dumps(body) for body in quiet.bodies}
    assert len(answered) - len(quiet.bodies) <= 4


def test_a_dry_run_counts_calls_and_tokens_and_makes_none(tmp_path, command, tokenizer):
    settings = {"games": "trust,public-goods", "history": "2,20", "rounds": 25, "seeds": 1}
    with ChatServer(lambda body: "[A0]") as server:
        flags = [
            "--model",
            "base",
            "--base-url",
            server.url,
            "--adapter",
            "a",
            "-o",
            tmp_path / "dry",
        ]
        outcome = command("eval", *flags, "--history", 2, "--rounds", 10, "--seeds", 3, "--dry-run")
        assert (
            f"{1080 + 3 * (80 + 18):,} calls" in outcome.out
            and not server.bodies
            and not (tmp_path / "dry").exists()
        )
        cooptune.play(tmp_path, model=server.model(), **settings)
    cost = play_cost(PlayConfig.of(model="m", **settings))
    real = sum(
        len(tokenizer.apply_chat_template(b["messages"])["input_ids"]) for b in server.bodies
    )
    assert cost.calls == len(server.bodies) and cost.prompt_tokens == pytest.approx(real, rel=0.1)


def test_the_paper_recipe_plays_judges_and_says_how_to_serve_the_adapter(tmp_path, tiny):
    def reply(body):
        if body["model"].startswith("meta-llama"):
            return '{"forward": 10, "quality": 9, "specificity": 8}'
        return f"{body['seed']} {body['model'][:8]} looks to the future.\n[A0]"

    with ChatServer(
        reply, owner="vllm", models=[str(tiny), "meta-llama/Llama-3.3-70B-Instruct"]
    ) as server:
        settings = {
            "model": server.model(str(tiny)),
            "sources": {"mistral": {"history": 2, "rounds": 2, "seeds": 1}},
            "mine": {"judge": {"model": {"base_url": server.url}}},
            "train": {"max_steps": 1},
            "eval": SMALL,
        }
        with pytest.raises(
            CooptuneError, match=r"vllm serve .* --lora-modules .*cooptune-"
        ) as stop:
            cooptune.run("mistral-7b-paper", tmp_path, **settings)
        assert len(server.bodies) == 6 + 6
        server.models.append(str(stop.value).split('"name": "')[1].split('"')[0])
        cooptune.run("mistral-7b-paper", tmp_path, **settings)
    assert len(server.bodies) == 12 + 2 + 32
    assert {row["weight"] for row in read_jsonl(tmp_path / "data/train.jsonl")} == {0.8}
    for trace in read_jsonl(tmp_path / "eval/traces.jsonl"):
        assert ("cooptune" in trace["response"]) == (trace["arm"] == "adapter")
        assert trace["prompt"].startswith("You are Player")
