import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from gradients import distance, record_steps
from helpers import adapter_weights, exact, launch_two, save_tiny_model, tracked
from peft import PeftModel
from transformers import AutoModelForCausalLM

import cooptune
from cooptune import CooptuneError, Environment, Observation
from cooptune.learning import trainer
from cooptune.learning.arenas import Draws
from cooptune.models.interface import Request, user_message
from cooptune.models.local.preloaded import open_base

ROOT = Path(__file__).parents[2]
BRIEF = {
    "steps": 2,
    "games_per_step": 1,
    "matches": 16,
    "held_out_games": 1,
    "history": [1, 2],
    "prompt": {"reasoning": False},
    "learning_rate": 0.01,
}


def same_weights(one, other):
    one, other = adapter_weights(one), adapter_weights(other)
    return one.keys() == other.keys() and all(torch.equal(one[k], other[k]) for k in one)


def last_of(folder):
    return folder / "last" if (folder / "last").exists() else folder


def scoring(monkeypatch, *payoffs):
    planted = iter(payoffs)
    monkeypatch.setattr(trainer, "held_out_scores", lambda *_: {"payoff": next(planted)})


@pytest.mark.parametrize("fast", [True, False])
def test_the_chance_of_each_move_is_the_plain_models(tmp_path, tiny, adapter, tokenizer, fast):
    config = cooptune.LearnConfig.of(model=exact(tiny, fast=fast), from_adapter=adapter)
    policy = trainer.PlayingTrainer(
        open_base(config.model), Draws(config, [], 0), tmp_path, None
    ).policy
    plain = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny), adapter)
    prompts, moves = ["Your move, now?", "Your move?"], ("[A1]", "[A0]", "[A2]")
    asked = [Request("", user_message(each), 0, 9, 0.5, one_of=moves) for each in prompts]
    for prompt, reply in zip(prompts, policy(asked), strict=True):
        whole = [tokenizer.encode(f"[INST] {prompt} [/INST] {move}") for move in moves]
        chat = [*user_message(prompt), {"role": "assistant", "content": moves[0]}]
        ids = tokenizer.apply_chat_template(chat, return_dict=False)
        digit = ids.index(whole[0][-2])
        logits = plain(torch.tensor([ids[:digit]])).logits[0, -1, [each[-2] for each in whole]]
        assert reply.probabilities == pytest.approx((2 * logits).softmax(0).tolist(), abs=1e-4)


def test_it_keeps_the_best_check_and_never_one_worse_than_the_start(
    tmp_path, tiny, adapter, monkeypatch
):
    settings = BRIEF | {"model": exact(tiny), "from_adapter": adapter, "check_every": 1}
    scoring(monkeypatch, 0.5, 0.4, 0.3, 0.5, 0.9, 0.6, 0.5, 0.9)
    worse = cooptune.learn(tmp_path / "worse", **settings)
    assert same_weights(worse, adapter) and not same_weights(worse / "last", adapter)
    assert "the adapter that the run began with" in worse.manifest.summary["warnings"][0]

    settings |= {"schedule": "constant_with_warmup", "warmup": 0}
    better = cooptune.learn(tmp_path / "better", report_to="tensorboard", **settings)
    figures = tracked(better)
    assert figures["eval/payoff"] == pytest.approx({0: 0.5, 1: 0.9, 2: 0.6})
    assert list(figures["train/loss"]) == [1, 2]
    assert better.table.to_dict("list") == {"step": [0, 1, 2], "payoff": [0.5, 0.9, 0.6]}
    one_step = cooptune.learn(tmp_path / "one", **settings | {"steps": 1})
    assert same_weights(better, one_step) and not (one_step / "last").exists()
    assert (better / "checks.png").exists() and not list(better.glob("checkpoints/*-*"))


def test_a_killed_run_resumes_to_the_same_adapter(tmp_path, tiny, adapter):
    settings = BRIEF | {"model": exact(tiny), "from_adapter": str(adapter), "steps": 12}
    settings |= {"save_every": 2, "check_every": 3}
    whole, cut = cooptune.learn(tmp_path / "whole", **settings), tmp_path / "cut"
    program = "import cooptune, json, sys; cooptune.learn(sys.argv[1], **json.loads(sys.argv[2]))"
    child = subprocess.Popen([sys.executable, "-c", program, cut, json.dumps(settings)])
    while not (cut / "checkpoints/step-6").exists() and child.poll() is None:
        time.sleep(0.01)
    child.kill()
    assert child.wait() == -signal.SIGKILL
    with pytest.raises(CooptuneError, match="credit was aligned, now own"):
        cooptune.learn(cut, **settings, credit="own")
    resumed = cooptune.learn(cut, **settings)
    assert same_weights(resumed, whole) and same_weights(last_of(resumed), last_of(whole))
    assert resumed.table.equals(whole.table)


def test_two_processes_give_the_gradient_of_one(tmp_path, tiny):
    settings = BRIEF | {"model": exact(tiny), "games_per_step": 3, "held_out_games": 2}
    launch_two(ROOT / "tests/gradients.py", "learn", tmp_path / "two", json.dumps(settings))
    alone = record_steps("learn", tmp_path / "one", **settings)
    for one, two in zip(alone, torch.load(tmp_path / "two/steps.pt"), strict=True):
        assert distance(two["gradient"], one["gradient"]) < 1e-3
    assert cooptune.load(tmp_path / "two").table.equals(cooptune.load(tmp_path / "one").table)


class Doors(Environment):
    """One player says something, and then opens a door. Only one of them pays."""

    id, players, measures = "doors", 1, {"prizes": (0, 1)}

    def __init__(self, prize):
        self.prize = prize

    def reset(self, seed):
        self.answers = []

    def acting(self):
        return [0] * (len(self.answers) < 2)

    def observe(self, seat):
        return Observation("Which door?", choices=("left", "right") * len(self.answers))

    def step(self, actions):
        self.answers.append(actions[0])
        return {0: self.measure()["prizes"]} if self.answers[1:] else None

    def measure(self):
        return {"prizes": float(self.answers[1] == self.prize)}


@pytest.mark.parametrize(("reasoning", "prize"), [(False, "left"), (True, "right")])
def test_it_learns_what_pays_in_an_environment(tmp_path, tiny, reasoning, prize):
    settings = BRIEF | {"games": Doors(prize), "steps": 6, "max_new_tokens": 2}
    settings |= {"prompt": {"reasoning": reasoning}, "credit": "own", "matches": 32}
    learnt = cooptune.learn(tmp_path, model=exact(tiny), **settings)
    before, after = learnt.table["given games"]
    assert before < 0.7 < after
    assert learnt.manifest.summary["games"] == ["doors", "public-goods"]


def test_eval_and_publish_take_it_and_the_card_tells_its_whole_story(
    tmp_path, tiny, adapter, command
):
    flags = ["--model", tiny, "--from", adapter, "--steps", 1, "-o", tmp_path / "adapter"]
    flags += ["--set", "held_out_games=1", "--set", "games_per_step=1", "--set", "history=1"]
    flags += ["--set", "max_new_tokens=2"]
    assert "Learning: 1 step of 1 game" in command("learn", *flags, "--dry-run").out
    assert not (tmp_path / "adapter").exists()
    assert "Kept the adapter of step" in command("learn", *flags).out
    brief = {"games": "trust", "history": 1, "rounds": 1, "seeds": 1, "max_new_tokens": 1}
    cooptune.evaluate(tmp_path / "eval", model=tiny, adapter=tmp_path / "adapter", **brief)
    cooptune.publish(tmp_path / "adapter", "me/learnt", preview=tmp_path / "card")
    card = (tmp_path / "card/README.md").read_text("utf-8")
    assert "Advantage Alignment" in card and "`one-table` traces" in card and "trust (zero" in card
    lines = [shlex.split(line) for line in card.splitlines() if line.startswith("cooptune ")]
    assert [words[1] for words in lines] == ["mine", "train", "learn", "eval"]
    assert lines[2][lines[2].index("--from") + 1] == lines[1][-1] and str(tmp_path) not in card


def test_train_goes_on_from_an_adapter(tmp_path, tiny, adapter, mined):
    settings = {"model": exact(tiny), "from_adapter": adapter, "max_steps": 1, "accumulation": 1}
    (step,) = record_steps(mined, tmp_path, **settings, lora={})
    begun = {name.replace(".default", ""): each for name, each in step["weights"].items()}
    assert all(torch.equal(each, begun[name]) for name, each in adapter_weights(adapter).items())
    assert not same_weights(tmp_path, adapter)
    with pytest.raises(CooptuneError, match="adapter to go on from changed"):
        record_steps(mined, tmp_path, **settings | {"from_adapter": None}, lora={})


def test_what_cannot_be_gone_on_from_is_refused(tmp_path, tiny, tokenizer, adapter):
    with pytest.raises(CooptuneError, match="Write to another folder"):
        cooptune.learn(adapter, model=tiny, from_adapter=adapter)
    with pytest.raises(CooptuneError, match="keeps its own shape"):
        cooptune.learn(tmp_path, model=tiny, from_adapter=adapter, lora={"r": 4})
    for shape in ({"intermediate_size": 32}, {"num_hidden_layers": 3}, {"num_hidden_layers": 1}):
        other = save_tiny_model(tmp_path / "other", tokenizer, **shape)
        with pytest.raises(CooptuneError, match="does not fit"):
            cooptune.learn(tmp_path / "run", model=other, from_adapter=adapter, **BRIEF)
