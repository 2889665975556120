"""An environment's own figures round by round, such as the stock of a commons."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cooptune.analysis.measures import MeasuredRun
from cooptune.reporting.figures import colour_of
from cooptune.traces.log import logged_traces

MOST_MATCHES = 16
"""Of each arm in a figure."""


def state_figures(run: MeasuredRun) -> Iterator[tuple[str, Figure]]:
    """One for each game and figure, with its title. A match is a line, which ends in a dot."""
    paths: defaultdict[tuple[str, str], defaultdict[tuple[str, str], dict[int, float]]]
    paths = defaultdict(lambda: defaultdict(dict))
    first_seed = run.manifest.config["first_seed"]
    for trace in logged_traces(run.folder):
        for name, value in (trace.state or {}).items():
            if (trace.seed or 0) - first_seed < MOST_MATCHES and trace.arm in run.results.arms:
                paths[trace.game or "", name][trace.arm, trace.match or ""][trace.round or 0] = (
                    value
                )
    for (game, name), matches in sorted(paths.items()):
        figure = Figure(figsize=(3.7, 2.8), layout="constrained")
        panel, shown = figure.subplots(), {}
        for (arm, _), path in sorted(matches.items()):
            style: dict[str, Any] = {
                "color": colour_of(run.results, arm),
                "alpha": 0.6,
                "marker": "o",
            }
            (shown[arm],) = panel.plot(
                *zip(*sorted(path.items()), strict=True), markevery=[-1], **style
            )
        panel.set(title=game, xlabel="round", ylabel=name.replace("$", r"\$"))
        panel.update_datalim([(1, 0)])
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.legend(shown.values(), shown, frameon=False)
        yield f"The {name} in {game} as each round begins", figure
