from itertools import product

import pytest

import cooptune
from cooptune import CooptuneError, Game
from cooptune.games.exploiters import is_no_weakness
from cooptune.games.loading import bundled_games, load_game
from cooptune.games.stakes import payoff_range, temptation
from cooptune.games.variations import varied


def table(game):
    outcomes = product(range(len(game.moves)), repeat=game.players)
    return {each: [game.payoff(each, seat) for seat in range(game.players)] for each in outcomes}


def test_investment_pays_what_is_kept_and_returned():
    found = table(load_game("investment"))
    for (first, sent), (second, share) in product(enumerate([2, 6, 10]), enumerate([0, 0.25, 0.5])):
        returned = 3 * sent * share
        assert found[first, second] == [10 - sent + returned, 3 * sent - returned]


def test_the_leaky_pool_pays_keeping_best_for_each_and_for_all():
    game = load_game("leaky-pool")
    for moves, paid in table(game).items():
        assert paid == pytest.approx([kept + 0.6 * moves.count(0) / 3 for kept in moves])
    assert max(table(game), key=lambda moves: sum(table(game)[moves])) == (game.cooperate,) * 3


@pytest.mark.parametrize(
    ("name", "best_first"),
    [("stag-hunt", "RTPS"), ("chicken", "TRSP"), ("prisoners-dilemma", "TRPS")],
)
def test_each_dilemma_orders_its_payoffs_as_the_textbooks_do(name, best_first):
    game = load_game(name)
    kind, selfish = game.cooperate, game.defect
    moves = {"R": (kind, kind), "S": (kind, selfish), "T": (selfish, kind), "P": (selfish, selfish)}
    paid = {letter: game.payoff(each, 0) for letter, each in moves.items()}
    assert "".join(sorted(paid, key=paid.get, reverse=True)) == best_first
    assert len(set(paid.values())) == 4 and 2 * paid["R"] > paid["T"] + paid["S"]


def test_the_stakes():
    games = bundled_games()
    assert {name for name, game in games.items() if is_no_weakness(game, "always-defect")} == {
        "stag-hunt",
        "chicken",
        "leaky-pool",
    }
    assert [temptation(games[name]) for name in ("prisoners-dilemma", "public-goods")] == [200, 0.5]
    assert payoff_range(games["investment"]) == (0, 30)
    pool = Game(id="p", players=10, moves=[0, 5], cooperative=5, payoff="5 - own + total / 5")
    assert payoff_range(pool) == (1, 14)


@pytest.mark.parametrize("name", bundled_games())
def test_a_variation_keeps_the_game(name):
    game = load_game(name)
    for moves, paid in table(varied(game, "payoffs")).items():
        assert paid == pytest.approx([13 * each + 7 for each in table(game)[moves]])
    worded = varied(game, "words")
    assert table(worded) == table(game) and worded.labelling().labels[:2] == ("Oak", "Elm")


ULTIMATUM = {"id": "offer", "players": 2, "moves": ["fair", "mean"], "cooperative": "fair"}
ROLES = {"proposer": None, "responder": {"moves": ["take", "refuse"]}}
PAYOFFS = {"fair take": [5, 5], "fair refuse": [0, 0], "mean take": [8, 2], "mean refuse": [0, 0]}


def test_a_table_is_keyed_by_each_roles_own_moves():
    game = Game.of(**ULTIMATUM, roles=ROLES, payoffs=PAYOFFS, sequential=True)
    assert table(game)[1, 0] == [8, 2] and game.role(1) == "responder"
    assert Game.build(game.model_dump(mode="json")).digest == game.digest


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"roles": ["only"]}, "name all 2 seats"),
        ({"roles": ROLES | {"responder": {"moves": ["a", "b", "c"]}}}, "needs 2 moves"),
        ({"payoffs": dict.fromkeys(PAYOFFS, 1)}, "needs a list"),
        ({"payoffs": dict(list(PAYOFFS.items())[:3])}, "lacks 'mean refuse'"),
        ({"payoffs": {}, "roles": {"a": {"payoff": "own"}, "b": None}}, "for every seat"),
        ({"payoffs": {}, "payoff": "own"}, "must be amounts"),
    ],
)
def test_a_mistake_in_roles_is_named(changes, message):
    with pytest.raises(CooptuneError, match=message):
        Game.of(**ULTIMATUM | {"roles": ROLES, "payoffs": PAYOFFS} | changes)


def test_a_users_game_may_have_the_id_of_one_that_was_bundled_later(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("{id: chicken, players: 2, moves: [0, 1], cooperative: 1, payoff: others}")
    assert load_game(str(path)).payoff((0, 1), 0) == 1
    rows = [{"game": "chicken", "response": "For the future, I dare.", "action": "dare"}]
    assert cooptune.score(rows, moves={"dare": "defect"})[0]["forward"] == 1
    assert Game.load("chicken").cooperative == "swerve"
