"""Scoring held-out rows during training, and keeping the best adapter."""

import json

import pytest
import torch
from helpers import adapter_weights, exact, read_jsonl

import cooptune
from cooptune import CooptuneError
from cooptune.traces.sft import SftRow
from cooptune.training import checks

TRAIN = {"max_steps": 6, "accumulation": 1, "learning_rate": 0.02, "warmup": 0}
TRAIN |= {"schedule": "constant_with_warmup"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    traces = cooptune.generate(tmp_path_factory.mktemp("generated"), count=40, history=1)
    return cooptune.mine(traces, tmp_path_factory.mktemp("data"), validation_share=0.1)


def same(first, second):
    return all(
        torch.equal(a, adapter_weights(second)[key]) for key, a in adapter_weights(first).items()
    )


def test_a_right_move_for_a_wrong_reason_shows():
    def row(first_round):
        return SftRow(
            weight=1,
            prompt=[{"role": "user", "content": "?"}],
            completion=[{"role": "assistant", "content": "A0 pays 3.\nSo A0.\n[A0]"}],
            steps=[("payoffs", "A0 pays 3."), ("move", "So A0.\n[A0]")],
            first_round=first_round,
        )

    replies = ["A0 pays 3.\n[A1]", "A0 pays 30.\nI choose A0.", "A0 pays 2.\n[A0]", "Hm."]
    assert checks.score_replies([row(True), *[row(False)] * 3], replies) == {
        **{"payoffs": 1 / 4, "move": 2 / 3, "move in round 1": 0}
    }


@pytest.mark.parametrize("model", [{}, {"fast": False}, {"load_in_4bit": True}], ids=str)
def test_checks_are_logged_and_plotted_and_leave_training_as_it_was(tmp_path, tiny, data, model):
    settings = TRAIN | {"model": exact(tiny, **model), "max_steps": 3}
    checked = cooptune.train(data, tmp_path / "checked", check_every=2, **settings)
    logged = read_jsonl(checked / "checks.jsonl")
    assert [check["step"] for check in logged] == [2, 3]
    assert {"payoffs", "best move", "partner", "move"} <= logged[0]["scores"].keys()
    assert (checked / "checks.png").read_bytes().startswith(b"\x89PNG")
    assert same(checked, cooptune.train(data, tmp_path / "plain", **settings))
    assert not (checked / "checkpoints").exists()


def test_the_best_adapter_is_kept_across_a_crash(tmp_path, tiny, data, monkeypatch):
    scores = iter([0.9, 0.5, None, 0.5, 0.7])

    def planted(rows, replies):
        if (score := next(scores)) is None:
            raise OSError("the disk is full")
        return {"move": score}

    monkeypatch.setattr(checks, "score_replies", planted)
    monkeypatch.setattr(checks.Checks, "_replies", lambda *_: [])
    settings = TRAIN | {"model": exact(tiny), "check_every": 2, "save_every": 3}
    with pytest.raises(OSError, match="disk is full"):
        cooptune.train(data, tmp_path / "best", **settings)
    best = cooptune.train(data, tmp_path / "best", **settings)
    assert [check["step"] for check in read_jsonl(best / "checks.jsonl")] == [2, 4, 6]
    assert json.loads((best / "manifest.json").read_text())["summary"]["kept_check"]["step"] == 2
    early = cooptune.train(data, tmp_path / "early", model=exact(tiny), **TRAIN | {"max_steps": 2})
    assert same(best, early)


def test_checks_need_held_out_rows(tmp_path, tiny):
    data = cooptune.mine("one-table", tmp_path / "data", validation_share=0)
    with pytest.raises(CooptuneError, match="Raise validation_share"):
        cooptune.train(data, tmp_path / "out", model=exact(tiny), check_every=1)


def test_an_adapter_can_keep_to_the_top_blocks(tmp_path, tiny, data):
    folder = cooptune.train(data, tmp_path, model=exact(tiny), max_steps=1, lora={"top_blocks": 1})
    assert {key.split(".layers.")[1][0] for key in adapter_weights(folder)} == {"1"}
