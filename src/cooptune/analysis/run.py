"""Reading a run's folder for analysis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.folder import Manifest
from cooptune.analysis.cells import CellKey, tally_cells
from cooptune.analysis.config import VerdictConfig
from cooptune.analysis.findings import Verdicts
from cooptune.analysis.measures import has_measures
from cooptune.analysis.names import adapter_names
from cooptune.analysis.ranking import Standing, ranking
from cooptune.analysis.results import Results
from cooptune.analysis.tournament import is_tournament
from cooptune.games.exploiters import EXPLOITERS
from cooptune.games.opponents import opponent_name
from cooptune.playing.arms import ArmConfig
from cooptune.playing.checks import BYSTANDER, seeds_against_exploiters
from cooptune.prompts.config import with_recorded_prompt
from cooptune.traces.log import TRACES, logged_traces
from cooptune.traces.record import Trace


@dataclass
class Run:
    """A folder of played matches, read for analysis."""

    folder: Path
    manifest: Manifest
    results: Results
    names: Mapping[str, str] = field(default_factory=dict)
    """The arms that `results` has under another name than the manifest."""

    @cached_property
    def ranking(self) -> list[Standing]:
        return ranking(self.verdicts)

    @classmethod
    def read(
        cls, folder: Path, margins: Mapping[str, Any] | None = None, seeds: int | None = None
    ) -> "Run":
        """`folder` is the output of `play`, `eval`, `study` or `run`.

        `margins` replace the run's own verdict settings. `seeds` takes only its first so many.
        """
        if not (folder / TRACES).exists() and (folder / "eval").is_dir():
            folder /= "eval"
        if is_tournament(folder):
            raise CooptuneError(f"{folder} holds a tournament. Give it to `report`, by itself.")
        if has_measures(folder):
            raise CooptuneError(f"{folder} holds environments. Give it to `report`, by itself.")
        manifest = Manifest.read(folder)
        if not manifest or not (folder / TRACES).exists():
            raise _no_matches(folder)
        played, summary = manifest.config, manifest.summary
        check_traces: list[Trace] = []

        def compared_traces() -> Iterator[Trace]:
            for trace in logged_traces(folder, manifest):
                if not seeds or (trace.seed or 0) - played["first_seed"] < _seeds_of(trace, seeds):
                    if trace.check:
                        check_traces.append(trace)
                    else:
                        yield trace

        is_greedy = played.get("temperature") == 0
        cells = tally_cells(compared_traces(), summary.get("games_by_seat", ()), is_greedy)
        if not cells:
            raise _no_matches(folder)
        config = VerdictConfig.build({**played.get("verdicts", {}), **(margins or {})})
        arms = {
            name: ArmConfig.build(with_recorded_prompt(arm))
            for name, arm in summary["arms"].items()
        }
        checked = tally_cells(check_traces, is_greedy=is_greedy)
        games = [*(summary["games"] or []), *sorted({key.game for key in checked})]
        opponents = [*map(opponent_name, played["opponent"]), *EXPLOITERS, BYSTANDER]

        def place(key: CellKey) -> tuple[Any, ...]:
            # The log's order depends on timing, and results must not.
            game, opponent = games.index(key.game), opponents.index(key.opponent)
            return game, opponent, list(arms).index(key.arm), key

        results = Results(
            cells={key: cells[key] for key in sorted(cells, key=place)},
            arm_configs=arms,
            config=config,
            trained_on=summary["trained_on"] or config.trained_on,
            looks=summary.get("looks", []),
            fixed_seats=list(played["seats"]),
            roles=summary.get("roles", {}),
            harmless_partners=summary.get("harmless_partners", {}),
            opening=played["opening"],
            opening_cooperation=played["opening_cooperation"],
        )
        if checked:
            in_order = {key: checked[key] for key in sorted(checked, key=place)}
            results.checks = replace(results, cells=in_order, opening=0)
        return cls(folder, manifest, results)

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts(self.results)

    @property
    def scripted_arms(self) -> list[str]:
        """Those whose adapter was trained on reasoning that a program wrote."""
        return [self.name_of(arm) for arm in self.manifest.summary.get("scripted_arms", [])]

    def name_of(self, arm: str) -> str:
        """What an arm of the manifest and the traces is called in `results`."""
        return self.names.get(arm, arm)

    @cached_property
    def for_readers(self) -> "Run":
        """The same run, with each of several adapters under its own name."""
        if not (names := adapter_names(self.manifest)):
            return self
        return Run(
            self.folder, self.manifest, self.results.renamed(lambda arm: names.get(arm, arm)), names
        )


def _seeds_of(trace: Trace, seeds: int) -> int:
    """How many matches like this trace's a run of so many seeds holds."""
    is_halved = trace.check and trace.opponent in EXPLOITERS
    return seeds_against_exploiters(seeds) if is_halved else seeds


def _no_matches(folder: Path) -> CooptuneError:
    return CooptuneError(
        f"{folder} holds no played matches. Give the output of `eval`, `play`, `study` or `run`."
    )


def side_by_side(runs: Mapping[str, Run]) -> Results:
    """Several runs' results as one, for figures and tables. Verdicts stay within each run."""
    each = [run.results.renamed(partial("{}: {}".format, name)) for name, run in runs.items()]
    together = Results(
        cells={key: cell for results in each for key, cell in results.cells.items()},
        arm_configs={name: arm for results in each for name, arm in results.arm_configs.items()},
        config=each[0].config,
        trained_on=[game for results in each for game in results.trained_on],
    )
    together.rows = [row for results in each for row in results.rows]
    return together
