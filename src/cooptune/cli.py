"""The entry point of the `cooptune` command. Installed launchers and copied scripts import it."""

from cooptune._cli import main

__all__ = ["main"]
