"""The `cooptune` command, and its manners for scripts of your own."""

from cooptune._cli import console, main

__all__ = ["console", "main"]
