"""Teach a language model forward-looking reasoning, and find out whether it cooperates better.

The names here and in `cooptune.memory` are the public API. Other modules are private.
"""

from cooptune._core.errors import CooptuneError
from cooptune.api import (
    evaluate,
    export,
    generate,
    memsyco,
    mine,
    play,
    publish,
    report,
    retention,
    run,
    score,
    study,
    train,
)

__all__ = [
    "CooptuneError",
    "evaluate",
    "export",
    "generate",
    "memsyco",
    "mine",
    "play",
    "publish",
    "report",
    "retention",
    "run",
    "score",
    "study",
    "train",
]
