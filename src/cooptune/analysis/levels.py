"""The levels of moves in traces of format version 1, which did not record them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from cooptune._core.errors import CooptuneError
from cooptune._core.storage.folder import Manifest
from cooptune.games.labels import Labelling
from cooptune.games.loading import load_game
from cooptune.traces.log import logged_traces
from cooptune.traces.record import Trace


def traces_with_levels(folder: Path, manifest: Manifest) -> Iterator[Trace]:
    """The run's traces. A level stays None only if nothing tells which end of a game is which."""

    @cache
    def levels_of(game: str) -> list[float]:
        return _from_the_rules(game, manifest) or _from_the_traces(game, folder)

    for trace in logged_traces(folder):
        if trace.level is None and trace.action and (levels := levels_of(trace.game or "")):
            trace.level = levels[Labelling(len(levels), trace.labels).move(trace.action)]
        yield trace


def _from_the_rules(game_id: str, manifest: Manifest) -> list[float]:
    for name in manifest.config["games"]:
        with suppress(CooptuneError):  # The user's file may have moved since.
            game = load_game(name)
            if game.digest == manifest.inputs.get(f"game {game_id}"):
                return list(map(game.level, range(len(game.moves))))
    return []


def _from_the_traces(game_id: str, folder: Path) -> list[float]:
    """A prompt names every label, and a move at either end says whether that end cooperates."""
    for trace in logged_traces(folder):
        named = re.findall(r"\[A(\d)\]", trace.prompt or "")
        if trace.game == game_id and named and trace.action in (f"A{max(named)}", "A0"):
            last = int(max(named))
            move = Labelling(last + 1, trace.labels).move(trace.action or "")
            defect = last - move if trace.cooperated else move
            return [abs(each - defect) / last for each in range(last + 1)] if last else []
    return []
