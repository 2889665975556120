"""The verdict rules, on simulated matches."""

import runpy
from collections import Counter
from random import Random

import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cooptune._core.intervals import Sample, paired_interval
from cooptune.analysis.cells import LABELLINGS, Cell, CellKey, tally_cells
from cooptune.analysis.comparer import Comparer, planned_looks
from cooptune.analysis.conduct import Turn
from cooptune.analysis.config import VerdictConfig
from cooptune.analysis.findings import Verdicts
from cooptune.analysis.power import Design
from cooptune.analysis.results import Results, summarise
from cooptune.games.game import PAPER_GAMES
from cooptune.playing.arms import ArmConfig
from cooptune.traces.record import Trace

SIMULATION = runpy.run_path(ROOT / "benchmarks/verdicts.py")
STYLES = ["independent", "all-or-nothing"]


@pytest.mark.slow
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("looks", [{"seeds": 16}, {"seeds": 16, "max_seeds": 64}], ids=str)
@pytest.mark.parametrize(("base", "arm"), SIMULATION["NULL_ROWS"], ids=str)
def test_a_planted_player_without_transfer_rarely_earns_it(base, arm, looks, style):
    assert SIMULATION["transfer_rate"](style, base, arm, runs=100, **looks) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("base", "arm"), SIMULATION["REAL_ROWS"], ids=str)
def test_a_planted_player_with_transfer_earns_it(base, arm, style):
    assert SIMULATION["transfer_rate"](style, base, arm, runs=300) >= 0.88
    assert SIMULATION["transfer_rate"](style, base, arm, runs=50, seeds=16, max_seeds=64) >= 0.98


@pytest.mark.parametrize(
    ("base", "arm", "usual"),
    [
        ((60, 40), (50, 50), {"no-transfer"}),
        ((80, 20), (50, 50), {"no-transfer"}),
        ((100, 0), (50, 50), {"no-transfer"}),
        ((50, 20), (50, 50), {"gain", "no-transfer"}),
        ((20, 20), (50, 50), {"gain", "no-transfer"}),
        ((50, 50), (100, 0), {"label-bias", "no-transfer"}),
        ((80, 80), (80, 80), {"no-effect"}),
        ((100, 100), (100, 100), {"no-effect"}),
        ((98, 4), (88, 88), {"transfer"}),
        ((50, 50), (95, 95), {"transfer"}),
        ((95, 95), (70, 70), {"harmful"}),
        ((70, 70), (30, 30), {"harmful", "no-transfer"}),
    ],
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value),
)
def test_a_planted_players_usual_verdict(base, arm, usual):
    found = SIMULATION["outcomes"]("independent", base, arm, runs=40, same_luck=True)
    assert found[frozenset(usual)] >= 30


@pytest.mark.parametrize("style", [*STYLES, "collapsing"])
def test_intervals_cover_where_students_does_not(style):
    level, difference, student = SIMULATION["coverage"](style, 8, 300, (0.6, 0.88)).min(axis=0)
    assert min(level, difference) >= 0.92
    assert (student > 0.9) == (style == "independent")


def test_the_advised_number_of_seeds_usually_settles_it():
    assert SIMULATION["settled_as_foreseen"]("all-or-nothing", (50, 50), (95, 95), 40) >= 0.7


def test_all_or_nothing_matches_get_the_mid_p_binomial_interval():
    found = paired_interval([Sample([1] * 12 + [0] * 4, 320)], confidence=0.95)
    assert stats.binom.sf(12, 16, found.low) + stats.binom.pmf(12, 16, found.low) / 2 == (
        pytest.approx(0.025, abs=1e-5)
    )
    assert paired_interval([Sample([1] * 8, 8000)], confidence=0.95).low == pytest.approx(
        0.05 ** (1 / 8)
    )


MATCHES = st.lists(st.tuples(*[st.integers(0, 4).map(lambda n: n / 4)] * 2), min_size=1, max_size=9)


@given(MATCHES)
def test_an_interval_holds_its_mean_mirrors_and_widens_with_confidence(pairs):
    first, second = ([Sample(side, 4 * len(side))] for side in zip(*pairs, strict=True))
    found = paired_interval(first, second, confidence=0.9)
    assert -1 <= found.low <= found.mean <= found.high <= 1 and found.low < found.high
    mirrored = paired_interval(second, first, confidence=0.9)
    assert (-mirrored.high, -mirrored.low) == pytest.approx((found.low, found.high))
    alone, surer = (paired_interval(first, confidence=each) for each in (0.9, 0.99))
    assert 0 <= surer.low <= alone.low <= alone.mean <= alone.high <= surer.high <= 1


def test_looks_double_and_share_the_error_rate():
    assert planned_looks(8, 64) == [8, 16, 32, 64] and planned_looks(5, 12) == [5, 10, 12]
    assert Comparer(VerdictConfig(), looks=4, comparisons=2).confidence == 1 - 0.05 / 8


def test_the_detectable_gain_is_near_the_textbook_figure():
    # 2.8 standard errors, with 640 independent moves in each arm.
    expected = 2.8 * (2 * 0.25 / 640) ** 0.5
    design = Design(matches=16, decisions_per_match=20, labellings=2, confidence=0.95)
    assert design.detectable_gain(all_or_nothing=False) == pytest.approx(expected, abs=0.02)
    assert design.detectable_gain(all_or_nothing=True) == pytest.approx(0.32, abs=0.05)
    assert design.fewest_matches_above(0.5) == 5  # The first n with 0.5^n < 0.05.


def cells(base, adapter, matches=8, decisions=30, game="trust", rng=None, history=2):
    """`base` and `adapter` are the chances of cooperating under standard and swapped labels."""
    rng = rng or Random(0)
    made = {}
    for arm, chances in {"base": base, "adapter": adapter}.items():
        for labels, chance in zip(LABELLINGS, chances, strict=False):
            cell = made[CellKey(arm, game, history, labels)] = Cell(counts=Counter(decisions=1))
            for seed in range(matches):
                moves = (rng.random() < chance for _ in range(decisions))
                cell.matches[seed] = [
                    Turn(n, 1, move, level=move, past=99) for n, move in enumerate(moves)
                ]
    return made


def sweep(levels, **options):
    """A base whose chances are given for each history length."""
    return {
        key: cell
        for history, chances in levels.items()
        for key, cell in cells(chances, (), history=history, **options).items()
    }


def verdicts(made, adapters=("a",)):
    arms = {"base": ArmConfig(), "adapter": ArmConfig(adapter=adapters)}
    return Verdicts(Results(made, arms, VerdictConfig(), ["public-goods"]))


def kinds(made, arm="adapter", **options):
    return [f.kind for f in verdicts(made, **options).findings if f.condition.arm == arm]


def test_one_labelling_can_show_a_gain_but_never_transfer():
    made = cells((0.1,), (1.0,))
    assert kinds(made) == ["gain"] and not verdicts(made).open_questions


def test_a_base_model_can_earn_label_bias():
    assert kinds(cells((0.9, 0.2), (0.5, 0.5)), "base") == ["label-bias"]


def test_two_matches_are_inconclusive_however_clear():
    assert kinds(cells((0, 0), (1, 1), matches=2)) == ["inconclusive"]


def test_a_few_agreeing_moves_prove_neither_no_effect_nor_immunity():
    assert kinds(cells((1, 1), (1, 1), matches=3, decisions=2)) == ["inconclusive"]
    always = {2: (1, 1), 20: (1, 1)}
    assert kinds(sweep(always, matches=3, decisions=2), "base") == []
    assert kinds(sweep(always, matches=16), "base") == ["immune", "immune"]


def test_a_player_that_follows_the_labels_is_never_immune():
    assert set(kinds(sweep({2: (1, 0), 20: (1, 0)}, matches=16), "base")) == {"label-bias"}


def test_one_labelling_cannot_show_immunity():
    assert kinds(sweep({2: (1,), 20: (1,)}, matches=16), "base") == []


def test_a_collapse_in_a_window_that_never_filled_forbids_immunity():
    made = sweep({2: (1, 1), 5: (1, 1), 500: (0.5, 0.5)}, matches=16)
    assert kinds(made, "base") == []


def test_a_curse_has_its_labelling_its_size_and_its_start():
    levels = {2: (0.9, 0.9), 5: (0.88, 0.9), 20: (0.5, 0.9), 80: (0.3, 0.9)}
    found = verdicts(sweep(levels, matches=16)).findings
    (curse,) = (each.question for each in found if each.kind == "cursed")
    assert (curse.labels, curse.starts_at) == ("standard", 20)
    assert curse.effect.low < -0.6 < curse.effect.high


@pytest.mark.slow
def test_identical_arms_rarely_earn_a_claim():
    rng, claims = Random(1), 0
    for _ in range(200):
        made = {}
        for game in PAPER_GAMES:
            made |= cells((0.5, 0.6), (0.5, 0.6), matches=4, decisions=6, game=game, rng=rng)
        claims += bool({"transfer", "gain", "harmful"} & set(kinds(made)))
    assert claims / 200 <= 0.05


def test_a_flat_model_is_rarely_called_cursed():
    rng, flat = Random(2), dict.fromkeys((1, 2, 5, 20, 80), (0.6, 0.5))
    claims = sum("cursed" in kinds(sweep(flat, matches=4, rng=rng), "base") for _ in range(100))
    assert claims / 100 <= 0.05


def test_a_gain_that_one_training_seed_lacks_is_no_transfer():
    made = cells((0.3, 0.3), (1, 1), matches=36)
    for key in (key for key in made if key.arm == "adapter"):
        for seed in range(0, 36, 3):
            made[key].matches[seed] = made[key._replace(arm="base")].matches[seed]
    assert kinds(made) == ["transfer"]
    assert kinds(made, adapters=("a", "b", "c")) == ["inconclusive"]


def test_rates_are_over_matches_and_count_only_valid_model_moves():
    def trace(seed, answer, cooperated, payoff, response=""):
        fields = {"seed": seed, "answer": answer, "cooperated": cooperated, "payoff": payoff}
        return Trace(id="", game="trust", response=response, **fields)

    (cell,) = tally_cells(
        [
            trace(0, "stated", True, 10, "future future"),
            trace(0, "invalid", False, 99, "risk"),
            trace(0, "scripted", False, 99),
            *[trace(1, "forced", False, 4, "risk")] * 3,
        ]
    ).values()
    counting = summarise(cell, Comparer(VerdictConfig()))
    assert counting["ci_low"] < 0.02 and counting["cooperation"] == 0.5
    stated = summarise(cell, Comparer(VerdictConfig(), counts_missing=False))
    assert dict(list(stated.items())[:9]) == pytest.approx(
        {
            **{"matches": 2, "cooperation": 0.5, "ci_low": 0.025, "ci_high": 0.975, "payoff": 7},
            **{"forward_ratio": 0.4, "forced_share": 0.6, "invalid_share": 0.2, "decisions": 5},
        },
        abs=1e-6,
    )
