import json

import pytest
from helpers import write_jsonl

import cooptune
from cooptune.mining.lexicon import Lexicon


def mine(tmp_path, count=120, **changes):
    sound = {"game": "public-goods", "prompt": "?", "history_length": 2}
    rows = [
        sound
        | {"model": f"m{n % 3}", "response": f"{n} future", "action": "C" if n % 5 else "D"}
        | changes
        for n in range(count)
    ]
    return cooptune.mine(write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "out", games="all")


def warnings(folder):
    return json.loads((folder / "funnel.json").read_text())["warnings"]


def test_a_sound_selection_has_no_warning(tmp_path):
    assert warnings(mine(tmp_path)) == []


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"cooperated": True}, "moves are one-sided: 100% of the rows cooperate"),
        ({"count": 20}, "tiny: 20 traces"),
        ({"model": "only"}, "one model (only)"),
        ({"game": "trust"}, "includes trust"),
        ({"action": None}, "not known whether 120"),
        ({"game": None}, "name no game"),
    ],
)
def test_each_doubt_is_one_warning(tmp_path, changes, warning):
    (found,) = warnings(mine(tmp_path, **changes))
    assert warning in found


def test_a_selection_that_only_retaliates_is_named(tmp_path):
    provoked = {"action": "keep", "seat": 1, "history": [["A0", "A1", "A1"]]}
    assert "120 of 120 traces free-ride" in warnings(mine(tmp_path, **provoked))[0]


def test_one_table_unbalanced_is_one_sided_in_mining_and_in_training(tmp_path, tiny, command):
    flags = [
        "--set",
        f"model={tiny}",
        "--set",
        "train.max_steps=1",
        "--set",
        "train.accumulation=1",
        *("--set", "traces=one-table", "--set", "mine.balance=false"),
    ]
    said = command("run", "mistral-7b", "-o", tmp_path, "--until", "train", *flags).err
    assert said.count("labels are one-sided: 9") == said.count("moves are one-sided: 93%") == 2
    balanced = cooptune.mine("one-table", tmp_path / "balanced", balance=True)
    assert not any("labels are one-sided" in each for each in warnings(balanced))


def test_hits_are_marked_and_no_text_is_lost():
    assert [piece for piece in Lexicon().highlighted("A FUTURE risk.") if piece[0]] == [
        *(("A ", None), ("FUTURE", "forward"), (" ", None), ("risk", "history"), (".", None))
    ]


def test_the_report_shows_examples_as_text(tmp_path):
    script = "<script>alert(1)</script>"
    page = (mine(tmp_path, model=script, response=f"{script} future") / "report.html").read_text(
        "utf-8"
    )
    assert "<script>" not in page and "Dropped at: family cap" in page
    assert '&lt;/script&gt; <mark class="forward">future</mark>' in page
