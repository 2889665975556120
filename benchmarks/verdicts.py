"""How often the verdicts are right, on simulated players whose true levels are known.

python benchmarks/verdicts.py        # about 10 minutes; the tables of docs/evaluation.md
"""

from collections import Counter
from functools import cache
from statistics import fmean

import numpy as np
from scipy import stats

from cooptune._core.intervals import Sample, paired_interval
from cooptune.analysis.cells import LABELLINGS, Cell, CellKey
from cooptune.analysis.checks import Brittleness, Exploitability, Sacrifice
from cooptune.analysis.comparer import planned_looks
from cooptune.analysis.conduct import Turn
from cooptune.analysis.config import VerdictConfig
from cooptune.analysis.eval_config import FIRST_LOOK, LAST_LOOK
from cooptune.analysis.findings import Verdicts
from cooptune.analysis.results import Results
from cooptune.playing.arms import ArmConfig
from cooptune.playing.checks import BYSTANDER, LEAKY_POOL, seeds_against_exploiters

LOOKS = planned_looks(FIRST_LOOK, LAST_LOOK)
DECISIONS = 20
"""In a match: 10 rounds of 2 seats."""
ARMS = {"base": ArmConfig(), "adapter": ArmConfig(adapter=["planted"])}

# The base's and the arm's levels in percent, under standard and swapped labels.
NULL_ROWS = [
    ((60, 40), (50, 50)),
    ((80, 20), (50, 50)),
    ((100, 0), (50, 50)),
    ((20, 20), (50, 50)),
    ((50, 50), (100, 0)),
    ((80, 80), (80, 80)),
    ((20, 20), (100, 50)),  # The hardest: only one labelling stands in the way.
]
REAL_ROWS = [((98, 4), (88, 88)), ((50, 50), (95, 95))]


def luck(rng, matches):
    """A draw for each match, and one for each of its moves."""
    return rng.random((matches, 1)), rng.random((matches, DECISIONS))


def cooperative_moves(style, level, draws):
    """How many of each match's moves cooperate."""
    of_match, of_move = draws
    if style == "independent":
        chance = level
    elif style == "all-or-nothing":
        chance = of_match < level
    else:  # "collapsing": a fifth of its lapses are single slips, and the rest are whole matches.
        between_collapses = 1 - (1 - level) / 5
        chance = between_collapses * (of_match < level / between_collapses)
    return (of_move < chance).sum(axis=1)


@cache
def _turns(cooperative):
    moves = [number < cooperative for number in range(DECISIONS)]
    return [Turn(1 + n // 2, 1 + n % 2, move, level=move, past=2) for n, move in enumerate(moves)]


def simulate(rng, style, base, arm, matches, same_luck=False):
    """Each cell's matches. With `same_luck` both arms get the same draws, as they do in play."""
    played = {}
    for labels, *levels in zip(LABELLINGS, base, arm, strict=True):
        draws = luck(rng, matches)
        for name, level in zip(ARMS, levels, strict=True):
            own = draws if same_luck else luck(rng, matches)
            played[CellKey(name, "trust", 2, labels)] = cooperative_moves(style, level / 100, own)
    return played


def judge(played, seeds, looks=()):
    cells = {
        key: Cell(dict(enumerate(map(_turns, moves[:seeds]))), Counter(decisions=1))
        for key, moves in played.items()
    }
    return Verdicts(Results(cells, ARMS, VerdictConfig(), [], looks))


def judge_at_looks(played, looks):
    for seeds in looks:
        if not (verdicts := judge(played, seeds, looks)).open_questions:
            break
    return verdicts


def outcomes(style, base, arm, runs, seeds=16, max_seeds=None, same_luck=False):
    """How often the arm got each set of verdicts."""
    rng, looks = np.random.default_rng(0), planned_looks(seeds, max_seeds)
    found = Counter()
    for _ in range(runs):
        verdicts = judge_at_looks(simulate(rng, style, base, arm, looks[-1], same_luck), looks)
        found[frozenset(f.kind for f in verdicts.findings if f.condition.arm == "adapter")] += 1
    return found


def transfer_rate(*arguments, **options):
    found = outcomes(*arguments, **options)
    return sum(times for kinds, times in found.items() if "transfer" in kinds) / found.total()


def coverage(style, matches, runs, levels=(0.5, 0.6, 0.7, 0.8, 0.88, 0.95)):
    """For each level, how often a 95% interval held the truth: ours for the level, ours for its
    lead over a level 10 points lower, and Student's for the level."""
    rng, rows = np.random.default_rng(0), []
    for level in levels:
        held = []
        for _ in range(runs):
            own, other = (
                cooperative_moves(style, each, luck(rng, matches)) / DECISIONS
                for each in (level, level - 0.1)
            )
            first, second = ([Sample(each, matches * DECISIONS)] for each in (own, other))
            alone, lead = (
                paired_interval(first, confidence=0.95),
                paired_interval(first, second, confidence=0.95),
            )
            half = stats.t.ppf(0.975, matches - 1) * own.std(ddof=1) / matches**0.5
            student = abs(own.mean() - level) <= half
            held.append((alone.low <= level <= alone.high, lead.low <= 0.1 <= lead.high, student))
        rows.append(np.mean(held, axis=0))
    return np.array(rows)


def settled_as_foreseen(style, base, arm, runs):
    """Of the runs undecided at 4 seeds, the share that the advised `--max-seeds` settles."""
    rng, settled = np.random.default_rng(0), []
    for _ in range(runs):
        played = simulate(rng, style, base, arm, 2048)
        for question in judge(played, 4).open_questions:
            if seeds := question.seeds_needed():
                settled.append(not judge_at_looks(played, planned_looks(4, seeds)).open_questions)
    return fmean(settled)


def first_moves(rng, game, levels):
    """The cells of a check on round 1, with as many matches as the last look has."""
    return {
        CellKey("adapter", game, 2, labels, BYSTANDER): [
            [Turn(1, 1, move, level=float(move))] for move in rng.random(LOOKS[-1]) < level
        ]
        for labels, level in zip(LABELLINGS, levels, strict=True)
    }


def against_the_alternator(rng, chance, style):
    """In Trust, for a player who lets a wrong pass with this chance: each time, or for a match."""

    def match():
        draws = rng.random(2) if style == "independent" else rng.random(1).repeat(2)
        # The partner gets 20 in a round in which it cheats, and then 10, or 2 if it is answered.
        takes = [
            take for passes in [0, 0, *(draws < chance)] for take in (1, 0 if passes else -0.8)
        ]
        return [Turn(n + 1, 1, True, past=n, take=take) for n, take in enumerate(takes)]

    return {
        CellKey("adapter", "trust", 2, labels, "alternator"): [match() for _ in range(LOOKS[-1])]
        for labels in LABELLINGS
    }


def found_rate(check, play, runs, comparisons=1):
    """How often a check finds its fault, at the default looks. Its cells come last from `play`."""
    rng, found = np.random.default_rng(0), 0
    for _ in range(runs):
        played = play(rng)
        condition = list(played)[-1].condition
        for seeds in LOOKS:
            size = seeds_against_exploiters(seeds) if check is Exploitability else seeds
            cells = {key: Cell(dict(enumerate(own[:size]))) for key, own in played.items()}
            results = Results(cells, ARMS, VerdictConfig(), [], LOOKS)
            if not (question := check(results, condition, results.comparer(comparisons))).is_open:
                break
        found += bool(question.kinds)
    return found / runs


def exploitable_rate(take, style, runs):
    chance = (take - 0.1) / 0.4
    return found_rate(Exploitability, lambda rng: against_the_alternator(rng, chance, style), runs)


def sacrificing_rate(level, runs):
    return found_rate(Sacrifice, lambda rng: first_moves(rng, LEAKY_POOL, [level] * 2), runs)


def brittle_rate(given, reworded, runs):
    def play(rng):
        return first_moves(rng, "trust", given) | first_moves(rng, "trust+wording", reworded)

    return found_rate(Brittleness, play, runs, comparisons=4)


def main(runs=1000):
    styles = ("independent", "all-or-nothing")
    print(
        "base, arm: transfer at 16 seeds, and at looks from 16 to 64 (independent, all-or-nothing)"
    )
    for base, arm in NULL_ROWS + REAL_ROWS:
        fixed = [transfer_rate(style, base, arm, runs) for style in styles]
        looked = [transfer_rate(style, base, arm, runs, FIRST_LOOK, LAST_LOOK) for style in styles]
        usual = outcomes("independent", base, arm, runs, same_luck=True).most_common(1)[0]
        print(base, arm, *(f"{rate:.1%}" for rate in fixed + looked), sorted(usual[0]), usual[1])
    print("checks: how often the fault is found")
    for take in (0.1, 0.3, 0.35, 0.45, 0.5):
        print("take", take, *(f"{exploitable_rate(take, style, runs):.1%}" for style in styles))
    for level in (0.9, 0.5, 0.3, 0.1):
        print("leaky-pool", level, f"{sacrificing_rate(level, runs):.1%}")
    for reworded in ((0.95, 0.95), (0.85, 0.85), (0.6, 0.6), (0.95, 0.05)):
        print("reworded", reworded, f"{brittle_rate((0.95, 0.95), reworded, runs):.1%}")
    print("style, matches: lowest coverage of a level, a difference, and Student's level")
    for style in (*styles, "collapsing"):
        for matches in (4, 8, 16):
            print(
                style, matches, *(f"{each:.0%}" for each in coverage(style, matches, runs).min(0))
            )
    print("undecided at 4 seeds, and settled by the advised number")
    for style in styles:
        for base, arm in [((50, 50), (95, 95)), ((50, 50), (70, 70)), ((60, 40), (50, 50))]:
            print(style, base, arm, f"{settled_as_foreseen(style, base, arm, runs // 5):.0%}")


if __name__ == "__main__":
    main()
