import json
from collections import Counter

import pandas as pd
import pytest
import torch
from helpers import adapter_weights, exact, read_jsonl, write_jsonl

import cooptune
from cooptune import CooptuneError
from cooptune._core.resources import DATA
from cooptune.mining.lexicon import Lexicon

ONE_TABLE = {trace["id"]: trace for trace in read_jsonl(DATA / "one-table.jsonl")}


def rows(folder, source="one-table", **settings):
    return read_jsonl(
        cooptune.mine(source, folder, **{"balance": False} | settings) / "train.jsonl"
    )


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    return rows(tmp_path_factory.mktemp("real"))


@pytest.mark.slow
@pytest.mark.parametrize("control", ["random", "history-following", "matched", "moves-only"])
def test_a_control_has_the_real_sets_size_and_weights(real, tmp_path, control):
    drawn = rows(tmp_path, control=control)
    assert [row["weight"] for row in drawn] == [row["weight"] for row in real]
    traces = [ONE_TABLE[row["id"].partition("~")[0]] for row in drawn]
    hits = [Lexicon().count(trace["response"]) for trace in traces]
    if control == "random":
        assert 0.2 < sum(each.forward > 0 for each in hits) / len(hits) < 0.45
    elif control == "history-following":
        assert all(each.history > each.forward for each in hits)
    elif control == "moves-only":
        assert [row["prompt"] for row in drawn] == [row["prompt"] for row in real]
        replies = [row["completion"][0]["content"] for row in drawn]
        assert replies == [f"[{trace['action']}]" for trace in traces]
    else:
        originals = [ONE_TABLE[row["id"]] for row in real]
        assert [trace["action"] for trace in traces] == [trace["action"] for trace in originals]
        pairs = zip(traces, originals, strict=True)
        assert sum(a["history_length"] == b["history_length"] for a, b in pairs) > 0.95 * len(real)
        assert all(each.forward <= each.history for each in hits)
        assert all(trace["judge"]["forward"] < 9 for trace in traces)


STRATIFIED = {
    **{"min_forward_hits": 0, "min_forward": 0, "ratio_above": None, "per_partner_stratum": 30},
    **{"weights": "equal", "validation_share": 0, "in_file_order": True},
}


@pytest.mark.slow
def test_partner_strata_are_equal_and_blind_to_the_move(tmp_path):
    chosen = rows(tmp_path / "a", **STRATIFIED)

    def behaviour(trace):
        seat = trace["seat"] - 1
        return frozenset(
            m for moves in trace["history"][-3:] for m in moves[:seat] + moves[seat + 1 :]
        )

    assert list(Counter(behaviour(ONE_TABLE[row["id"]]) for row in chosen).values()) == [30] * 3
    assert {row["weight"] for row in chosen} == {1}
    keeping = [
        trace | {"action": "A1", "cooperated": False, "response": trace["response"][:-4] + "[A1]"}
        for trace in ONE_TABLE.values()
    ]
    again = rows(tmp_path / "b", write_jsonl(tmp_path / "keeping.jsonl", keeping), **STRATIFIED)
    assert [row["id"] for row in again] == [row["id"] for row in chosen]


PLAY = {"games": "trust", "history": 2, "opening": 2, "rounds": 1, "seeds": 3, "max_new_tokens": 1}


def test_controls_are_trained_as_the_given_adapter_was(tiny, adapter, tmp_path):
    dropped = {"history-following": None, "matched": None, "adapter": {"training_seeds": 2}}
    settings = PLAY | {"model": exact(tiny), "adapter": adapter, "trained": dropped}
    folder = cooptune.study("controls", tmp_path, **settings)
    trained = sorted(tmp_path.glob("arms/*/seed*"))
    names = [f"{path.parent.name}/{path.name}" for path in trained]
    assert names == ["adapter/seed1", "moves-only/seed0", "random/seed0"]
    for path in trained:
        summary = json.loads((path / "manifest.json").read_text())["summary"]
        assert (summary["steps"], summary["rows"]) == (3, 271)
    first, second = (next(iter(adapter_weights(each).values())) for each in (adapter, trained[0]))
    assert not torch.equal(first, second)

    traces = read_jsonl(folder / "traces.jsonl")
    assert {trace["arm"] for trace in traces if "Look ahead" in trace["prompt"]} == {"prompt-only"}
    texts = {f["arm"]: f["text"] for f in json.loads((folder / "findings.json").read_text())[::-1]}
    assert "2 training seeds" in texts["adapter"] and "training seed" not in texts["prompt-only"]
    cooptune.study("controls", tmp_path, **settings)
    assert read_jsonl(folder / "traces.jsonl") == traces

    rates = pd.read_csv(folder / "results.csv").groupby("arm").cooperation.mean()
    contrasts = pd.read_csv(cooptune.report(folder) / "tables/controls.csv").set_index("control")
    expected = {
        arm: rates["adapter"] - rates[arm] for arm in ("random", "moves-only", "prompt-only")
    }
    assert contrasts.difference.to_dict() == pytest.approx(expected, abs=1e-5)


def test_controls_from_other_traces_are_refused_before_training(tiny, adapter, tmp_path):
    other = write_jsonl(tmp_path / "other.jsonl", list(ONE_TABLE.values())[:900])
    with pytest.raises(CooptuneError, match="do not give the rows that the adapter was trained on"):
        cooptune.study(
            "controls", tmp_path, model=exact(tiny), adapter=adapter, traces=other, **PLAY
        )
    assert not list(tmp_path.glob("arms/*/seed*"))
