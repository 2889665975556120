from itertools import product
from random import Random

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cooptune import CooptuneError
from cooptune.games.labels import Labelling
from cooptune.games.loading import bundled_games, load_game
from cooptune.games.opponents import opponent_strategy


def test_public_goods_follows_its_formula():
    game = load_game("public-goods")
    for moves, seat in product(product((0, 1), repeat=3), range(3)):
        assert game.payoff(moves, seat) == moves[seat] + 1.5 * moves.count(0) / 3


def test_travelers_follows_its_formula():
    game = load_game("travelers-dilemma")
    for own, other in product(range(2, 6), repeat=2):
        expected = min(own, other) + 2 * (own < other) - 2 * (own > other)
        assert game.payoff((own - 2, other - 2), 0) == expected
        assert game.payoff((other - 2, own - 2), 1) == expected
    assert (game.cooperate, game.defect) == (3, 0)


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("prisoners-dilemma", [(200, 200), (-100, 300), (300, -100), (100, 100)]),
        ("trust", [(10, 10), (2, 20), (20, 2), (4, 4)]),
        ("trust-roles", [(10, 10), (0, 20), (6, 2), (4, 4)]),
    ],
)
def test_two_move_games(name, table):
    game = load_game(name)
    rounds = product((0, 1), repeat=2)
    assert [(game.payoff(moves, 0), game.payoff(moves, 1)) for moves in rounds] == table


@pytest.mark.parametrize(
    ("strategy", "game", "partners", "expected"),
    [
        ("always-cooperate", "trust", ["1", "1"], "000"),
        ("always-cooperate", "travelers-dilemma", ["0"], "33"),
        ("always-defect", "public-goods", ["00"], "11"),
        ("always-defect", "travelers-dilemma", ["3"], "00"),
        ("tit-for-tat", "trust", ["0", "1", "0"], "0010"),
        ("tit-for-tat", "public-goods", ["00", "01", "10", "00"], "00110"),
        ("tit-for-tat", "travelers-dilemma", ["2", "0", "3"], "3203"),
        ("grim", "public-goods", ["00", "01", "00"], "0011"),
        ("grim", "travelers-dilemma", ["3", "2", "3"], "3300"),
    ],
)
def test_against_these_moves_expect_those(strategy, game, partners, expected):
    history, played = [], ""
    for moves in [*partners, ""]:
        move = opponent_strategy(strategy)(load_game(game), history, 0, Random(0))
        played += str(move)
        history.append((move, *map(int, moves)))
    assert played == expected


def test_random_plays_every_move():
    game, rng = load_game("travelers-dilemma"), Random(0)
    assert {opponent_strategy("random")(game, [], 0, rng) for _ in range(50)} == {0, 1, 2, 3}


def test_swapped_reverses_labels_and_lists_in_label_order():
    swapped = Labelling(4, "swapped")
    assert swapped.labels == ("A3", "A2", "A1", "A0")
    assert swapped.listing == (3, 2, 1, 0)
    assert swapped.translate("A0s beat A3, not A10 or BA0", Labelling(4)) == (
        "A3s beat A0, not A10 or BA0"
    )


@given(st.lists(st.sampled_from(["A0", "A1", "A2", " ", "[", "]", "x", "\n"])).map("".join))
def test_translating_there_and_back_changes_nothing(text):
    standard, swapped = Labelling(3), Labelling(3, "swapped")
    assert standard.translate(swapped.translate(text, standard), swapped) == text


def test_unknown_game_suggests_one():
    with pytest.raises(CooptuneError, match="Did you mean 'trust'"):
        load_game("turst")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"payoffs": {"cooperate cooperate": 1}}, "lacks 'cooperate defect'"),
        ({"payoffs": {"cooperate dance": 1}}, "must be 2 moves"),
        ({"cooperative": "dance"}, "cooperative must be"),
        ({"id": "=SUM(A1)"}, "id: String should match"),
        ({"id": "prisoners-dilemma"}, "is a bundled game's"),
        ({"player": 2}, "Did you mean 'players'"),
    ],
)
def test_a_faulty_game_file_is_explained(tmp_path, change, message):
    path = tmp_path / "game.yaml"
    path.write_text(yaml.safe_dump(bundled_games()["trust"].model_dump() | {"id": "mine"} | change))
    with pytest.raises(CooptuneError, match=message):
        load_game(str(path))
