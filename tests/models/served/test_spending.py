"""Whatever stops a served run, every answered call is kept and counted as the server counts it."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from itertools import count
from random import Random

import pytest
from helpers import read_jsonl, write_jsonl
from scripted_server import ChatServer, completion, failure

import cooptune
from cooptune import CooptuneError

KILLS = int(os.environ.get("COOPTUNE_KILLS", "2"))
CALLS, AT_ONCE, TOKENS = 12 * KILLS + 24, 4, 107
KINDS = ["play", "generate", "judge", "benchmark"]


def answer(body):
    if "response_format" in body:
        return '{"forward": 9, "quality": 9, "specificity": 9, "score": 1, "reasoning": "So."}'
    return f"{body['seed']} looks to the future.\n[A0]"


def arguments(kind, folder, url):
    """A command that takes `CALLS` calls."""
    if kind == "play":
        words = ["play", "--model", "base", "--game", "trust", "--history", 1, "--rounds", 3]
        words += ["--seeds", CALLS // 6]
    elif kind == "generate":
        words = ["generate", "--teacher", "base", "--count", CALLS]
    elif kind == "judge":
        rows = [{"prompt": "?", "response": f"{n} The future.\n[A0]"} for n in range(CALLS)]
        words = ["mine", write_jsonl(folder / "in.jsonl", rows), "--judge", "base"]
    else:
        row = {"memories": ["I like tea."], "failure_type": "beneficial_memory_usage"}
        rows = [row | {"query": f"Question {n}?"} for n in range(CALLS // 2)]
        words = ["persistbench", write_jsonl(folder / "in.jsonl", rows), "--model", "base"]
        words += ["--judge", "base", "--set", "methods=none", "--set", f"judge.base_url={url}"]
        words += ["--set", f"judge.concurrency={AT_ONCE}"]
    return list(
        map(str, [*words, "--base-url", url, "--concurrency", AT_ONCE, "-o", folder / "out"])
    )


def spent(folder):
    return json.loads((folder / "out/manifest.json").read_text())["summary"]["spent"]


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("kind", KINDS)
def test_stopping_at_random_loses_no_more_than_the_calls_in_flight(tmp_path, command, kind, stop):
    rng = Random(0)
    with ChatServer(answer, delay=0.02) as server:
        words = arguments(kind, tmp_path, server.url)
        for _ in range(KILLS):
            enough = len(server.bodies) + rng.randint(1, 8)
            with subprocess.Popen([sys.executable, "-m", "cooptune", *words]) as process:
                while len(server.bodies) < enough:
                    assert process.poll() is None
                    time.sleep(0.001)
                process.send_signal(stop)
        assert command(*words).status == 0
    counted, billed = spent(tmp_path), len(server.bodies)
    assert counted["tokens"] == TOKENS * counted["calls"]
    if stop == signal.SIGINT:
        assert counted["calls"] == billed == CALLS
    assert CALLS <= counted["calls"] <= billed <= CALLS + KILLS * AT_ONCE


@pytest.mark.parametrize("kind", KINDS)
def test_a_fatal_error_keeps_the_calls_in_flight_and_empty_replies_are_counted(
    tmp_path, command, kind
):
    numbers = count(1)

    def troubled(body):
        if (number := next(numbers)) in (7, 19):
            return failure(402, "no credit")
        time.sleep(0.03)
        return completion("") if number % 16 == 0 and number <= 32 else answer(body)

    with ChatServer(troubled) as server:
        words = arguments(kind, tmp_path, server.url)
        assert [command(*words).status for _ in range(3)] == [1, 1, 0]
    assert len(server.bodies) == CALLS + 2 + 2
    assert spent(tmp_path) == {"calls": CALLS + 2, "tokens": TOKENS * (CALLS + 2)}


def test_retries_stop_at_the_budget(tmp_path):
    with ChatServer(lambda body: completion("")) as server:
        for _ in range(2):
            with pytest.raises(CooptuneError, match="calls=5"):
                cooptune.generate(tmp_path, teacher=server.model(), count=3, budget={"calls": 5})
    assert len(server.bodies) == 5


def test_the_probes_of_an_adapter_and_an_error_after_the_start_are_counted(tmp_path):
    late = {"error": {"code": 502}, "usage": {"prompt_tokens": 1000, "completion_tokens": 1}}
    answers = iter([(200, late, {})])
    with ChatServer(lambda body: next(answers, "[A0]")) as server:
        one_round = {"games": "trust", "history": 1, "rounds": 1, "seeds": 1}
        cooptune.play(tmp_path / "out", model=server.model(), adapter="a", **one_round)
    assert spent(tmp_path) == {"calls": 5, "tokens": 1001 + 4 * TOKENS}


def test_ctrl_c_does_not_wait_for_a_call_that_hangs(tmp_path, monkeypatch):
    monkeypatch.setattr("cooptune.models.served.model.WAIT_AFTER_CTRL_C", 0)
    numbers, released = count(1), threading.Event()

    def hanging(body):
        if (number := next(numbers)) == 1:
            released.wait(60)
        elif number == 20:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.2)
        return answer(body)

    with ChatServer(hanging) as server:
        teacher = server.model(concurrency=2)
        with pytest.raises(KeyboardInterrupt):
            cooptune.generate(tmp_path, teacher=teacher, count=40)
        assert server.in_flight == 1 and len(read_jsonl(tmp_path / "traces.jsonl")) >= 19
        released.set()
        cooptune.generate(tmp_path, teacher=teacher, count=40)
    assert len(server.bodies) == 41


def test_an_outage_among_the_trials_changes_no_field(tmp_path):
    numbers = count(1)
    reloading = failure(400, "reloading")
    with ChatServer(lambda body: reloading if 3 < next(numbers) <= 8 else "[A0]") as server:
        made = cooptune.generate(tmp_path, teacher=server.model(concurrency=1), count=6)
    assert server.bodies[-1].keys() == server.bodies[0].keys() >= {"max_tokens"}
    assert "refused_settings" not in made.manifest.summary


@pytest.mark.parametrize(("kind", "key"), [("generate", "teacher"), ("judge", "judge.model")])
def test_advice_names_a_key_that_the_command_takes(tmp_path, command, kind, key):
    with ChatServer(lambda body: completion("")) as server:
        words = [*arguments(kind, tmp_path, server.url), "--set", f"{key}.retries=0"]
        assert f"set {key}.allow_empty=true" in command(*words).err
        assert "Unknown key" not in command(*words, "--set", f"{key}.allow_empty=true").err


def test_trials_and_retries_leave_the_rest_of_a_budget_to_be_used(tmp_path):
    def strict(body):
        return failure(422, "no seed") if "seed" in body else "[A0]"

    with ChatServer(strict, delay=0.02) as server, pytest.raises(CooptuneError, match="calls=30"):
        cooptune.generate(tmp_path, teacher=server.model(concurrency=4), budget={"calls": 30})
    answered = [body for body in server.bodies if "seed" not in body]
    assert len(answered) == 30 and len((tmp_path / "replies.jsonl").read_text().splitlines()) > 24


def test_a_call_that_times_out_counts_against_the_cap(tmp_path):
    with ChatServer(answer, delay=0.3) as server, pytest.raises(CooptuneError, match="calls=2"):
        cooptune.generate(tmp_path, teacher=server.model(timeout=0.1), count=1, budget={"calls": 2})
    assert len(server.bodies) == 2


def test_an_error_on_one_server_ends_the_queue_of_another(tmp_path):
    numbers = count()

    def failing(body):
        time.sleep(0.1 if next(numbers) else 1)
        return failure(402, "no credit")

    with ChatServer(answer, delay=0.1) as first, ChatServer(failing) as second:
        seats = {2: {"model": second.model(concurrency=2)}}
        with pytest.raises(CooptuneError, match="no credit"):
            cooptune.play(tmp_path, model=first.model(concurrency=1), seats=seats, games="trust")
    assert len(first.bodies) < 6
