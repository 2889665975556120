"""`publish`: an adapter or an SFT set goes to the Hub."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from cooptune._core.errors import CooptuneError
from cooptune._core.hub import HUB_ID
from cooptune._core.storage.files import read_text, sha256
from cooptune.models.adapters import find_adapter
from cooptune.publishing.config import PublishConfig
from cooptune.publishing.privacy import refuse_private_text
from cooptune.publishing.staging import CARD, STAGED, stage_adapter, stage_dataset
from cooptune.publishing.stamp import restamp
from cooptune.publishing.uploading import upload
from cooptune.traces.sft import TRAIN


def publish(source: Path, repo_id: str, config: PublishConfig, preview: Path | None) -> str:
    """Return the repository's URL; or, given `preview`, write that folder and upload nothing."""
    if not re.fullmatch(HUB_ID, repo_id):
        raise CooptuneError(f"'{repo_id}' is not a repository id. Write it as owner/name.")
    if not source.is_dir():
        raise CooptuneError(f"{source} is not a folder. Give the output of `train` or `mine`.")
    is_dataset = (source / TRAIN).exists()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if is_dataset:
            stage_dataset(source, repo_id, config, folder)
        else:
            stage_adapter(find_adapter(str(source)), repo_id, config, folder)
        refuse_private_text(folder)
        if not preview:
            return upload(folder, repo_id, "dataset" if is_dataset else "model", config.public)
        _clear_earlier_preview(preview, folder)
        shutil.copytree(folder, preview, dirs_exist_ok=True)
        return str(preview)


def _clear_earlier_preview(preview: Path, staged: Path) -> None:
    present = [path.name for path in preview.iterdir()] if preview.exists() else []
    if not set(present) <= set(STAGED):
        raise CooptuneError(
            f"{preview} holds other files, so it is left alone. Use another folder."
        )
    card = read_text(preview / CARD) if CARD in present else ""
    for name in restamp(staged, str(preview), card, present, lambda name: sha256(preview / name)):
        (preview / name).unlink()
