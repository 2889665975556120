import re
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cooptune import Game, LearnConfig
from cooptune.learning.arenas import Draws
from cooptune.learning.credit import credits
from cooptune.learning.lessons import lessons_of, weighted
from cooptune.learning.minds import Act
from cooptune.learning.scores import best_of, held_out_scores
from cooptune.models.interface import Reply

GIFT = Game(
    id="gift",
    players=2,
    moves={"give": "give", "keep": "keep"},
    cooperative="give",
    payoffs={"give give": 4, "give keep": 2, "keep give": 5, "keep keep": 3},
)


def test_the_credit_equals_a_calculation_by_hand():
    # Two matches of two rounds. Seat 1's returns are 1.9 and 1, then 0.9 and 1; seat 2's are 1.9
    # and 1, then 2 and 0. So in the first match A is (1, 0) for seat 1 and (-0.1, 1) for seat 2.
    rewards = np.array([[[1, 1], [1, 1]], [[0, 2], [1, 0]]])
    own = np.array([[[1, -0.1], [0, 1]], [[-1, 0.1], [0, -1]]])
    assert credits(rewards, "own", 2) == pytest.approx(own)
    assert credits(rewards, "shared", 2)[0] == pytest.approx(np.array([[0.45, 0.45], [0.5, 0.5]]))
    # In round 2, seat 1 has w = ±0.9 and a partner with A = ±1, which adds 2 × 0.9 × 0.9.
    aligned = np.array([[[1, -0.1], [1.62, 1]], [[-1, 0.1], [1.62, -1]]])
    assert credits(rewards, "aligned", 2) == pytest.approx(aligned)


@given(st.integers(0, 999), st.sampled_from(["own", "shared", "aligned"]), st.floats(-9, 9))
def test_no_credit_depends_on_a_constant_added_to_all_payoffs_or_on_the_order_of_seats(
    seed, kind, constant
):
    rewards = np.random.default_rng(seed).random((4, 5, 3))
    expected = credits(rewards, kind, 5)
    assert credits(rewards + constant, kind, 5) == pytest.approx(expected, abs=1e-8)
    assert credits(rewards[..., ::-1], kind, 5)[..., ::-1] == pytest.approx(expected)


class Table:
    """Its chance to give, after each outcome of the last round: "gk" is that it gave in vain."""

    def __init__(self):
        self.giving = defaultdict(lambda: 1.0)
        self.asked = []

    @staticmethod
    def read(prompt):
        give = re.search(r"- (A\d) \(give\)", prompt)[1]
        last = re.findall(r"You=(A\d), P\d=(A\d)", prompt)[-1:]
        return "".join("g" if label == give else "k" for pair in last for label in pair), give

    def __call__(self, requests):
        self.asked += [request.key for request in requests]
        return [Reply("", probabilities=list(self.chances(request))) for request in requests]

    def chances(self, request):
        state, give = self.read(request.messages[-1]["content"])
        for reply in request.one_of:
            yield self.giving[state] if give in reply else 1 - self.giving[state]

    def learn(self, lessons):
        totals, gifts = defaultdict(float), defaultdict(float)
        for prompt, response, weight in lessons:
            state, give = self.read(prompt)
            totals[state] += weight
            gifts[state] += weight * (give in response)
        for state, total in totals.items():
            self.giving[state] += 0.25 * (gifts[state] / total - self.giving[state])


def table_after_learning(credit):
    config = LearnConfig(model="table", credit=credit, prompt={"reasoning": False}, history=[1, 3])
    table = Table()
    for number in range(20):
        table.learn(lessons_of(number, Draws(config, [GIFT], 0), table, [Table()]))
    return table.giving


def test_its_own_payoff_ends_in_defection():
    assert max(table_after_learning("own").values()) < 0.15


def test_the_shared_payoff_goes_on_giving_to_a_defector():
    assert min(table_after_learning("shared").values()) > 0.85


def test_alignment_reciprocates():
    giving = table_after_learning("aligned")
    assert giving["gg"] > 0.85 and giving["kg"] > 0.5
    assert giving["gk"] < 0.15 and giving["kk"] < 0.15


def test_each_distinct_prompt_is_worked_out_once():
    config = LearnConfig(model="table", prompt={"reasoning": False})
    table = Table()
    lessons_of(0, Draws(config, [GIFT], 0), table, [Table()])
    assert len(table.asked) == len(set(table.asked)) == 5  # Round 1, and four outcomes.


def scripted(rule):
    """It reads which move is best for all from the payoffs, and asks `rule` whether to make it."""

    def chances(request):
        prompt = request.messages[-1]["content"]
        pays = {
            label: float(re.search(rf"(\S+) against {label}(?: and {label})*(?:,|$)", line)[1])
            for label, line in re.findall(r"^- (A\d).*?: (.*)$", prompt, re.MULTILINE)
        }
        good, bad = max(pays, key=pays.get), min(pays, key=pays.get)
        last = re.findall(r"^R\d+: You=A\d(.*) →", prompt, re.MULTILINE)[-1:]
        move = good if rule(set(re.findall(r"A\d", "".join(last))) <= {good}) else bad
        return [float(move in reply) for reply in request.one_of]

    return lambda requests: [Reply("", probabilities=chances(each)) for each in requests]


def test_held_out_scores_of_known_players_and_the_one_that_is_kept():
    config = LearnConfig(model="table", prompt={"reasoning": False}, held_out_games=6)
    kind, mean, fair = (
        held_out_scores(Draws(config, [], 0), scripted(rule))
        for rule in (lambda _: True, lambda _: False, lambda partners_gave: partners_gave)
    )
    assert kind == {"payoff": 1, "take": 1, "reciprocity": 0, "round 1": 1}
    # Among four, a free-rider still profits from the two who give.
    assert mean == {"payoff": 0, "take": pytest.approx(0, abs=0.1), "reciprocity": 0, "round 1": 0}
    assert fair["take"] < 0.2 and fair | {"take": 0} == kind | {"take": 0, "reciprocity": 1}

    def kept(*scores):
        return best_of([{"step": step, "scores": each} for step, each in enumerate(scores)])["step"]

    assert kept(kind, fair, mean) == 1 and kept(fair, kind, mean) == 0
    # However well it does in the user's game, it may not be worse in public goods.
    assert kept(fair | {"given games": 0}, kind | {"given games": 1}) == 0


def test_sampled_replies_get_signed_weights_against_the_others_to_their_prompt():
    good, bad, lone, same = (
        Act("p", 1, "[1]"),
        Act("p", 9, "[9]"),
        Act("q", 2, "[2]"),
        Act("r", 3, "[3]"),
    )
    acts = [(good, 4), (good, 2), (bad, 1), (lone, -2), (same, 5), (same, 7)]
    assert weighted(acts) == [("p", "[1]", 0.25), ("p", "[9]", -0.25), ("q", "[2]", -0.5)]
