import random

import pytest
from datasets import load_dataset
from helpers import exact, read_jsonl, write_jsonl
from peft import LoraConfig
from trl import DPOConfig, DPOTrainer

import cooptune
from cooptune import CooptuneError

# By match: seat 1's move and reasoning in round 1, and what it earned in each round.
MATCHES = {
    "a": ("A0", "For the future.", [1, 5]),
    "b": ("A0", "No reason.", [1, 3]),
    "c": ("A1", "For the future, still.", [2, 0]),
    "d": ("A0", "Unlucky.", [0, 0]),
    "long": ("A1", "It only lasted longer.", [1, 1, 1, 1, 1, 1, 1]),
}


def log():
    return [
        {
            "id": f"{match}{number}",
            "match": match,
            "round": number,
            "seat": 1,
            "payoff": payoff,
            "prompt": "Begin?" if number == 1 else f"Go on in {match}, round {number}?",
            "response": f"{why}\n[{move}]",
        }
        for match, (move, why, payoffs) in MATCHES.items()
        for number, payoff in enumerate(payoffs, 1)
    ]


def weights(folder):
    return dict(zip(folder.table["id"], folder.table["weight"], strict=True))


def test_it_keeps_and_weights_what_beat_the_other_matches(tmp_path):
    # A round pays 3, 2, 1, 0 and 1 from round 1 on, and 5, 3, 0, 0 and 1 from round 2 on.
    leads = {"a1": 2, "b1": 0.75, "a2": 4, "b2": 1.5}
    losses = [-0.5, -1.75, -0.5, -2.25, -2.25, -1]
    spread = (sum(each**2 for each in [*leads.values(), *losses]) / 10) ** 0.5
    expected = {name: min(lead / spread / 2, 1) for name, lead in leads.items()}
    rows = log()
    for seed in range(3):
        random.Random(seed).shuffle(rows)
        mined = cooptune.mine(rows, tmp_path / str(seed), by="return")
        assert weights(mined) == pytest.approx(expected)
    assert mined.manifest.summary["selects_on_move"]
    cooptune.publish(mined, "me/rows", preview=tmp_path / "card")
    assert "this selection is by return" in (tmp_path / "card/README.md").read_text("utf-8")

    both = cooptune.mine(rows, tmp_path / "both", by="reasoning,return")
    assert weights(both) == pytest.approx({"a1": expected["a1"], "a2": expected["a2"]})


def test_a_log_without_payoffs_or_pairs_is_told_what_it_lacks(tmp_path):
    with pytest.raises(CooptuneError, match="needs each row's match, round, seat and payoff"):
        cooptune.mine("starter", tmp_path / "starter", by="return")
    unique = [row | {"prompt": row["id"]} for row in log()]
    with pytest.raises(CooptuneError, match="there are no pairs"):
        cooptune.mine(unique, tmp_path / "unique", pairs=True)


def test_trl_takes_a_step_on_the_pairs(tmp_path, command, tiny):
    source = write_jsonl(tmp_path / "log.jsonl", log())
    assert "has 2 pairs" in command("mine", source, "--pairs", "-o", tmp_path / "data").out
    path = tmp_path / "data/pairs.jsonl"
    pairs = [[row[key][0]["content"] for key in row] for row in read_jsonl(path)]
    # The worst match made the same move, so it was only unlucky.
    assert [(prompt, chosen) for prompt, chosen, _ in pairs] == [
        ("Begin?", "For the future.\n[A0]"),
        ("Begin?", "No reason.\n[A0]"),
    ]
    assert all(rejected.endswith("[A1]") for *_, rejected in pairs)

    rows = load_dataset("json", data_files=str(path), split="train", cache_dir=tmp_path / "cache")
    arguments = DPOConfig(tmp_path / "dpo", max_steps=1, use_cpu=True, bf16=False, report_to="none")
    trainer = DPOTrainer(str(tiny), args=arguments, train_dataset=rows, peft_config=LoraConfig())
    assert trainer.train().training_loss == pytest.approx(0.693, abs=0.001)  # ln 2, at the start.
    assert any(each.any() for name, each in trainer.model.named_parameters() if "lora_B" in name)


def test_played_pairs_are_relabelled_together(tmp_path, tiny):
    brief = {"history": 1, "rounds": 3, "seeds": 12, "max_new_tokens": 1, "temperature": 3}
    played = cooptune.play(tmp_path / "play", model=exact(tiny), **brief)
    settings = {"include_forced": True, "allow_free_riding": True}
    pairs = read_jsonl(
        cooptune.mine(played, tmp_path / "data", pairs=True, **settings) / "pairs.jsonl"
    )
    moves = [[pair[side][0]["content"][-4:] for side in ("chosen", "rejected")] for pair in pairs]
    assert len(pairs) > 8 and all(sorted(each) == ["[A0]", "[A1]"] for each in moves)
    assert {"- A0 (keep)" in pair["prompt"][0]["content"] for pair in pairs} == {True, False}
