"""Reading a run's folder for analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.folder import Manifest
from cooptune.analysis.cells import CellKey, tally_cells
from cooptune.analysis.config import VerdictConfig
from cooptune.analysis.findings import Verdicts
from cooptune.analysis.levels import traces_with_levels
from cooptune.analysis.ranking import Standing, ranking
from cooptune.analysis.results import Results
from cooptune.analysis.tournament import is_tournament
from cooptune.games.opponents import opponent_name
from cooptune.playing.arms import ArmConfig
from cooptune.prompts.config import with_recorded_prompt
from cooptune.traces.log import TRACES


@dataclass
class Run:
    """A folder of played matches, read for analysis."""

    folder: Path
    manifest: Manifest
    results: Results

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
        manifest, cells = Manifest.read(folder), {}
        if manifest and (folder / TRACES).exists():
            traces = traces_with_levels(folder, manifest)
            if seeds:
                end = manifest.config["first_seed"] + seeds
                traces = (trace for trace in traces if (trace.seed or 0) < end)
            cells = tally_cells(traces, manifest.summary.get("games_by_seat", ()))
        if not manifest or not cells:
            raise CooptuneError(
                f"{folder} holds no played matches. Give the output of `eval`, `play`, `study` or "
                "`run`."
            )
        played, summary = manifest.config, manifest.summary
        config = VerdictConfig.build({**played.get("verdicts", {}), **(margins or {})})
        arms = {
            name: ArmConfig.build(with_recorded_prompt(arm))
            for name, arm in summary["arms"].items()
        }
        games, opponents = summary["games"] or [], list(map(opponent_name, played["opponent"]))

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
            safe_games=summary.get("safe_games", []),
        )
        return cls(folder, manifest, results)

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts(self.results)

    @property
    def scripted_arms(self) -> list[str]:
        """Those whose adapter was trained on reasoning that a program wrote."""
        return self.manifest.summary.get("scripted_arms", [])

    def renamed(self, prefix: str) -> Results:
        """Its results with `prefix` before each arm's name, to stand beside other runs'."""
        results = self.results
        return replace(
            results,
            cells={key._replace(arm=prefix + key.arm): cell for key, cell in results.cells.items()},
            arm_configs={prefix + name: arm for name, arm in results.arm_configs.items()},
        )


def side_by_side(runs: Mapping[str, Run]) -> Results:
    """Several runs' results as one, for figures and tables. Verdicts stay within each run."""
    each = [run.renamed(f"{name}: ") for name, run in runs.items()]
    together = Results(
        cells={key: cell for results in each for key, cell in results.cells.items()},
        arm_configs={name: arm for results in each for name, arm in results.arm_configs.items()},
        config=each[0].config,
        trained_on=[game for results in each for game in results.trained_on],
    )
    together.rows = [row for results in each for row in results.rows]
    return together
