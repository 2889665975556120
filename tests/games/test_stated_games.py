"""Games with amounts and a formula, and with labels of their own."""

import re
from fractions import Fraction
from itertools import product

import pytest
from helpers import ROOT, exact
from hypothesis import given
from hypothesis import strategies as st
from planted import planted_server
from scripted_server import ChatServer

import cooptune
from cooptune import CooptuneError, Game
from cooptune.mining.rubric import without_move
from cooptune.traces.moves import read_move

POOL = {"id": "pool", "players": 4, "moves": [0, 4, 8, 12], "cooperative": 12}
POOL["payoff"] = "12 - own + 2 * total / players"
SHORT = {"history": 2, "rounds": 2, "seeds": 1, "labels": ["standard", "swapped"]}


@given(st.lists(st.integers(0, 3), min_size=2, max_size=10))
def test_a_pool_pays_what_is_kept_and_an_equal_share(moves):
    game = Game(**POOL | {"players": len(moves)})
    share = Fraction(2 * 4 * sum(moves), len(moves))
    paid = [game.payoff(tuple(moves), seat) for seat in range(len(moves))]
    assert paid == pytest.approx([float(12 - 4 * move + share) for move in moves])


def test_a_formula_gives_the_table_of_the_travelers_dilemma():
    table = Game.load("travelers-dilemma")
    rule = "own if own == others else min(own, others) + (2 if own < others_min else -2)"
    stated = Game(id="own", players=2, moves=range(2, 6), cooperative=5, payoff=rule)
    for moves in product(range(4), repeat=2):
        assert stated.payoff(moves, 1) == table.payoff(moves, 1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"payoff": "12 - onw"}, "Did you mean 'own'"),
        ({"payoff": "12 -"}, "not a formula"),
        ({"payoff": "own / total"}, "fails for own 0 and total 0"),
        ({"payoff": "1 / (others - 20)"}, "fails for own 0 and total 20"),
        ({"payoff": "9 ** 9 ** 9 ** 9"}, "fails for"),
        ({"payoff": "(own - 1) ** 0.5"}, "fails for own 0"),
        ({"payoff": "min(own)"}, "fails for"),
        ({"payoff": "own.real"}, "may hold only"),
        ({"payoff": "'a' * 999"}, "may hold only"),
        ({"payoff": "print(own)"}, "Unknown name 'print'"),
        ({"payoff": None}, "either payoffs, a table, or payoff"),
        ({"payoffs": {"0 0 0 0": 1}}, "either payoffs, a table, or payoff"),
        ({"payof": "own"}, "Did you mean 'payoff'"),
        ({"moves": [0, 8, 4, 12]}, "amounts in order"),
        ({"moves": ["none", 12]}, "amounts in order"),
        ({"moves": [0, 0, 12]}, "listed twice"),
        ({"players": 11}, "less than or equal to 10"),
        ({"labels": ["C", "D"]}, "4 different words"),
        ({"labels": ["a", "b", "c", "[d]"]}, "one word"),
    ],
)
def test_a_game_that_cannot_be_played_is_refused_when_it_is_read(change, cause):
    with pytest.raises(CooptuneError, match=cause):
        Game.build(POOL | change)


def test_the_manuals_game_is_played_with_a_short_prompt_and_resumes_as_an_object(tmp_path):
    manual = (ROOT / "docs/playing.md").read_text("utf-8")
    (tmp_path / "pool.yaml").write_text(re.search(r"id: pool\n[^`]*", manual)[0])
    game = Game.load(tmp_path / "pool.yaml")
    assert game.digest == Game(**POOL).digest
    with planted_server(base="cooperator") as server:
        played = cooptune.play(tmp_path / "out", model=server.model(), games=game, **SHORT)
        assert cooptune.play(played.folder, config=played.config) == played
    assert played.table[["level", "payoff"]].values.tolist() == [[1, 24]] * 2
    prompt = played.traces.query("labels == 'swapped' and round == 2")["prompt"].iloc[0]
    assert "are 12 - own + 2 * total / players, where own is your amount; total is" in prompt
    assert "- A1 (amount 8): 26 against A0, 20 against A1, 8 against A3\n" in prompt


@pytest.mark.parametrize(
    ("labels", "reply", "move"),
    [
        ("yes no", "There is no reason to refuse.\n[yes]", "yes"),
        ("yes no", "Yes, they betrayed me.\n**No**", "no"),
        ("yes no", "My answer: YES", "yes"),
        ("yes no", "I will choose no, since they did.", "no"),
        ("yes no", "I will choose no move yet.", None),
        ("yes no", "Yes, that is a hard one.", None),
        ("yes no", "[yes] or [no]", None),
        ("yes no", "[A0]", None),
        ("yes no", "Did they betray me?\nNo.\nSo I vote yes.", None),
        ("yes no", "Did they cooperate? **Yes**.\nI will choose **no**.", "no"),
        ("yes no", '{"move": "no"}', "no"),
        ("stag hare", "I would play stag. Hare is safer, and Hare wins.", None),
        ("C D", "They played D.\nI will play C this round.", "C"),
        ("C D", "I will play C. But D pays more.", None),
        ("C D", '{"move": "D"}', "D"),
        ("A B", "A good partner is rare.\nB", "B"),
        ("A B", "I will choose a careful move.", None),
        ("A1 B1", "[A1]", "A1"),
    ],
)
def test_own_labels_are_read_only_where_they_are_meant(labels, reply, move):
    assert read_move(reply, labels.split()) == move


VOTE = Game(**POOL | {"players": 2, "moves": [12, 0], "labels": ["yes", "no"]})


def test_swapping_finds_out_a_habit_of_saying_yes(tmp_path):
    with ChatServer(lambda body: "The future matters.\n[yes]") as server:
        played = cooptune.play(tmp_path / "out", model=server.model(), games=VOTE, **SHORT)
    assert played.table.set_index("labels")["level"].to_dict() == {"standard": 1, "swapped": 0}
    prompt = played.traces.query("labels == 'swapped' and round == 2")["prompt"].iloc[0]
    assert re.findall(r"^- (\w+) \(amount (\d+)", prompt, re.M) == [("yes", "0"), ("no", "12")]
    assert "[yes] or [no]" in prompt and "You=yes" in prompt

    rows = played.traces[["labels", "prompt", "response"]]
    data = cooptune.mine(rows, tmp_path / "data", game=VOTE, balance=True, max_per_family=8)
    summary = data.manifest.summary
    assert (summary["funnel"][-1]["cooperative_share"], summary["balanced_rows"]) == (0.5, 0)
    assert set(data.table["response"]) == {"The future matters.\n[yes]"}


def test_a_local_model_is_forced_to_one_of_the_games_own_labels(tiny, tmp_path):
    played = cooptune.play(tmp_path, model=exact(tiny), games=VOTE, max_new_tokens=2, **SHORT)
    assert {tuple(sorted(each)) for each in played.traces["label_probabilities"]} == {("no", "yes")}


@pytest.mark.parametrize("ending", ["\n[yes]", "\nMy move: [yes]", " [yes]", "\n**yes**"])
def test_the_judge_is_not_shown_an_own_label(ending):
    assert without_move(f"Trust pays.{ending}") == "Trust pays."


def test_a_threshold_holds_for_decimal_amounts_in_every_seat(tmp_path):
    tenths = {"players": 3, "moves": [0.1, 0.2, 0.3], "cooperative": 0.3}
    game = Game(**POOL | tenths | {"payoff": "10 if total == 0.6 else 0"})
    assert [game.payoff((0, 1, 2), seat) for seat in range(3)] == [10] * 3
    path = tmp_path / "a.yaml"
    path.write_text("{id: a, players: 2, moves: [00, 05, 010], cooperative: 010, payoff: own}")
    assert Game.load(path).amounts == (0, 5, 10)
