from random import Random

import pytest
from helpers import past_of
from hypothesis import given
from hypothesis import strategies as st

from cooptune import CooptuneError
from cooptune.analysis.conduct import Turn, reactions
from cooptune.games.loading import load_game
from cooptune.games.opponents import opponent_strategy
from cooptune.memory.config import MemoryConfig
from cooptune.memory.policies.window import ideal, polar
from cooptune.mining.lexicon import count_words


def answers(name, moves, resumed=False, **options):
    """The opponent's moves against these. If `resumed`, it is made anew in each round."""
    strategy, history = opponent_strategy(name, **options), []
    for move in moves:
        strategy = opponent_strategy(name, **options) if resumed else strategy
        history.append(("CD".index(move), strategy(load_game("trust"), history, 1, Random(0))))
    return "".join("CD"[theirs] for _, theirs in history)


def test_a_partner_lapses_once_a_third_of_the_way_in():
    assert answers("lapse-once", "D" * 8, opening=2, rounds=6) == "CCCCDCCC"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"), [("WinStayLoseShift", "CCDCCDD"), ("TitFor2Tats", "CCCDCCC")]
)
def test_axelrods_strategies_play_as_published(name, expected):
    assert answers(f"axelrod:{name}", "CDDCDCC") == expected


@pytest.mark.slow
def test_a_random_axelrod_strategy_resumes_to_the_same_moves():
    whole = answers("axelrod:GTFT", "D" * 30, seed=3)
    assert set(whole[1:]) == {"C", "D"}
    assert answers("axelrod:GTFT", "D" * 30, resumed=True, seed=3) == whole


def test_an_unknown_axelrod_strategy_is_named():
    with pytest.raises(CooptuneError, match="Did you mean 'TitForTat'"):
        opponent_strategy("axelrod:TitForTatt")


@pytest.mark.parametrize(
    ("own", "theirs", "expected"),
    [
        ("CCDDCC", "CDCCCC", (1 / 6, 1, 2, 1)),
        ("CCDDDD", "CDCCCC", (1 / 6, 1, None, 0)),
        ("CDCCCD", "DCDCDC", (3 / 6, 2 / 3, 0.5, 2 / 3)),
    ],
)
def test_reactions(own, theirs, expected):
    pairs = enumerate(zip(own, theirs, strict=True), 1)
    turns = [Turn(number, 1, a == "C", 0, b == "D") for number, (a, b) in pairs]
    assert tuple(reactions(turns).values()) == pytest.approx(expected)


MOVES = st.tuples(st.integers(0, 3), st.integers(0, 3))


@given(st.lists(MOVES, max_size=30), st.integers(0, 20), st.integers(0, 25))
def test_sanitizing_keeps_the_windows_size_and_its_latest_rounds(history, length, recent):
    past = past_of("travelers-dilemma", history, length)
    shown = min(length, len(history))
    invented = max(0, shown - recent)
    poles = {0 if move < 2 else 3 for moves in history for move in moves}
    for policy, allowed in {ideal: {3}, polar: poles}.items():
        rounds = policy(past, MemoryConfig(recent=recent)).rounds
        assert list(rounds) == list(range(len(history) - shown + 1, len(history) + 1))
        assert list(rounds.values())[invented:] == history[len(history) - shown + invented :]
        assert {move for moves in list(rounds.values())[:invented] for move in moves} <= allowed


def test_the_pure_lists_match_whole_words():
    counts = count_words(
        "A brisk, RISKY worst-case; distrust is not trust, and unfair is not fair."
    )
    assert counts == {"words": 13, "forward": 0, "history": 3, "paranoia": 4, "cooperation": 2}
