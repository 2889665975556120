"""Sending a staged folder to the Hub, in the place of what we published there before."""

from pathlib import Path

import httpx2
from huggingface_hub import HfApi, RepoCard
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.files import read_text, sha256
from cooptune.publishing.staging import CARD
from cooptune.publishing.stamp import restamp

COMMIT_MESSAGE = "Upload with cooptune"


def upload(folder: Path, repo_id: str, kind: str, public: bool) -> str:
    """Send a staged folder to the Hub, replacing only what we put there. Returns the URL."""
    hub = HfApi()
    try:
        RepoCard(read_text(folder / CARD)).validate(kind)  # Before there is a repository to leave.
        if _create(hub, repo_id, kind, public):
            commit, stale = None, restamp(folder, repo_id, "", (), str)
        else:
            commit = hub.repo_info(repo_id, repo_type=kind).sha
            stale = _restamp_for(hub, folder, repo_id, kind, commit)
        hub.upload_folder(
            repo_id=repo_id,
            repo_type=kind,
            folder_path=folder,
            commit_message=COMMIT_MESSAGE,
            delete_patterns=sorted(stale) or None,
            parent_commit=commit,  # So an edit made meanwhile fails the upload, and stays.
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


def _restamp_for(hub: HfApi, folder: Path, repo_id: str, kind: str, commit: str | None) -> set[str]:
    listed = list(hub.list_repo_tree(repo_id, repo_type=kind, revision=commit, expand=True))
    large_files = {each.path: getattr(each, "lfs", None) for each in listed}

    def fetched(name: str) -> Path:
        return Path(str(hub.hf_hub_download(repo_id, name, repo_type=kind, revision=commit)))

    def hash_of(name: str) -> str:
        return stored.sha256 if (stored := large_files[name]) else sha256(fetched(name))

    card = read_text(fetched(CARD)) if CARD in large_files else ""
    commits = {each.path: each.last_commit for each in listed}
    by_others = [name for name, last in commits.items() if last and last.title != COMMIT_MESSAGE]
    return restamp(folder, repo_id, card, large_files, hash_of, by_others)
