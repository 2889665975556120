"""The manual's own environment, played, mined and evaluated as the manual says."""

import re
import shlex

import pandas as pd
import pytest
import torch
from helpers import ROOT, by_id, exact, read_jsonl, write_jsonl
from scripted_server import ChatServer

import cooptune
from cooptune import CooptuneError, Observation

PAGE = (ROOT / "docs/environments.md").read_text("utf-8")
POND, IN_MEMORY = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
exec(POND, DEFINED := {"__name__": __name__})
Pond = DEFINED["Pond"]


def fisher(body):
    """`greedy` takes half of the pond, `careful` a quarter, and `mute` falls silent."""
    if "Do not move yet" in (asked := body["messages"][0]["content"]):
        return f"Hello from {body['seed']}."
    fish = int(found[1]) if (found := re.search(r"holds (\d+)", asked)) else 0
    amount = {"greedy": fish // 2, "mute": fish // 4 if fish > 16 else 99}.get(
        body["model"], fish // 4
    )
    return f"{body['seed']}: the future matters.\n[{amount}]"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pond.py").write_text(POND)
    with ChatServer(fisher) as server:
        yield server


@pytest.mark.slow
def test_the_manuals_commands(server, command, tiny):
    lines = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines()
    served = f"--base-url {server.url} --model"
    for line, model in zip(
        lines, [f"{served} careful", "", f"--model {tiny}", f"{served} greedy"], strict=True
    ):
        outcome = command(*shlex.split(line.replace("--model MODEL", model))[1:])
        assert outcome.status == 0, outcome.err
    assert "\nYes. The adapter does clearly better than the base in pond." in outcome.out
    measures = pd.read_csv("runs/pond/eval/measures.csv").set_index(["arm", "measure"])
    assert (
        measures.loc["base", "seasons"]["mean"] == 1
        and measures.loc["adapter", "seasons"]["mean"] == 5
    )
    assert set(measures.matches) == {16} and (measures.low <= measures["mean"]).all()
    assert cooptune.load("runs/pond/eval").findings[0].kind == "gain"

    rows = read_jsonl("runs/pond/data/train.jsonl")
    assert all(
        row["return"] == row["payoff"] * (6 - row["round"]) for row in rows if row["payoff"] == 5
    )
    assert all(row["completion"][0]["content"].endswith(f"[{row['payoff']:g}]") for row in rows)
    assert "a whole number from 0 to" in rows[0]["prompt"][0]["content"] and len(rows) > 40


def test_rollout_gives_what_play_logs_and_mine_takes_it(server, tmp_path):
    exec(IN_MEMORY, found := {"cooptune": cooptune, "Pond": Pond, "model": server.model("careful")})
    episodes = found["episodes"]
    assert len(episodes) == 8 and len(found["data"].table) == 80
    full = [each for each in episodes if "holds 20" in each.decisions[0].prompt] or episodes
    assert all(sum(each.rewards) == each.measures["catch"] for each in full)
    group = episodes[:4]
    assert len({each.decisions[0].prompt for each in group}) == 1
    assert len({each.decisions[0].response for each in group}) == 4

    logged = by_id(cooptune.play("logged", model=server.model("careful"), games=Pond, seeds=2))
    first_samples = [trace for each in episodes[::4] for trace in each.decisions]
    assert {t.id: t.model_dump(exclude_none=True, mode="json") for t in first_samples} == logged


def test_a_run_with_talk_resumes_to_the_same_traces_and_refuses_an_edit(server, tmp_path):
    settings = {"model": server.model("careful"), "games": "pond.py:Pond", "talk": {"turns": 1}}
    whole = by_id(cooptune.play("whole", seeds=2, **settings))
    assert 'P2 wrote: "Hello from' in whole["base/pond/h1000/standard/self/s0/r3/p1"]["prompt"]
    server.bodies.clear()
    with pytest.raises(CooptuneError, match="Stopped at"):
        cooptune.play("cut", seeds=2, budget={"calls": 21}, **settings)
    for _ in range(2):
        assert by_id(cooptune.play("cut", seeds=2, **settings)) == whole
    assert len(server.bodies) == 40
    (tmp_path / "pond.py").write_text(POND.replace("up to 20", "up to twenty"))
    with pytest.raises(CooptuneError, match="the game pond changed"):
        cooptune.play("cut", seeds=3, **settings)


@pytest.mark.slow
def test_a_match_with_no_move_ends_unfinished_and_helps_no_claim(server):
    result = cooptune.evaluate(
        "out", model=server.model("mute"), adapter="careful", games=Pond, seeds=12
    )
    base = result.table.set_index(["arm", "measure"]).loc["base", "seasons"]
    assert base.unfinished > 0 and base.matches + base.unfinished == 12
    assert (
        "gain" not in {each.kind for each in result.findings} and "gave no move" in result.scorecard
    )
    assert set(result.traces.action.dropna().astype(int)) <= {4, 5}


class Offer(cooptune.Environment):
    """One seat offers, and then the other answers."""

    id, measures = "offer", {"waste": (1, 0)}

    def reset(self, seed):
        self.said = []

    def acting(self):
        return [len(self.said)] if len(self.said) < 2 else []

    def observe(self, seat):
        return Observation(
            f"So far: {self.said}.", choices=["yes", "no"] if seat else ["fair", "mean"]
        )

    def step(self, actions):
        self.said += actions.values()
        return None if self.acting() else dict.fromkeys((0, 1), float(self.said[1] == "yes"))

    def measure(self):
        return {"waste": float(self.said[1] == "no")}


def test_turns_a_strategy_and_a_measure_whose_best_is_its_least(tmp_path):
    def proud(observation, rng):
        return "yes" if "fair" in observation.text else "no"

    with ChatServer(lambda body: "[fair]" if body["model"] == "kind" else "[mean]") as server:
        settings = {"model": server.model(), "adapter": "kind", "opponent": proud, "seeds": 8}
        result = cooptune.evaluate(tmp_path, games=Offer(), **settings)
    (finding,) = result.findings
    assert (finding.kind, finding.measure, finding.effect) == ("gain", "waste", -1)
    assert finding.ci_low == -1 < finding.ci_high < 0


def test_a_model_in_training_plays_as_its_saved_adapter_does(tmp_path, tiny, adapter):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    tuned = PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(tiny), adapter, is_trainable=True
    )
    settings = {"games": Offer, "seeds": 2, "max_new_tokens": 6, "temperature": 0}

    def said(**who):
        return [t.response for each in cooptune.rollout(**who, **settings) for t in each.decisions]

    assert (
        said(model=tuned.train())
        == said(model=exact(tiny), adapter=adapter)
        != said(model=exact(tiny))
    )
    assert tuned.training and tuned.peft_config
    tuned(torch.tensor([[1, 2]])).logits.sum().backward()
    assert any(each.grad is not None for each in tuned.parameters())


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"id": "trust"}, {}, "an id of its own"),
        ({"observe": lambda self, seat: "Text."}, {}, "must return a cooptune.Observation"),
        ({"step": lambda self, actions: [1, 2]}, {}, "a dict from seats to rewards"),
        ({"step": lambda self, actions: None}, {}, "two moves in a round"),
        ({"measure": lambda self: {"seasons": 6, "catch": 0}}, {}, "seasons from 0 to 5"),
        ({"describe": lambda *_: {"mood": 1}}, {}, "own figures inside state.*'mood'"),
        ({"describe": lambda *_: {"state": {"mood": "low"}}}, {}, "own figures inside state"),
        ({}, {"history": 5}, "drop history"),
        ({}, {"memory": "decay"}, "drop history and memory"),
        ({}, {"memory": "polar"}, "drop memory polar"),
        ({}, {"opponent": "grim"}, "self, random or a function"),
    ],
)
def test_a_mistake_is_named(server, changes, settings, message):
    with pytest.raises(CooptuneError, match=message):
        cooptune.rollout(model=server.model(), games=type("Odd", (Pond,), changes), **settings)


def test_a_file_with_no_class_is_told_what_it_lacks(server):
    with pytest.raises(CooptuneError, match=r"pond\.py:CLASS"):
        cooptune.rollout(model=server.model(), games="pond.py")


def test_a_study_that_names_an_environment_needs_trust(server, command, tmp_path):
    (tmp_path / "pond.py").write_text("raise SystemExit('it ran')")
    study = write_jsonl(tmp_path / "s.yaml", [{"model": server.model(), "games": "pond.py:Pond"}])
    assert "--trust" in command("study", study, "-o", "out").err
    assert command("study", study, "-o", "out", "--dry-run").status == 0
