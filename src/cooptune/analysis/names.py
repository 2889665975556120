"""What a reader calls the adapters of a run. In its files they are `adapter`, `adapter-2`, ..."""

import re
from pathlib import PureWindowsPath

from cooptune._core.storage.folder import Manifest
from cooptune.playing.arms import ADAPTER


def adapter_names(manifest: Manifest) -> dict[str, str]:
    """By arm, the last part of each adapter's folder or id that tells it from the others.

    Empty for a run with one adapter, and where the names would not tell the arms apart.
    """
    arms = manifest.summary.get("arms", {})
    # A Windows path takes either kind of slash.
    parts = {
        name: PureWindowsPath(arm["adapter"][0]).parts[::-1]
        for name, arm in arms.items()
        if re.fullmatch(rf"{ADAPTER}(-\d+)?", name) and arm["adapter"]
    }
    taken = {*arms.keys() - parts.keys(), *manifest.config["opponent"], ""}
    for depth in range(max(map(len, parts.values()))) if len(parts) > 1 else ():
        # Only such characters are safe in a figure, a spreadsheet and LaTeX.
        names = {
            arm: re.sub(r"[^A-Za-z0-9_.]+", "-", own[min(depth, len(own) - 1)])[:60].strip("-")
            for arm, own in parts.items()
        }
        if len({*names.values()} - taken) == len(parts):
            return names
    return {}
