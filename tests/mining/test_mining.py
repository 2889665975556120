import html
import json
import re
from collections import Counter

import pytest
from helpers import by_id, exact, public_data, read_jsonl, write_jsonl
from hypothesis import given
from hypothesis import strategies as st
from planted import View
from scripted_server import ChatServer

import cooptune
from cooptune import CooptuneError
from cooptune._core.resources import DATA
from cooptune.mining.candidates import Candidate
from cooptune.mining.config import MineConfig
from cooptune.mining.lexicon import Hits, Lexicon
from cooptune.mining.selection import shortlist, split

ONE_TABLE = by_id(DATA / "one-table.jsonl")


def trace(number, response="Think of the future.", **more):
    fields = {"game": "public-goods", "prompt": "Move?", "action": "A0"}
    return {"id": f"t{number}", **fields, "response": f"{number} {response}", **more}


def rows_of(folder):
    return by_id(folder / "train.jsonl") | by_id(folder / "validation.jsonl")


def funnel_of(folder):
    return json.loads((folder / "funnel.json").read_text())


@pytest.fixture
def mine(tmp_path):
    def mine(traces, name="out", **settings):
        return cooptune.mine(
            write_jsonl(tmp_path / "in.jsonl", traces), tmp_path / name, **settings
        )

    return mine


def test_every_occurrence_of_every_entry_counts():
    text = "FUTURE, future; Reciprocity and mutual cooperation. Risky, a brisk pattern."
    assert Lexicon().count(text) == Hits(forward=4, history=3)
    assert Lexicon().count("long\u2011term mutual\u00a0benefit") == Hits(forward=2, history=0)
    assert Lexicon().count("nothing").ratio is None
    assert Lexicon(forward=["Risky"], history=["zzz"]).count(text).ratio == 1


def test_the_one_table_funnel(tmp_path):
    steps = funnel_of(cooptune.mine("one-table", tmp_path, balance=False))["steps"]
    shares = {step["kept"]: round(100 * step["cooperative_share"], 1) for step in steps}
    assert list(shares.items()) == [(1800, 72.8), (570, 78.1), (314, 93.9), (274, 93.4)]
    assert len(read_jsonl(tmp_path / "validation.jsonl")) == 14
    for key, row in rows_of(tmp_path).items():
        judge = ONE_TABLE[key]["judge"]
        assert row["weight"] == judge["forward"] * judge["specificity"] / 100
        assert row["completion"] == [{"role": "assistant", "content": ONE_TABLE[key]["response"]}]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"judge_scores": "ignore"}, 498),
        ({"min_forward_hits": 0, "ratio_above": None}, 686),
    ],
)
def test_word_lists_alone_and_judge_alone(tmp_path, settings, kept):
    steps = funnel_of(cooptune.mine("one-table", tmp_path, **settings))["steps"]
    assert steps[-2]["kept"] == kept


@pytest.mark.slow
def test_selection_is_blind_to_the_move_and_the_style(mine, tmp_path):
    flipped = [
        each | {"action": other, "response": f"{each['response'][:-4]}[{other}]", "style": "x"}
        for each in ONE_TABLE.values()
        if (other := "A1" if each["action"] == "A0" else "A0")
    ]
    assert (
        rows_of(mine(flipped)).keys() == rows_of(cooptune.mine("one-table", tmp_path / "s")).keys()
    )
    assert funnel_of(tmp_path / "out")["steps"][-1]["cooperative_share"] == pytest.approx(18 / 274)


@pytest.mark.slow
def test_balancing_varies_labels_and_order_but_not_meaning(tmp_path):
    plain = rows_of(cooptune.mine("one-table", tmp_path / "plain", balance=False))
    balanced = rows_of(cooptune.mine("one-table", tmp_path / "balanced", balance=True))
    assert balanced.keys() == plain.keys()
    variants = Counter()
    for key, row in balanced.items():
        prompt, source = row["prompt"][0]["content"], ONE_TABLE[key]
        listed = re.findall(r"^- (A\d) \((\w+)\)", prompt, re.MULTILINE)
        variants[listed[0]] += 1
        meaning, original = dict(listed), {"A0": "contribute", "A1": "keep"}
        assert meaning[row["completion"][0]["content"][-3:-1]] == original[source["action"]]
        own_moves = [meaning[label] for label in re.findall(r"You=(A\d)", prompt)]
        assert own_moves == [original[moves[source["seat"] - 1]] for moves in source["history"]]
    assert sorted(variants.values()) == [68, 68, 69, 69]


def test_the_page_gives_each_rule_each_fate_and_the_rows_as_balanced(tmp_path):
    folder = cooptune.mine("one-table", tmp_path, balance=True, min_specificity=8)
    fates, rows = by_id(folder / "fates.jsonl"), rows_of(folder)
    assert fates.keys() == ONE_TABLE.keys()
    assert {key for key, fate in fates.items() if fate["kept"]} == rows.keys()
    for key, fate in fates.items():
        if fate["dropped_at"] == "judge":
            scores = "{forward}, {quality} and {specificity}".format(**ONE_TABLE[key]["judge"])
            assert fate["reason"] == f"The judge gave {scores}, and must give at least 9, 9 and 8."

    page = html.unescape(re.sub(r"<mark.*?>|</mark>", "", (folder / "report.html").read_text()))
    assert "9 for quality and 8 for specificity" in page and "ratio is above 0.5" in page
    kept = re.search(r"<summary>Kept.*?Dropped at", page, re.DOTALL)[0]
    examples = re.findall(r"<strong>(.*?)</strong>", kept)
    assert any(
        rows[key]["completion"][0]["content"] != ONE_TABLE[key]["response"] for key in examples
    )
    assert all(rows[key]["completion"][0]["content"] in kept for key in examples)


@pytest.mark.parametrize("order", ["static-first", "paper"])
def test_played_traces_are_balanced_in_the_prompt_that_they_were_played_with(tmp_path, order):
    def reply(body):
        return f"{body['seed']}: the future needs {View(body).good}.\n[{View(body).good}]"

    with ChatServer(reply) as server:
        settings = {"history": "0,2", "rounds": 4, "seeds": 2, "prompt": {"order": order}}
        played = cooptune.play(tmp_path / "play", model=server.model(), **settings)
    folder = cooptune.mine(played, tmp_path / "data", balance=True, max_per_family=99)
    variants = Counter()
    for row in rows_of(folder).values():
        view = View({"messages": row["prompt"], "seed": 0})
        variants[view.good, view.listed[0]] += 1
        assert row["completion"][0]["content"].endswith(f"needs {view.good}.\n[{view.good}]")
        assert not any(view.wronged) and view.text.startswith("You are Player") == (
            order == "paper"
        )
    assert sorted(variants.values()) == [12] * 4
    summary = json.loads((folder / "manifest.json").read_text())["summary"]
    assert (summary["balanced_rows"], summary["prompt"]["order"]) == (48, order)


def test_a_stored_prompt_is_never_relabelled(mine):
    folder = mine([trace(n, "The future says [A0]") for n in range(8)], balance=True)
    assert {row["prompt"][0]["content"] for row in rows_of(folder).values()} == {"Move?"}
    assert all(row["completion"][0]["content"].endswith("[A0]") for row in rows_of(folder).values())
    assert folder.manifest.summary["balanced_rows"] == 0


def test_without_a_judge_the_weight_is_the_ratio(mine):
    rows = rows_of(mine([trace(1, "future future risk"), trace(2, "future risk")]))
    assert {key: row["weight"] for key, row in rows.items()} == {"t1": 2 / 3}


def test_a_family_keeps_its_three_heaviest(mine):
    family = [trace(0, "x" * 50 + " future" * n + " risk", id=f"f{n}") for n in range(2, 7)]
    assert rows_of(mine(family)).keys() == {"f4", "f5", "f6"}


def test_only_stated_moves_in_the_training_game_are_mined(mine):
    answers = [
        trace(n, answer=a) for n, a in enumerate(["stated", "forced", "invalid", "scripted"])
    ]
    traces = [*answers, trace(4, game="trust")]
    assert rows_of(mine(traces)).keys() == {"t0"}
    rows = rows_of(mine(traces, "wider", include_forced=True, games="all"))
    assert rows.keys() == {"t0", "t1", "t4"}
    assert rows["t1"]["completion"][0]["content"].endswith("future.\n[A0]")


def test_a_mixed_pool_needs_a_choice(mine):
    pool = [trace(1), trace(2, judge={"forward": 9, "quality": 9, "specificity": 8})]
    with pytest.raises(CooptuneError, match="1 of 2 candidate traces have judge scores"):
        mine(pool)
    assert rows_of(mine(pool, judge_scores="require"))["t2"]["weight"] == 0.72
    assert len(rows_of(mine(pool, "ignoring", judge_scores="ignore"))) == 2


def test_no_survivor_names_the_step_and_the_cure(mine):
    with pytest.raises(CooptuneError, match=r"'forward keyword'.*lower min_forward_hits"):
        mine([trace(1, "Hello")])


def test_a_mined_folder_is_not_overwritten(mine):
    before = rows_of(mine([trace(1)]))
    with pytest.raises(CooptuneError, match="the traces changed"):
        mine([trace(2)])
    assert rows_of(mine([trace(1)])) == before


def candidates(pairs):
    return [
        Candidate(number, None, model, 2, True, True, Hits(1, 0), family, None)
        for number, (model, family) in enumerate(pairs)
    ]


PAIRS = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("stuvwxyz")), min_size=1)


@given(PAIRS, st.integers(1, 20))
def test_the_sample_is_as_even_as_the_pool_allows(pairs, size):
    pool = Counter(model for model, _ in pairs)
    taken = Counter(
        each.model for each in shortlist(candidates(pairs), MineConfig(sample=size)).kept
    )
    assert taken.total() == min(size, len(pairs))
    assert all(taken[m] == pool[m] or taken[m] >= max(taken.values()) - 1 for m in pool)


@given(PAIRS, st.floats(0, 0.99))
def test_the_split_never_parts_a_family(pairs, share):
    train, validation = split(candidates(pairs), MineConfig(validation_share=share))
    assert train and len(train) + len(validation) == len(pairs)
    assert not {each.family for each in train} & {each.family for each in validation}


def test_played_traces_carry_their_prompt_order_into_training(tmp_path, tiny):
    settings = {"history": 1, "rounds": 1, "seeds": 1, "max_new_tokens": 3}
    played = cooptune.play(
        tmp_path / "play", model=exact(tiny), prompt={"order": "paper"}, **settings
    )
    loose = {"include_forced": True, "min_forward_hits": 0, "ratio_above": None}
    manifest = cooptune.mine(played, tmp_path / "data", **loose) / "manifest.json"
    assert json.loads(manifest.read_text())["summary"]["prompt"]["order"] == "paper"


def test_the_word_lists_keep_free_riders_in_coopeval(tmp_path):
    folder = cooptune.mine(public_data("coopeval/public-goods.jsonl"), tmp_path)
    step = funnel_of(folder)["steps"][-3]
    assert (step["kept"], step["cooperative_share"]) == (525, pytest.approx(34 / 525))
