"""What a name on the command line stands for: files, a folder of them, or a data set."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.resources import DATA
from cooptune._core.storage.files import read_text, sha256
from cooptune._core.storage.folder import MANIFEST, Manifest
from cooptune.games.game import Game
from cooptune.games.loading import bundled_games
from cooptune.traces.importers._compat import dataset_fingerprint
from cooptune.traces.importers.formats import SUFFIXES, file_rows, suffix_of
from cooptune.traces.importers.in_memory import RowsSource
from cooptune.traces.importers.rows import SourceRow, Table
from cooptune.traces.log import TRACES

STARTER, ONE_TABLE = "starter", "one-table"
BUNDLED = {STARTER: DATA / "starter.jsonl.gz", ONE_TABLE: DATA / "one-table.jsonl"}
HUB_PREFIX = "hf:"
FOUND_IN_FOLDERS = tuple(suffix for suffix in SUFFIXES if suffix != ".xlsx")
"""A workbook among logs is more often their analysis than more of them."""


@dataclass(frozen=True)
class FileSource:
    """A file of traces."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    def fingerprint(self) -> str:
        return sha256(self.path)

    def rows(self, table: Table) -> Iterator[SourceRow]:
        return file_rows(self.path, table)


@dataclass(frozen=True)
class DatasetSource:
    """A data set on the Hub, as `hf:OWNER/NAME[:SPLIT]`, or in a folder from `save_to_disk`."""

    location: str

    def __str__(self) -> str:
        return self.location

    @property
    def name(self) -> str:
        return Path(self.location).name

    @cached_property
    def _splits(self) -> list[Any]:
        import datasets

        from cooptune._core.hub import explain_download

        repository, _, split = self.location.removeprefix(HUB_PREFIX).partition(":")
        try:
            if self.location.startswith(HUB_PREFIX):
                loaded = datasets.load_dataset(repository, split=split or None)
            else:
                loaded = datasets.load_from_disk(self.location)
        except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
            raise explain_download("data set", repository, error) from None
        return list(loaded.values()) if isinstance(loaded, dict) else [loaded]

    def fingerprint(self) -> str:
        return " ".join(map(dataset_fingerprint, self._splits))

    def rows(self, table: Table) -> Iterator[SourceRow]:
        records = (record for split in self._splits for record in split)
        return (SourceRow(number, record, "row") for number, record in enumerate(records, 1))


Source = FileSource | DatasetSource | RowsSource
NameOrRows = str | PathLike[str] | RowsSource


def find_sources(
    names: Sequence[NameOrRows], passed_over: list[Path] | None = None
) -> list[Source]:
    """Every file or table that these names stand for, each once.

    `passed_over` gets the other files in their folders.
    """
    passed_over = [] if passed_over is None else passed_over
    sources: dict[object, Source] = {}
    for name in names:
        if isinstance(name, RowsSource):
            sources[name] = name
            continue
        path = BUNDLED[name] if isinstance(name, str) and name in BUNDLED else Path(name)
        if str(name).startswith(HUB_PREFIX):
            found: list[Source] = [DatasetSource(str(name))]
        elif not path.exists():
            raise CooptuneError(f"{path} does not exist. Check the path.")
        elif not (
            found := list(_within(path, passed_over)) if path.is_dir() else [FileSource(path)]
        ):
            raise CooptuneError(
                f"{path} holds no trace files ({', '.join(FOUND_IN_FOLDERS)}). A workbook, or an "
                f"evaluation's {TRACES}, is read only if you name it."
            )
        # A file named twice, or again through its folder, counts once.
        sources |= {Path(str(source)).resolve(): source for source in found}
    return list(sources.values())


def short_names(sources: Sequence[Source]) -> dict[Source, str]:
    """What each is called in its traces' ids: its name less its format, and any folder needed."""

    def stem(source: Source) -> str:
        name = source.name.removesuffix(".gz")
        return name[: -len(suffix)] if (suffix := suffix_of(Path(name))) in SUFFIXES else name

    uses = Counter(map(stem, sources))
    return {
        each: f"{Path(str(each)).resolve().parent.name}/" * (uses[stem(each)] > 1) + stem(each)
        for each in sources
    }


def _within(folder: Path, passed_over: list[Path]) -> Iterator[Source]:
    if (folder / "dataset_dict.json").exists() or any(folder.glob("data-*.arrow")):
        yield DatasetSource(str(folder))
    elif (folder / MANIFEST).exists() and "format_version" in read_text(folder / MANIFEST):
        # Only these stages write for mining. An evaluation's traces are the test, unless named.
        if (manifest := Manifest.read(folder)) and manifest.stage in ("play", "generate"):
            yield from map(FileSource, folder.glob(TRACES))
    elif (folder / "adapter_config.json").exists():
        return
    else:
        for path in sorted(folder.glob("[!.]*")):
            if path.is_dir() and not path.is_symlink():
                yield from _within(path, passed_over)
            elif suffix_of(path) in FOUND_IN_FOLDERS:
                yield FileSource(path)
            else:
                passed_over.append(path)


def manifest_beside(source: Source) -> Manifest | None:
    """That of the run which played or generated these traces, if cooptune did."""
    return Manifest.read(Path(str(source)).parent) if source.name == TRACES else None


def games_played(source: Source) -> list[Game]:
    """The bundled games of the run behind these traces, and those that its manifest holds whole."""
    made = manifest_beside(source)
    named = made.config.get("games", []) if made and made.stage in ("play", "eval") else []
    return [
        Game.build(game, str(source)) if isinstance(game, dict) else bundled_games()[game]
        for game in named
        if isinstance(game, dict) or game in bundled_games()
    ]
