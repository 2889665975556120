"""Sending a staged folder to the Hub, in the place of what we published there before."""

import hashlib
import logging
import re
from pathlib import Path

import httpx2
from huggingface_hub import HfApi
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, OfflineModeIsEnabled

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.files import read_text, write_text
from cooptune.publishing.staging import CARD, OUR_TAG, PLOT, STAGED
from cooptune.traces.sft import VALIDATION

log = logging.getLogger(__name__)

_STAMP = re.compile(r"\n<!-- cooptune wrote (.*); card (\w+) -->\n")
"""Ends an uploaded card. It tells a later upload which files are ours, and of any edit."""


def upload(folder: Path, repo_id: str, kind: str, public: bool) -> str:
    """Send a staged folder to the Hub, deleting only our own stale files. Returns the URL."""
    hub = HfApi()
    try:
        stale = set() if _create(hub, repo_id, kind, public) else _our_files(hub, repo_id, kind)
        names, card = sorted(path.name for path in folder.iterdir()), read_text(folder / CARD)
        stamp = f"\n<!-- cooptune wrote {' '.join(names)}; card {_digest(card)} -->\n"
        write_text(folder / CARD, card + stamp)
        hub.upload_folder(
            repo_id=repo_id,
            repo_type=kind,
            folder_path=folder,
            commit_message="Upload with cooptune",
            delete_patterns=sorted(stale.difference(names)) or None,
        )
    except HfHubHTTPError as error:
        status = error.response.status_code
        if status in (401, 403):
            cure = f"Run `hf auth login` with a token that may write to {repo_id.split('/')[0]}."
        else:
            cure = f"It said: {error.server_message or 'nothing more'}. Try again."
        raise CooptuneError(f"The Hub refused the upload (HTTP {status}). {cure}") from None
    except (httpx2.TransportError, OfflineModeIsEnabled):
        raise CooptuneError("Cannot reach the Hub. Check your connection, and try again.") from None
    except ValueError as error:
        raise CooptuneError(f"The Hub refused the upload: {error}") from None
    return f"{hub.endpoint}/{'datasets/' * (kind == 'dataset')}{repo_id}"


def _create(hub: HfApi, repo_id: str, kind: str, public: bool) -> bool:
    """False if the repository was there already."""
    try:
        hub.create_repo(repo_id, repo_type=kind, private=not public)
    except HfHubHTTPError as error:
        # A token for one repository may not create any, and is not told that its own exists.
        refused = error.response.status_code in (401, 403, 409)
        if not refused or not hub.repo_exists(repo_id, repo_type=kind):
            raise
    else:
        return True
    # An existing repository keeps its visibility, whatever is asked of create_repo.
    if hub.repo_info(repo_id, repo_type=kind).private == public:
        now, cure = ("private", "Drop") if public else ("public", "Pass")
        raise CooptuneError(
            f"{repo_id} exists and is {now}, so nothing was uploaded. {cure} --public, "
            "or change its visibility on the Hub."
        )
    return False


def _our_files(hub: HfApi, repo_id: str, kind: str) -> set[str]:
    """Those of our last upload. Warns if the card is not as that left it."""
    try:
        card = read_text(Path(str(hub.hf_hub_download(repo_id, CARD, repo_type=kind))))
    except EntryNotFoundError:
        return set()
    stamp = _STAMP.search(card)
    if not stamp or stamp[2] != _digest(_STAMP.sub("", card)):
        log.warning(
            "The card of %s %s edited on the Hub, and is now replaced. The edit stays in the "
            "repository's history.",
            *(repo_id, "was" if stamp else "may have been"),
        )
    if stamp:
        return set(stamp[1].split()) & set(STAGED)
    return {PLOT, VALIDATION} if OUR_TAG in card else set()


def _digest(card: str) -> str:
    return hashlib.sha256(card.encode()).hexdigest()[:12]
