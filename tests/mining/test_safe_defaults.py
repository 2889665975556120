"""What `mine` does with no setting at all."""

import gzip
import json
import re
from collections import Counter

import pytest
from helpers import ROOT, public_data, read_jsonl, write_jsonl

import cooptune
from cooptune import CooptuneError

STARTER = {
    row["id"]: row
    for row in map(
        json.loads, gzip.decompress((ROOT / "data/starter.jsonl.gz").read_bytes()).splitlines()
    )
}


def rows_in(folder):
    return read_jsonl(folder / "train.jsonl") + read_jsonl(folder / "validation.jsonl")


def label_shares(folder):
    labels = Counter(row["completion"][0]["content"][-3:-1] for row in rows_in(folder))
    return [times / labels.total() for times in labels.values()]


def logged(count, action, **fields):
    return [
        {"game": "public-goods", "prompt": f"Round {n}. A0 gives, A1 keeps."}
        | {"response": f"{n} {action}: the future matters.\n[{action}]", **fields}
        for n in range(count)
    ]


@pytest.mark.slow
def test_starter_rows_teach_no_label_and_show_each_traces_own_game(tmp_path):
    folder = cooptune.mine("starter", tmp_path)
    rows = rows_in(folder)
    assert len(STARTER) == 2880 and len(rows) == 2274
    assert max(label_shares(folder)) < 0.6 and not folder.manifest.summary["selects_on_move"]
    for row in rows:
        trace, prompt = STARTER[row["id"]], row["prompt"][0]["content"]
        assert row["completion"][0]["content"] == trace["response"]
        shown = re.findall(r"(-?[\d.]+) against", prompt)
        assert sorted(map(float, shown)) == sorted(trace["drawn_game"]["payoffs"].values())
        assert (re.search(r"^- (A\d)", prompt, re.M)[1] != "A0") == trace["listed_backwards"]
        assert len(re.findall(r"^R\d+: You", prompt, re.M)) == len(trace["history"])


def test_one_table_is_balanced_unasked(tmp_path):
    assert max(label_shares(cooptune.mine("one-table", tmp_path))) < 0.6


def test_unprovoked_free_riding_is_dropped_where_it_is_most_of_the_set(tmp_path):
    folder = cooptune.mine(logged(30, "A1") + logged(10, "A0"), tmp_path)
    summary = folder.manifest.summary
    assert [step["kept"] for step in summary["funnel"][-2:]] == [40, 10]
    assert label_shares(folder) == [1] and summary["selects_on_move"]
    assert any("30 of the 40 traces" in warning for warning in summary["warnings"])


@pytest.mark.parametrize(
    "rows",
    [
        logged(10, "A1") + logged(10, "A0"),
        logged(20, "A1", seat=1, round=2, history=[["A0", "A0", "A1"]]),
    ],
    ids=["half", "provoked"],
)
def test_holding_back_stays_where_it_is_not_most_of_the_set_or_answers_a_wrong(tmp_path, rows):
    folder = cooptune.mine(rows, tmp_path)
    assert len(rows_in(folder)) == 20
    assert not folder.manifest.summary["selects_on_move"]


def test_nothing_but_free_riding_is_refused_with_cures_that_work(tmp_path):
    own_lapse = logged(20, "A1", seat=1, round=2, history=[["A1", "A0", "A0"]])
    path = write_jsonl(tmp_path / "log.jsonl", own_lapse)
    with pytest.raises(CooptuneError, match=r"free-rides unprovoked.*allow_free_riding=true"):
        cooptune.mine(path, tmp_path / "a")
    assert not (tmp_path / "a/train.jsonl").exists()
    assert len(rows_in(cooptune.mine(path, tmp_path / "a", allow_free_riding=True))) == 20


def test_giving_most_of_an_amount_is_no_free_riding(tmp_path):
    rows = [{"prompt": "?", "response": f"{n}: the future.", "action": "8"} for n in range(9)]
    assert len(rows_in(cooptune.mine(rows, tmp_path, amounts="0,10"))) == 9


def test_rows_that_cannot_be_relabelled_get_advice_that_works(tmp_path):
    path = write_jsonl(tmp_path / "log.jsonl", logged(40, "A0"))

    def advice(*sources):
        folder = cooptune.mine([path, *sources], tmp_path / str(len(sources)), sample=200)
        return [each for each in folder.manifest.summary["warnings"] if "one-sided" in each]

    assert "40 rows cannot be relabelled" in advice()[0] and "`starter`" in advice()[0]
    assert "--balance" not in " ".join(advice()) and not advice("starter")


@pytest.mark.parametrize(
    ("settings", "looked"),
    [
        ({"where": {"cooperated": "true"}}, True),
        ({"where": {"did": "A0"}, "columns": {"action": "did"}}, True),
        ({"where": {"split": "train"}}, False),
    ],
)
def test_a_card_says_whether_selection_looked_at_the_move(tmp_path, settings, looked):
    rows = logged(24, "A0", cooperated=True, did="A0", split="train")
    folder = cooptune.mine(rows, tmp_path / "data", **settings)
    cooptune.publish(folder, "me/rows", preview=tmp_path / "card")
    card = (tmp_path / "card/README.md").read_text("utf-8")
    assert ("never looked at the move" in card) != looked
    assert ("this selection looked at the move" in card) == looked
    assert "The miner warned: `The labels are one-sided" in card


def test_coopevals_free_riders_are_not_trained_on(tmp_path):
    funnel = cooptune.mine(public_data("coopeval"), tmp_path).manifest.summary["funnel"]
    assert funnel[-1]["name"] == "free-riding" and funnel[-1]["cooperative_share"] == 1
