"""Argument handling and display."""

import logging
import os
import sys
from collections.abc import Sequence

from cooptune._cli.commands import app
from cooptune._cli.display import ConsoleHandler, fail
from cooptune._core.errors import CooptuneError

# Our own bars and messages stand in for these. A user's own values win.
_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_TELEMETRY": "1"}


def main(arguments: Sequence[str] | None = None) -> None:
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    logger = logging.getLogger("cooptune")
    logger.handlers = [ConsoleHandler()]
    logger.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="cooptune")
    except CooptuneError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error}. Finished work is kept; put that right and run the same command again.")
    except SystemExit as stop:
        if stop.code == 130:  # Typer's status for Ctrl-C.
            print("\nStopped. Finished work is kept; the same command resumes.", file=sys.stderr)
        raise
