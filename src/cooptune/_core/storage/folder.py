"""A stage's output folder: one writer at a time, and one experiment for good."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Literal, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.settings import Change, Settings, refused_changes
from cooptune._core.storage.files import read_json, write_json
from cooptune._core.storage.summaries import Summary
from cooptune._core.upgrades.manifests import upgraded

Config = TypeVar("Config", bound=Settings)

Stage = Literal[
    "play",
    "generate",
    "mine",
    "train",
    "learn",
    "eval",
    "retention",
    "memsyco",
    "persistbench",
    "memgate",
]

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
DETAIL = "+"
"""In a fingerprint, comes before a part that folders of format version 1 do not have."""
_PACKAGES = ("cooptune", "torch", "transformers", "peft", "trl", "accelerate", "bitsandbytes")


def _package_versions() -> dict[str, str]:
    versions = {}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


class Manifest(BaseModel):
    """What a folder holds and what made it: the content of its `manifest.json`."""

    format_version: int = FORMAT_VERSION
    """Of the folder's files. Every older version still opens."""
    stage: Stage
    """What wrote the folder. A study's is `eval`."""
    complete: bool = False
    """Whether the stage finished."""
    config: dict[str, Any]
    """Every setting, as JSON. `Result.config` has them as the stage's config class."""
    inputs: dict[str, str] = {}
    """A hash of each input, under the part that it plays."""
    model_revision: str | None = None
    """The model's Hub commit, or `local-` and a fingerprint of its weights."""
    packages: dict[str, str] = Field(default_factory=_package_versions)
    """The versions of cooptune and the libraries under it."""
    summary: Summary = {}
    """The stage's own figures."""

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        """The folder's manifest, or None if it has none."""
        path = folder / MANIFEST
        if not path.is_file():
            return None
        content = read_json(path)
        # Before the rest, which a later version may have changed.
        written = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(written, int) and written > FORMAT_VERSION:
            raise CooptuneError(
                f"{folder} has format version {written}, and this cooptune reads up to "
                f"{FORMAT_VERSION}. Upgrade cooptune."
            )
        try:
            return cls.model_validate(upgraded(content, written) if written else content)
        except (ValidationError, TypeError, AttributeError, KeyError):
            raise CooptuneError(f"{path} is not cooptune's. Use another folder.") from None

    def write(self, folder: Path) -> None:
        """Replace the folder's manifest in one step."""
        write_json(folder / MANIFEST, self.model_dump(mode="json"))


def with_kept_settings(config: Config, folder: Path, outputs: tuple[str, ...]) -> Config:
    """`config`, with the folder's own value of each setting that it keeps and that was not given.

    So a new default neither changes nor refuses stored work. `outputs` are as for `earlier_work`.
    """
    if not _work_in(folder, outputs) or not (found := Manifest.read(folder)):
        return config
    kept = {
        name: found.config[name]
        for name, field in type(config).model_fields.items()
        if Change.KEPT in field.metadata and name in found.config.keys() - config.model_fields_set
    }
    return config.model_copy(update=kept)


def _work_in(folder: Path, outputs: tuple[str, ...]) -> list[Path]:
    return [path for pattern in outputs for path in folder.glob(pattern) if path.stat().st_size]


def earlier_work(
    folder: Path, wanted: Manifest, config: Settings, outputs: tuple[str, ...]
) -> Manifest | None:
    """The manifest of work in `folder` that `wanted` carries on, or None if there is no work.

    `outputs` are patterns for the files that count as work. Another experiment is refused.
    """
    found = Manifest.read(folder)
    if found and found.stage != wanted.stage:
        raise CooptuneError(f"{folder} holds the output of `{found.stage}`. Use another folder.")
    if not (work := _work_in(folder, outputs)):
        return None
    if not found:
        raise CooptuneError(
            f"{work[0]} exists and has no {MANIFEST} beside it, so it is left alone. "
            "Use another folder."
        )
    changes = refused_changes(type(config).build(found.config, str(folder / MANIFEST)), config)
    changes += [
        f"the {name} changed"
        for name, digest in found.inputs.items()
        if not _same(digest, wanted.inputs.get(name, ""))
    ]
    before, now = found.model_revision, wanted.model_revision
    if not changes and before and now and not _same(before, now):
        changes.append(f"the model's revision was {before}, now {now}")
    if changes:
        raise CooptuneError(
            f"{folder} holds another experiment: {'; '.join(changes)}. "
            "Go back to its settings to resume, or use another folder."
        )
    return found


def _same(found: str, wanted: str) -> bool:
    return wanted == found or wanted.startswith(found + DETAIL)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Create `folder` and keep other runs out. The lock dies with the process."""
    lock = FileLock(folder / ".lock", timeout=0)

    def acquire() -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise CooptuneError(
                f"Another run is writing to {folder}. Wait for it, or use another folder."
            ) from None
        except OSError as error:
            raise CooptuneError(
                f"Cannot write to {folder}: {error.strerror}. Use another folder."
            ) from None

    processes.on_main(acquire)
    try:
        yield
    finally:
        lock.release()
