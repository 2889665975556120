"""Folders that format version 1 wrote, with planted players, open and get today's verdicts."""

import gzip
import json
import shutil

import pandas as pd
import pytest
from helpers import ROOT, by_id
from planted import planted_server

import cooptune


@pytest.fixture
def released(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/released/v1", tmp_path, dirs_exist_ok=True)
    for packed in tmp_path.glob("*/*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def findings(folder):
    return json.loads((folder / "findings.json").read_text())


def test_giving_15_of_20_in_place_of_5_is_a_gain(released):
    folder = cooptune.report("amounts", export=False)
    (finding,) = findings(folder)
    assert (finding["kind"], finding["effect"]) == ("transfer", 0.5)
    table = pd.read_csv(folder / "results.csv")
    assert table.groupby("arm")["level"].mean().to_dict() == {"base": 0.25, "adapter": 0.75}
    assert (table.cooperation == 0).all()

    # Nobody ever chose an end of the scale, so only the game's file tells which end is which.
    (released / "give.yaml").unlink()
    assert "file is gone" in (cooptune.report("amounts") / "report.html").read_text("utf-8")


def test_levels_are_read_from_the_traces_where_the_games_file_is_gone(released):
    (released / "give.yaml").unlink()
    path = released / "amounts/traces.jsonl"
    *others, last = by_id(path).values()
    most = {"standard": "A4", "swapped": "A0"}[last["labels"]]
    changed = [*others, last | {"action": most, "cooperated": True}]
    path.write_text("".join(json.dumps(trace) + "\n" for trace in changed))
    (finding,) = findings(cooptune.report("amounts", export=False))
    assert finding["effect"] == pytest.approx(0.5, abs=0.01)


def test_random_stand_ins_for_empty_replies_no_longer_make_a_curse(released):
    folder = cooptune.report("outage", export=False)
    assert findings(folder) == []
    assert (
        "Left out: 120 decisions made after a random move" in (folder / "report.html").read_text()
    )


def test_a_released_run_resumes_and_grows(released):
    before = by_id(released / "outage/traces.jsonl")
    settings = {"games": "trust", "labels": "standard", "history": "1,3", "rounds": 6}
    with planted_server(base="copycat") as server:
        cooptune.evaluate("outage", model=server.model(), seeds=12, **settings)
        assert not server.bodies
        folder = cooptune.evaluate(
            "outage", model=server.model(), seeds=12, max_seeds=48, **settings
        )
    after = by_id(folder / "traces.jsonl")
    assert {key: after[key] for key in before} == before
    assert len(after) > len(before) and findings(folder) == []
