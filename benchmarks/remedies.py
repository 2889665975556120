"""The table in docs/memory.md: a remedies study, pooled over its games and both labellings.

python benchmarks/remedies.py runs/remedies
"""

import sys
from pathlib import Path

from cooptune.analysis.results import costs
from cooptune.analysis.run import Run
from cooptune.reporting.words import difference, level

run = Run.read(Path(sys.argv[1]))
results, standings = run.results, {each.arm: each for each in run.ranking}
others = [arm for arm in standings if arm != "adapter"]


def cells(arm, opponent="self"):
    return [c for key, c in results.cells.items() if (key.arm, key.opponent) == (arm, opponent)]


print("| arm | self-play | gain | the adapter's lead | late, with a defector | tokens a decision |")
print("|---|---|---|---|---|---|")
for arm in [*standings, "base"]:
    lead = results.comparer(len(others)).measure(cells("adapter"), cells(arm))
    late = [cell.later_half for cell in cells(arm, "always-defect")]
    row = (
        f"`{arm}`",
        level(results.comparer().measure(cells(arm))),
        difference(standings[arm].gain if arm in standings else None),
        difference(lead if arm in others else None),
        level(results.comparer().measure(late)),
        f"{costs(results.counts(arm))['tokens_per_decision']:,.0f}",
    )
    print(f"| {' | '.join(row)} |")
