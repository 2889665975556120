"""The line that ends a published card. It tells a later `publish` what was changed since."""

import hashlib
import re
from collections.abc import Callable, Collection
from pathlib import Path

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.files import read_text, sha256, write_text
from cooptune.publishing.staging import CARD, STAGED

_STAMP = re.compile(r"\n?<!-- cooptune wrote (.*); card (\w+) -->\n?")
DIGITS = 12


def restamp(
    folder: Path,
    place: str,
    old_card: str,
    present: Collection[str],
    hash_of: Callable[[str], str],
    by_others: Collection[str] = (),
) -> set[str]:
    """Ready a staged folder to replace what is at `place`, and return our stale files there.

    `place` has the files `present`. `hash_of` gives the SHA-256 of one, and `by_others` are known
    to have been changed by another program. What the user wrote after the stamp of `old_card` is
    carried over. Any other edit there is refused.
    """
    old_card = old_card.replace("\r\n", "\n")
    stamp = _STAMP.search(old_card)
    ours, own_words = (
        (old_card[: stamp.start()], old_card[stamp.end() :]) if stamp else (old_card, "")
    )
    if ours.strip() and not (stamp and stamp[2] == _digest(ours)):
        cure = (
            "Words below its line `<!-- cooptune wrote` are kept: move yours there, and delete all "
            "that is above that line"
            if stamp
            else f"Save what you need of {CARD}, and delete it"
        )
        raise CooptuneError(
            f"The card in {place} was edited, or is not cooptune's, so nothing was replaced. "
            f"{cure}. Or publish to another place."
        )
    written = dict(each.partition("@")[::2] for each in (stamp[1].split() if stamp else ()))
    new = {path.name: sha256(path) for path in sorted(folder.iterdir()) if path.name != CARD}
    touched = (written.keys() & set(STAGED) | new.keys()).intersection(present) - {CARD}
    for name in sorted(touched):
        found = hash_of(name)
        is_ours = found.startswith(written[name]) if written.get(name) else name not in by_others
        if found != new.get(name) and not (name in written and is_ours):
            raise CooptuneError(
                f"{name} in {place} was changed, or is not cooptune's, so nothing was replaced. "
                "Save what you need of it, and delete it. Or publish to another place."
            )
    card = read_text(folder / CARD)
    files = " ".join(f"{name}@{digest[:DIGITS]}" for name, digest in new.items())
    line = f"\n<!-- cooptune wrote {files}; card {_digest(card)} -->\n"
    write_text(folder / CARD, card + line + own_words)
    return touched - new.keys()


def _digest(card: str) -> str:
    return hashlib.sha256(card.encode()).hexdigest()[:DIGITS]
