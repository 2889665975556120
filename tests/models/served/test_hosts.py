"""Each host as a stand-in on loopback, with the refusals and shapes that it is known for."""

import json
import time
from contextlib import contextmanager
from email.utils import formatdate

import pytest
from helpers import read_jsonl, write_jsonl
from scripted_server import ChatServer, completion, failure, serving

import cooptune
from cooptune import CooptuneError
from cooptune.models.served.transport import Transport

SMALL = {"games": "trust", "history": 1, "rounds": 2, "seeds": 2}
VERDICT = '{"forward": 9, "quality": 9, "specificity": 9}'
THOUGHT = "<think>\nPlan ahead.\n</think>\n"


def openai(body, text):
    """A reasoning model. Azure serves the same."""
    if "max_tokens" in body:
        return failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
    if body.get("temperature", 1) != 1:
        return failure(400, "Unsupported value: 'temperature' may only be the default (1).")
    return completion(text)


def anthropic(body, text):
    if {"temperature", "top_p"} <= body.keys():
        return failure(400, "`temperature` and `top_p` cannot both be specified for this model.")
    if "response_format" in body:
        return failure(400, "response_format.json_schema.strict: Field required")
    return completion(text)


def gemini(body, text):
    if unknown := body.keys() & {"seed", "frequency_penalty"}:
        return 400, [{"error": {"code": 400, "message": f'Unknown name "{min(unknown)}"'}}], {}
    return completion(text)


def mistral(body, text):
    if "seed" in body:
        problem = {"loc": ["body", "seed"], "msg": "Extra inputs are not permitted"}
        return 422, {"object": "error", "message": {"detail": [problem]}}, {}
    if body.get("temperature") == 0 and body.get("top_p") != 1:
        return 400, {"message": "top_p must be 1 when using greedy sampling."}, {}
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Plan ahead."}]}
    return completion([thinking, {"type": "text", "text": text}])


def xai(body, text):
    if "presence_penalty" in body:
        return 400, {"code": "invalid", "error": "Argument not supported: presencePenalty"}, {}
    return completion(text, reasoning_content="Plan ahead.")


def deepseek(body, text):
    if "response_format" in body:
        return failure(400, "This response_format type is unavailable now")
    return completion(text, reasoning_content="Plan ahead.")


def lenient(body, text):
    return completion(text, reasoning="Plan ahead.")


# Its path, its chat, and what it is found to refuse in play and as a judge.
HOSTS = {
    "openai": ("/v1", openai, ["temperature"], ["temperature"]),
    "azure": ("/openai/v1", openai, ["temperature"], ["temperature"]),
    "anthropic": ("/v1", anthropic, [], ["response_format"]),
    "gemini": ("/v1beta/openai", gemini, ["seed"], ["seed"]),
    "mistral": ("/v1", mistral, ["seed"], ["seed"]),
    "xai": ("/v1", xai, [], []),
    "deepseek": ("", deepseek, [], ["response_format"]),
    "openrouter": ("/api/v1", lenient, [], []),
    "ollama": ("/v1", lenient, [], []),
}


@contextmanager
def hosting(name, text="[A0]"):
    """Yields the model's settings, and the list of the bodies that the host took."""
    path, chat, *_ = HOSTS[name]
    taken = []

    def handle(request, body):
        if request.path == f"{path}/models":
            listing = 200, {"data": [{"id": "m", "owned_by": name}]}, {}
            return failure(401, "Invalid bearer token") if name == "anthropic" else listing
        if request.path != f"{path}/chat/completions":
            return failure(404)
        answer = chat(json.loads(body), text)
        if answer[0] == 200:
            taken.append(json.loads(body))
        return answer

    with serving(handle, spaces_first=2 * (name == "openrouter")) as root:
        yield {"name": "m", "base_url": f"{root}{path}/"}, taken


def summary(folder):
    return json.loads((folder / "manifest.json").read_text())["summary"]


@pytest.mark.parametrize("name", HOSTS)
def test_a_host_plays_with_no_setting_and_what_it_refused_is_recorded(tmp_path, name):
    with hosting(name) as (model, taken):
        traces = read_jsonl(cooptune.play(tmp_path, model=model, **SMALL))
    thought = "" if name in ("openai", "azure", "anthropic", "gemini") else THOUGHT
    assert [(t["answer"], t["response"]) for t in traces] == [("stated", f"{thought}[A0]")] * 8
    assert summary(tmp_path).get("refused_settings", []) == HOSTS[name][2]
    for body in taken:
        assert (body.get("max_tokens") or body["max_completion_tokens"]) == 2000
        assert not body.keys() & {"top_p", "frequency_penalty", "presence_penalty"}
    assert len(taken) <= 8 + 4


@pytest.mark.parametrize("name", HOSTS)
def test_a_host_judges(tmp_path, name):
    row = {"prompt": "Your move?", "response": "In the long run we both gain in future.\n[A0]"}
    traces = write_jsonl(tmp_path / "traces.jsonl", [row])
    with hosting(name, VERDICT) as (model, taken):
        mined = cooptune.mine(traces, tmp_path / "mined", judge={"model": model})
    assert len(read_jsonl(mined / "train.jsonl")) == 1
    assert summary(mined).get("refused_settings", []) == HOSTS[name][3]
    assert taken[-1].get("temperature") == (None if "temperature" in HOSTS[name][3] else 0)


@pytest.mark.slow
def test_of_two_fields_that_exclude_each_other_the_temperature_is_kept(tmp_path):
    with hosting("anthropic") as (model, taken):
        cooptune.play(tmp_path, model=model, top_p=0.9, **SMALL)
    assert taken[-1]["temperature"] == 0.7
    page = cooptune.report(tmp_path).joinpath("report.html").read_text("utf-8")
    assert "The server refused top_p, and used its own defaults." in page


def test_sglang_is_asked_for_its_adapter_after_a_colon(tmp_path):
    def reply(body):
        if "regex" in body:
            assert body["regex"] == r"(\[A0\]|\[A1\])"
            return "[A1]"
        return "[A0]" if body["model"].partition(":")[2] == "tuned" else "Hm."

    with ChatServer(reply, owner="sglang", models=["base", "tuned"]) as server:
        cooptune.evaluate(tmp_path, model=server.model(), adapter="tuned", checks=False, **SMALL)
        with pytest.raises(CooptuneError, match="no 'other'"):
            cooptune.play(tmp_path / "other", model=server.model(), adapter="other")
    moves = {(trace["arm"], trace["action"]) for trace in read_jsonl(tmp_path / "traces.jsonl")}
    assert moves == {("adapter", "A0"), ("base", "A1")}
    assert {(body["top_k"], body["top_p"]) for body in server.bodies} == {(-1, 1)}


def test_an_azure_url_of_the_older_kind_is_told_the_newer(tmp_path):
    url = "https://mine.example/openai/deployments/d?api-version=2024-10-21"
    with pytest.raises(CooptuneError, match="/openai/v1, which needs no api-version"):
        cooptune.play(tmp_path, model={"name": "m", "base_url": url})


def test_extra_fields_are_sent_are_part_of_the_experiment_and_are_never_dropped(tmp_path, command):
    def reply(body):
        return failure(400, "No effort here") if body.get("effort") == "high" else "[A0]"

    with ChatServer(reply) as server:
        flags = ["play", "--model", "base", "--base-url", server.url, "--seeds", 1, "--history", 1]
        flags += ["--set", "model.extra_body.seed=null"]
        flags += ["--set", "model.chat_template_kwargs.enable_thinking=false", "--set"]
        assert command(*flags, "model.extra_body.effort=low", "-o", tmp_path / "a").status == 0
        body = server.bodies[-1]
        assert body["effort"] == "low" and "seed" not in body
        assert body["chat_template_kwargs"] == {"enable_thinking": False}
        higher = [*flags, "model.extra_body.effort=high", "-o"]
        assert "another experiment" in command(*higher, tmp_path / "a").err
        assert "No effort here" in command(*higher, tmp_path / "b").err
        assert "sets model itself" in command(*flags, "model.extra_body.model=x", "-o", "c").err


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"prompt_tokens": 100, "completion_tokens": "n/a"}, (100, 0)),
        ("n/a", (0, 0)),
        ({"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 157}, (100, 57)),
    ],
)
def test_odd_token_counts_stop_nothing_and_hidden_thinking_is_counted(tmp_path, usage, tokens):
    with ChatServer(lambda body: (200, completion("[A0]")[1] | {"usage": usage}, {})) as server:
        trace = read_jsonl(cooptune.play(tmp_path, model=server.model(), **SMALL))[0]
    assert (trace["prompt_tokens"], trace["completion_tokens"]) == tokens


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_wait_is_shown_and_honoured(tmp_path, monkeypatch, caplog, as_date):
    waits = []

    def sleep(transport, seconds):
        waits.append(seconds)
        transport._not_before -= seconds

    def reply(body):
        after = formatdate(time.time() + 600.9, usegmt=True) if as_date else "600"
        return "[A0]" if waits else failure(429, "Slow down", **{"Retry-After": after})

    monkeypatch.setattr(Transport, "_sleep", sleep)
    with ChatServer(reply) as server:
        assert len(read_jsonl(cooptune.play(tmp_path, model=server.model(concurrency=1), **SMALL)))
    assert waits == [pytest.approx(600, abs=10)] and len(server.bodies) == 9
    assert "HTTP 429 (Slow down). Waiting 0:" in caplog.text


def test_a_wait_of_days_stops_the_run_and_says_so(tmp_path):
    with (
        ChatServer(lambda body: failure(429, **{"Retry-After": "200000"})) as server,
        pytest.raises(CooptuneError, match="a wait of 200,000 seconds"),
    ):
        cooptune.play(tmp_path, model=server.model(), **SMALL)


def test_a_server_that_drips_spaces_does_not_outlast_the_timeout(tmp_path):
    with serving(lambda request, body: completion("[A0]"), spaces_first=500) as root:
        model = {"name": "m", "base_url": root, "timeout": 1, "retries": 0}
        with pytest.raises(CooptuneError, match="timed out"):
            cooptune.play(tmp_path, model=model, **SMALL)


def test_a_key_of_one_letter_does_not_hide_what_the_server_means(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "x")
    with (
        ChatServer(lambda body: failure(400, "The maximum context length is 9")) as server,
        pytest.raises(CooptuneError, match=r"maximum context length is 9\. Give the server a"),
    ):
        cooptune.play(tmp_path, model=server.model(api_key_env="OPENAI_API_KEY"), **SMALL)


def test_a_refused_setting_is_recorded_by_a_run_that_stops(tmp_path, caplog):
    with hosting("openai") as (model, _), pytest.raises(CooptuneError, match="Stopped at"):
        cooptune.play(tmp_path, model=model, budget={"calls": 8}, **SMALL)
    assert summary(tmp_path)["refused_settings"] == ["temperature"]
    assert "The server refuses temperature" in caplog.text


def test_a_setting_is_not_given_up_for_one_chance_refusal(tmp_path):
    def reply(body):
        is_trial = "temperature" in body and "seed" not in body
        if "seed" in body or (is_trial and not hiccups):
            hiccups.extend([body] * is_trial)
            return failure(400)
        return "[A0]"

    hiccups = []
    with ChatServer(reply) as server:
        cooptune.play(tmp_path, model=server.model(concurrency=1), **SMALL)
    assert hiccups and summary(tmp_path)["refused_settings"] == ["seed"]


def test_the_report_gives_the_sampling_that_extra_fields_chose(tmp_path):
    with ChatServer(lambda body: "[A0]") as server:
        fields = {"temperature": 0.1, "max_tokens": None, "top_k": 5}
        cooptune.play(tmp_path, model=server.model(extra_body=fields), **SMALL)
    page = cooptune.report(tmp_path, export=False).joinpath("report.html").read_text("utf-8")
    assert "temperature 0.1 and top-p 1.0, with at most (the server’s default) new" in page
    assert "also set top_k=5" in page


def test_ollama_is_asked_through_its_own_api_which_takes_top_k(tmp_path):
    """The answers are as Ollama 0.24 gives them."""
    bodies = []

    def ollama(request, body):
        if request.path == "/api/chat":
            bodies.append(json.loads(body))
            said = {"role": "assistant", "content": "[A0]", "thinking": "Hm."}
            counts = {"prompt_eval_count": 13, "eval_count": 2}
            return 200, {"message": said, "done": True, "done_reason": "stop", **counts}, {}
        listing = {"data": [{"id": "smol:latest", "owned_by": "library"}]}
        return 200, {"/v1/models": listing, "/api/version": {"version": "0.24.0"}}[request.path], {}

    with serving(ollama) as url:
        model = {"name": "smol", "base_url": f"{url}/v1", "extra_body": {"reasoning_effort": "low"}}
        made = cooptune.generate(tmp_path, teacher=model, count=1, max_new_tokens=9)
    (body,) = bodies
    assert (body["think"], body["stream"]) == ("low", False)
    assert {"top_k": 0, "top_p": 1, "min_p": 0, "num_predict": 9}.items() <= body["options"].items()
    assert made.table["response"][0] == "<think>\nHm.\n</think>\n[A0]"
    assert made.manifest.summary["spent"] == {"calls": 1, "tokens": 15}
