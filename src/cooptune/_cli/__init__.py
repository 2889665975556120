"""Argument handling and display."""

import io
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from cooptune._cli.app import app
from cooptune._cli.display import ConsoleHandler, fail, say
from cooptune._core.errors import CooptuneError

INTERRUPTED = 130
"""The exit status after Ctrl-C, which is Typer's too."""
# Our own bars and messages stand in for these. A user's own values win.
_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_TELEMETRY": "1"}


@contextmanager
def console() -> Iterator[Callable[[str], None]]:
    """Give a script the command line's manners: its messages, and errors without a traceback.

    Yields:
        A function that prints a text once, however many processes accelerate has started.
    """
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal may know only ASCII.
        sys.stdout.reconfigure(errors="replace")
    logger = logging.getLogger("cooptune")
    logger.handlers = [ConsoleHandler()]
    logger.setLevel(logging.INFO)
    try:
        yield say
    except CooptuneError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error}. Finished work is kept; put that right and run the same command again.")
    except (SystemExit, KeyboardInterrupt) as stop:
        if isinstance(stop, SystemExit) and stop.code != INTERRUPTED:
            raise
        print("\nStopped. Finished work is kept; the same command resumes.", file=sys.stderr)
        sys.exit(INTERRUPTED)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the `cooptune` command with these arguments, or the process's own, and exit."""
    with console():
        app(arguments, prog_name="cooptune")
