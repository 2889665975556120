"""Saying that a study, recipe or setting runs Python code, before any of it runs."""

import logging
from collections.abc import Iterable

log = logging.getLogger(__name__)


def announce_code(names: Iterable[str]) -> None:
    """`names` are those of the memory policies and teachers that are not cooptune's own."""
    for name in dict.fromkeys(names):
        log.warning("This runs the Python code in %s. Go on only if you trust it.", name)
