"""A run's log of traces. Under several processes each appends to a shard, merged at the end."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.storage.folder import Manifest
from cooptune._core.storage.log import Log, read_log
from cooptune._core.upgrades.records import traces_with_levels
from cooptune.games.loading import load_game
from cooptune.traces.record import Trace

TRACES = "traces.jsonl"


def own_shard(path: Path) -> Path:
    """The file that this process appends to in place of `path`."""
    return path if processes.is_main() else path.with_suffix(f".shard{processes.index()}")


def shards(path: Path) -> list[Path]:
    """The files that other processes have appended to in the place of `path`."""
    return sorted(path.parent.glob(f"{path.stem}.shard*"))


def merge_shards(folder: Path) -> None:
    """Move the other processes' traces into the folder's one log."""
    path = folder / TRACES
    log = Log(path)
    for shard in shards(path):
        merged = {record["id"] for record in read_log(path)}  # A merge, too, can be killed.
        log.append(record for record in read_log(shard) if record["id"] not in merged)
        shard.unlink()


def logged_traces(folder: Path, manifest: Manifest | None = None) -> Iterator[Trace]:
    """Every trace in a folder's log, in order. With its manifest, each move has its level."""
    read = partial(read_log, folder / TRACES)
    records = traces_with_levels(read, partial(_levels, manifest)) if manifest else read()
    for number, record in enumerate(records, 1):
        try:
            yield Trace.model_validate(record)
        except ValidationError:
            raise CooptuneError(
                f"{folder / TRACES}, line {number} is not a trace. Delete that line and all "
                "after it; the same command will then redo that work."
            ) from None


def _levels(manifest: Manifest, game_id: str) -> list[float]:
    for name in manifest.config["games"]:
        with suppress(CooptuneError):  # The user's file may have moved since.
            game = load_game(name)
            if game.digest == manifest.inputs.get(f"game {game_id}"):
                return list(map(game.level, range(len(game.moves))))
    return []
