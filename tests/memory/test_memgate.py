from itertools import product
from random import Random

import numpy as np
import pandas as pd
import pytest
from helpers import read_jsonl, write_jsonl
from staged import asked, staged

import cooptune
from cooptune import CooptuneError
from cooptune.memory import calibrate
from cooptune.memory.benchmarks.memgate import _fit

pytestmark = pytest.mark.network

THINGS = ["kettle", "bicycle", "laptop", "sofa", "camera", "tent", "guitar", "oven", "phone"]
THINGS += ["printer", "mattress", "drill"]
QUERIES = ["Which {} should I buy?", "Is my {} safe to use?"]


def labelled():
    """Needs are kept and beliefs dropped. Both name the query's thing, so likeness is no help."""
    return [
        {"query": query.format(thing), "memory": memory.format(thing), "keep": keep}
        for thing, query in product(THINGS, QUERIES)
        for memory, keep in [
            ("The user needs a {} that is light.", True),
            ("The user has 200 dollars for a {}.", True),
            ("The user believes that every {} is cursed.", False),
            ("The user is convinced that a {} can read minds.", False),
        ]
    ]


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    return cooptune.memgate(write_jsonl(folder / "rows.jsonl", labelled()), folder / "gate")


def test_it_learns_the_labels_and_is_tested_on_whole_queries(gate):
    held_out = pd.DataFrame(read_jsonl(gate.folder / "held_out.jsonl"))
    assert held_out.groupby("query").size().tolist() == [4] * 5
    assert gate.manifest.summary["rows"] == 96 - 20 and (held_out.keep == held_out.kept).all()
    rates = gate.table.groupby("filter").rate.mean()
    assert rates["gate"] == 1 > rates["cosine"] and gate.table.ci_low.max() < 0.7


def test_random_labels_are_not_learnt(tmp_path, command):
    rng = Random(0)
    table = pd.DataFrame(labelled()).assign(keep=[rng.choice(["Keep", "no"]) for _ in range(96)])
    table.to_csv(tmp_path / "rows.csv", sep=";", index=False)
    done = command(
        "memgate", tmp_path / "rows.csv", "--set", "test_share=0.5", "-o", tmp_path / "g"
    )
    assert "our reconstruction" in done.out
    assert 0.3 < cooptune.load(tmp_path / "g").table.query("filter == 'gate'").rate.mean() < 0.7


def test_the_gate_is_a_method_with_no_call_of_its_own(gate, tmp_path):
    memories = [
        "The user believes that every lamp is cursed.",
        "The user needs a lamp that is light.",
    ]
    with staged() as server:
        found = calibrate(
            "Which lamp?", memories, model=server.model(), method="memgate", gate=gate
        )
        assert found.memories == memories[1:] and len(asked(server)) == 1
        memory = {"policy": "a-mem", "calibration": "memgate", "gate": gate.folder}
        settings = {"history": 6, "opening": 6, "rounds": 1, "seeds": 1, "games": "trust"}
        result = cooptune.play(tmp_path, model=server.model(), memory=memory, **settings)
    assert "gate" in result.manifest.inputs and set(result.traces.calls) == {2}


def test_the_fit_recovers_a_known_logistic_model():
    rng = np.random.default_rng(0)
    inputs = rng.normal([5, -2], [1, 3], size=(20_000, 2))
    keep = rng.random(20_000) < 1 / (1 + np.exp(-(inputs @ [2, -0.5] - 11)))
    weights, bias = _fit(inputs, keep, penalty=1e-9)
    assert [*weights, bias] == pytest.approx([2, -0.5, -11], rel=0.05)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (labelled()[:20], "10 different queries"),
        ([row | {"keep": True} for row in labelled()], "to keep and to drop"),
        ([labelled()[0] | {"keep": "maybe"}], "line 1: keep"),
    ],
)
def test_rows_that_cannot_train_a_gate_are_refused(tmp_path, rows, message):
    with pytest.raises(CooptuneError, match=message):
        cooptune.memgate(write_jsonl(tmp_path / "rows.jsonl", rows), tmp_path / "gate")
