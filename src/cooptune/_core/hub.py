"""The files of a model's repository, and saying why a download failed."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.files import reading, sha256

VOCABULARY_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json", "merges.txt")
TOKENIZER_FILES = (
    *VOCABULARY_FILES,
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    "chat_template.jinja",
)
HUB_ID = r"^\w[\w.-]*/\w[\w.-]*$"
_LFS_POINTER = b"version https://git-lfs"


def explain_download(kind: str, name: str, error: BaseException) -> CooptuneError:
    """An error that says why a model, adapter or data set could not be fetched, and the cure."""
    from huggingface_hub import errors

    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    if caused_by(errors.GatedRepoError):
        return CooptuneError(
            f"The {kind} {name} is gated. Accept its terms at https://huggingface.co/{name}, "
            "then run `hf auth login`."
        )
    if caused_by(errors.RepositoryNotFoundError, errors.HFValidationError):
        return CooptuneError(
            f"Unknown {kind} '{name}': it is neither a folder nor a Hub repository that you can "
            "see. Check the spelling; for a private one, run `hf auth login`."
        )
    if caused_by(errors.RevisionNotFoundError):
        return CooptuneError(f"{name} has no such revision. Check model.revision.")
    if caused_by(errors.LocalEntryNotFoundError, errors.HfHubHTTPError):
        return CooptuneError(
            f"Cannot download the {kind} '{name}': the Hub refused or could not be reached. "
            "Check the name, your connection and `hf auth login`, or give a folder."
        )
    reason = str(error).strip().split("\n")[0]
    return CooptuneError(f"Cannot load the {kind} '{name}': {reason}")


def refuse_lfs_pointers(paths: Iterable[Path]) -> None:
    """Refuse files that a clone without Git LFS left as small stand-ins."""
    for path in paths:
        with reading(path), path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise CooptuneError(
                    f"{path} is a Git LFS pointer, and not the file itself. Run `git lfs pull` in "
                    "its repository, or fetch it with `hf download`."
                )


def digest_of(paths: Iterable[Path], text: str = "") -> str:
    """A short hash of small files with their names, and of `text`."""
    parts = [text, *(f"{path.name} {sha256(path)}" for path in paths)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


def is_hub_id(name: str) -> bool:
    """Whether a name has the form `owner/name`, and is no folder here."""
    return bool(re.match(HUB_ID, name)) and not Path(name).exists()


def public_name(name: str) -> str:
    """A name that is safe to publish: a Hub id as it is, and of a path only its last part."""
    return name if is_hub_id(name) else PureWindowsPath(name).name
