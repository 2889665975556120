"""`report`, `publish` and `export`: finished work, in a form for others."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal

from cooptune._api.options import (
    DEFAULT,
    Location,
    Section,
    configured,
)
from cooptune._api.result import Result
from cooptune.analysis.config import VerdictConfig
from cooptune.publishing.config import ExportConfig, PublishConfig
from cooptune.reporting.config import ReportConfig


def report(
    folders: Location | Sequence[Location],
    output: Location | None = None,
    *,
    verdicts: VerdictConfig | Section = DEFAULT,
    paper: str | None = DEFAULT,
    export: bool = DEFAULT,
    config: ReportConfig | None = None,
    **settings: Any,
) -> Result:
    """Write a run's report again, or one that sets several runs side by side. Nothing is played.

    Args:
        folders: The output of `evaluate`, `play`, `study` or `run`.
        output: The default is the run's own folder, or for several the first one's `comparison`.
        verdicts: Margins to use in place of the run's own.
        paper: One of the paper's models, such as `Mistral-7B`, whose rates are drawn too.
        export: Also write figures, tables and a methods paragraph for a paper. Default: True.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `ReportConfig`.

    Returns:
        The folder that holds `report.html`.
    """
    from cooptune.reporting import stage

    chosen = configured(ReportConfig, locals())
    named = [folders] if isinstance(folders, str | PathLike) else folders
    runs = [Result(each).folder for each in named]
    return Result(stage.report(runs, chosen, Path(output) if output else None))


def publish(
    folder: Location,
    repo_id: str,
    *,
    preview: Location | None = None,
    public: bool = DEFAULT,
    results: Location | None = DEFAULT,
    base_model: str | None = DEFAULT,
    license: str | None = DEFAULT,
    config: PublishConfig | None = None,
    **settings: Any,
) -> str:
    """Upload an adapter with its card, or an SFT set, to the Hugging Face Hub.

    Args:
        folder: The output of `train`, `run` or `mine`.
        repo_id: `OWNER/NAME` on the Hub.
        preview: Write the files to this folder, and upload nothing.
        public: Let anyone see it. The default is a private repository.
        results: The evaluation for the card. The default is `eval` beside the adapter.
        base_model: The base's Hub id, if the adapter was not trained from the Hub.
        license: Such as `apache-2.0`. An adapter's default is its base model's.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `PublishConfig`.

    Returns:
        The repository's URL, or the preview's folder.
    """
    from cooptune.publishing import stage

    chosen = configured(PublishConfig, locals())
    return stage.publish(Path(folder), repo_id, chosen, Path(preview) if preview else None)


def export(
    adapter: Location,
    output: Location,
    *,
    model: Location | None = DEFAULT,
    format: Literal["transformers", "gguf"] = DEFAULT,
    merge: bool = DEFAULT,
    dtype: Literal["float32", "bfloat16", "float16"] = DEFAULT,
    config: ExportConfig | None = None,
    **settings: Any,
) -> Path:
    """Merge an adapter into its base, as an ordinary transformers model or as GGUF.

    Args:
        adapter: Its folder or Hub id.
        output: A new folder.
        model: The base's Hub id or folder. The default is the one that the adapter names.
        format: `transformers` (the default), or `gguf` with a Modelfile for Ollama.
        merge: With `gguf`, False writes the base and the adapter as two files.
        dtype: The precision to merge in and save. Default: float32.
        config: All the settings, in one typed object. Keywords are laid over it.
        **settings: Any other field of `ExportConfig`.

    Returns:
        The merged model's folder.
    """
    from cooptune.publishing.export import export as merge_and_save

    chosen = configured(ExportConfig, locals())
    return merge_and_save(fspath(adapter), chosen, Path(output))
