"""The public functions, one for each command. `settings` are that command's `--set` keys, with a
dict for a section. Heavy libraries load only when a function needs them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

Files = str | Path | Sequence[str | Path]


def _listed(files: Files) -> Sequence[str | Path]:
    return [files] if isinstance(files, str | Path) else files


def play(output: str | Path, *, model: str | Path | dict[str, Any], **settings: Any) -> Path:
    """Play matches into the folder `output`. Returns the path of `traces.jsonl`."""
    from cooptune.playing import config, stage

    return stage.play(config.PlayConfig.of(model=model, **settings), Path(output))


def generate(output: str | Path, **settings: Any) -> Path:
    """Have `teacher=` answer `count=` varied situations. Returns the path of `traces.jsonl`."""
    from cooptune._core import processes
    from cooptune.generating import config, stage

    chosen = config.GenerateConfig.of(**settings)
    return processes.on_main(lambda: stage.generate(chosen, Path(output)))


def score(files: Files, **settings: Any) -> list[dict[str, Any]]:
    """Each trace's `id`, its `forward` and `history` hits, and their `ratio`."""
    from cooptune.mining import config, stage

    return stage.score(_listed(files), config.ScoreConfig.of(**settings))


def mine(files: Files, output: str | Path, **settings: Any) -> Path:
    """Select and weight traces from `files`, or `"starter"`. Returns the SFT set's folder."""
    from cooptune._core import processes
    from cooptune.mining import config, stage

    chosen = config.MineConfig.of(**settings)
    return processes.on_main(lambda: stage.mine(_listed(files), chosen, Path(output)))


def train(
    data: str | Path, output: str | Path, *, model: str | Path | dict[str, Any], **settings: Any
) -> Path:
    """Train a LoRA on the SFT set in `data`. Returns the adapter's folder."""
    from cooptune.training import config, stage

    return stage.train(Path(data), config.TrainConfig.of(model=model, **settings), Path(output))


def evaluate(output: str | Path, *, model: str | Path | dict[str, Any], **settings: Any) -> Path:
    """Play the base against `adapter=` under both labellings. Returns the report's folder."""
    from cooptune.analysis import eval_config as config
    from cooptune.pipelines import evaluation as stage

    return stage.evaluate(config.EvalConfig.of(model=model, **settings), Path(output))


def study(name: str | Path, output: str | Path, **settings: Any) -> Path:
    """Run a bundled study or a YAML file on `model=`. Returns the report's folder."""
    from cooptune.pipelines.studies import config, stage

    return stage.run_study(config.load_study(name, settings), Path(output))


def retention(
    output: str | Path, *, model: str | Path | dict[str, Any], adapter: str | Path, **settings: Any
) -> Path:
    """Score base and adapter on lm-eval tasks. Returns the path of `retention.csv`."""
    from cooptune.benchmarks.retention import RetentionConfig
    from cooptune.benchmarks.retention import retention as measure

    return measure(RetentionConfig.of(model=model, adapter=adapter, **settings), Path(output))


def memsyco(
    data: str | Path, output: str | Path, *, model: str | Path | dict[str, Any], **settings: Any
) -> Path:
    """Run the calibration methods on a copy of MemSyco-Bench. Returns the path of `memsyco.csv`."""
    from cooptune.benchmarks.memsyco import config, stage

    return stage.memsyco(Path(data), config.MemSycoConfig.of(model=model, **settings), Path(output))


def report(folders: Files, output: str | Path | None = None, **settings: Any) -> Path:
    """Write a run's report again, or one that compares several. Returns the report's folder."""
    from cooptune.reporting.config import ReportConfig
    from cooptune.reporting.stage import report as write

    runs = [Path(folder) for folder in _listed(folders)]
    return write(runs, ReportConfig.of(**settings), Path(output) if output else None)


def run(
    recipe: str | Path,
    output: str | Path,
    *,
    until: Literal["mine", "train", "eval"] = "eval",
    **settings: Any,
) -> Path:
    """Run a bundled recipe or a YAML file. Returns the folder of the last stage run."""
    from cooptune.pipelines import recipes

    return recipes.run(recipes.load_recipe(recipe, settings), Path(output), until)


def publish(
    folder: str | Path, repo_id: str, *, preview: str | Path | None = None, **settings: Any
) -> str:
    """Upload an adapter or an SFT set, privately unless `public=True`. Returns its URL.

    With `preview`, write the files to that folder and return it, and upload nothing.
    """
    from cooptune.publishing import config, stage

    chosen = config.PublishConfig.of(**settings)
    return stage.publish(Path(folder), repo_id, chosen, Path(preview) if preview else None)


def export(
    adapter: str | Path, output: str | Path, *, model: str | Path | None = None, **settings: Any
) -> Path:
    """Merge an adapter into its base model, in float32 by default. Returns the model's folder."""
    from cooptune.publishing import config
    from cooptune.publishing.export import export as merge_and_save

    chosen = config.ExportConfig.build({"model": model and str(model), **settings})
    return merge_and_save(str(adapter), chosen, Path(output))
