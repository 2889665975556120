"""Keeping local paths and secrets out of what is uploaded."""

import os
import re
from pathlib import Path

from cooptune._core.errors import CooptuneError
from cooptune._core.hub import VOCABULARY_FILES
from cooptune._core.storage.files import read_text

_KEY_SHAPES = r"\bhf_[A-Za-z0-9]{30,}|\bsk-[\w-]{20,}|\bAKIA[A-Z0-9]{16}\b|\bAIza[\w-]{35}"
_SECRET_NAME = re.compile(r"(?:^|_)(?:KEY|TOKEN|SECRET|PASSWORD)(?:_|$)")
_LOCAL_PATH = (
    r"(?<![\w./])/(?:home|Users|root|scratch|work|workspace|data|mnt|tmp|srv|opt|var|gpfs|lustre|nfs)"
    r"/[\w.-]+|\b[A-Z]:\\\\\w+\\\\"
)


def refuse_private_text(folder: Path) -> None:
    """Refuse to publish text that holds a key or a local path. The message never repeats it."""
    secrets = [
        re.escape(value)
        for name, value in os.environ.items()
        if _SECRET_NAME.search(name) and len(value) >= 12
    ]
    dangers = {"a key or token": "|".join([_KEY_SHAPES, *secrets]), "a local path": _LOCAL_PATH}
    for path in sorted([*folder.glob("*.json*"), *folder.glob("*.md"), *folder.glob("*.jinja")]):
        if path.name in VOCABULARY_FILES:  # Pieces of the web's text, and none of the user's.
            continue
        # In JSON, a line break is written with a letter that would hide the start of a word.
        text = read_text(path).replace("\\n", "  ")
        for danger, pattern in dangers.items():
            if found := re.search(pattern, text):
                line = text.count("\n", 0, found.start()) + 1
                raise CooptuneError(
                    f"Nothing was published: line {line} of {path.name} holds what looks like "
                    f"{danger}. Remove it from the file or setting that it came from."
                )
