"""Putting into a folder exactly what will be uploaded."""

import logging
import shutil
from pathlib import Path, PureWindowsPath

from huggingface_hub import errors, hf_hub_download, metadata_load

from cooptune._core.errors import CooptuneError
from cooptune._core.hub import TOKENIZER_FILES, is_hub_id, public_name
from cooptune._core.storage.files import sha256, write_json, write_jsonl, write_text
from cooptune._core.storage.folder import Manifest
from cooptune.analysis.run import Run
from cooptune.models.adapters import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    base_revision,
    peft_settings,
    served_name,
    tokenizer_files,
    training_record,
)
from cooptune.publishing.card import Base, dataset_card, model_card
from cooptune.publishing.config import PublishConfig
from cooptune.reporting.figures import overview_figure
from cooptune.reporting.files import PLOT
from cooptune.traces.sft import TRAIN, VALIDATION, read_sft

log = logging.getLogger(__name__)

CARD = "README.md"
STAGED = (ADAPTER_CONFIG, ADAPTER_WEIGHTS, PLOT, CARD, TRAIN, VALIDATION, *TOKENIZER_FILES)


def stage_adapter(adapter: Path, repo_id: str, config: PublishConfig, folder: Path) -> None:
    """Write an adapter's weights, settings, plot and card into `folder`."""
    manifest = Manifest.read(adapter)
    peft_config = peft_settings(adapter)
    trained_from = peft_config.get("base_model_name_or_path") or ""
    # A relative path can look like a Hub id, but the manifest knows which it was.
    local = manifest and (manifest.model_revision or "").startswith("local-")
    base = config.base_model or (trained_from if is_hub_id(trained_from) and not local else None)
    if not base:
        log.warning("The base model was a folder, so the card cannot name it. Give --base-model.")
    revision = base_revision(adapter, base) if base else None
    licence = {"license": config.license} if config.license else {}
    if base and not licence:
        licence = _licence_of(base, revision)
    if not licence:
        log.warning("The base model's licence is not known, so the card has none. Give --license.")
    analysis = _results(adapter, config)
    if analysis and (games := training_record(adapter).get("games")):
        analysis.results.trained_on = games  # A server could not tell the evaluation.

    write_json(
        folder / ADAPTER_CONFIG,
        peft_config | {"base_model_name_or_path": base, "revision": revision},
    )
    for path in (adapter / ADAPTER_WEIGHTS, *tokenizer_files(adapter)):
        shutil.copyfile(path, folder / path.name)
    if analysis and (figure := overview_figure(analysis.results)):
        figure.savefig(folder / PLOT, dpi=130)
    write_text(folder / CARD, model_card(repo_id, adapter, Base(base, revision, licence), analysis))


def _licence_of(model: str, revision: str | None) -> dict[str, str]:
    """The keys of its card that state it."""
    try:
        card = metadata_load(hf_hub_download(model, CARD, revision=revision)) or {}
    except (OSError, ValueError, errors.EntryNotFoundError):
        return {}
    keys = ("license", "license_name", "license_link")
    licence = {key: card[key] for key in keys if isinstance(card.get(key), str)}
    if "://" not in (link := licence.get("license_link", "://")):  # A file in its own repository.
        licence["license_link"] = f"https://huggingface.co/{model}/blob/{revision or 'main'}/{link}"
    return licence if "license" in licence else {}


def _results(adapter: Path, config: PublishConfig) -> Run | None:
    beside = adapter.resolve().parent / "eval"
    if not config.results and not (beside / "results.csv").exists():
        log.warning("No evaluation was found, and the card says so. Give one with --results.")
        return None
    analysis = Run.read(Path(config.results or beside))
    evaluated = analysis.manifest.inputs.get("adapter", "none")
    if {sha256(adapter / ADAPTER_WEIGHTS), served_name(adapter)} & set(evaluated.split()):
        return analysis
    if config.results and evaluated != "none" and analysis.manifest.inputs["back end"] == "server":
        log.warning("The results are of a served adapter, '%s', taken to be this one.", evaluated)
        return analysis
    problem = f"{analysis.folder} is an evaluation of another adapter, or of none"
    if config.results:
        raise CooptuneError(f"{problem}. Run `cooptune eval` on this one.")
    log.warning("%s, so the card has no results.", problem)
    return None


def stage_dataset(data: Path, repo_id: str, config: PublishConfig, folder: Path) -> None:
    """Write an SFT set's splits and card into `folder`."""
    splits, scripted = [], 0
    for path in (data / TRAIN, data / VALIDATION):
        if path.exists() and (rows := read_sft(path)):
            for row in rows:
                row.id = public_name(row.id) if PureWindowsPath(row.id).anchor else row.id
            write_jsonl(folder / path.name, (row.model_dump() for row in rows))
            splits.append(path.stem)
            scripted += sum(row.scripted for row in rows)
    if not config.license:
        log.warning("The card has no licence. Check the terms of your traces, and give --license.")
    write_text(
        folder / CARD, dataset_card(repo_id, config.license, Manifest.read(data), splits, scripted)
    )
