"""A stage's output folder: one writer at a time, and one experiment for good."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from cooptune._core import processes
from cooptune._core.errors import CooptuneError
from cooptune._core.settings import Settings, refused_changes
from cooptune._core.storage.files import read_json, write_json

FORMAT_VERSION = 2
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
    """What a folder holds and what made it."""

    format_version: int = FORMAT_VERSION
    stage: str
    complete: bool = False
    config: dict[str, Any]
    inputs: dict[str, str] = {}
    """A hash of each input, under the part that it plays."""
    model_revision: str | None = None
    packages: dict[str, str] = Field(default_factory=_package_versions)
    summary: dict[str, Any] = {}

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        path = folder / MANIFEST
        if not path.is_file():
            return None
        try:
            manifest = cls.model_validate(read_json(path))
        except ValidationError:
            raise CooptuneError(f"{path} is not cooptune's. Use another folder.") from None
        if manifest.format_version > FORMAT_VERSION:
            raise CooptuneError(
                f"{folder} has format version {manifest.format_version}, and this cooptune reads "
                f"up to {FORMAT_VERSION}. Upgrade cooptune."
            )
        return manifest

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, self.model_dump(mode="json"))


def earlier_work(
    folder: Path, wanted: Manifest, config: Settings, outputs: tuple[str, ...]
) -> Manifest | None:
    """The manifest of work in `folder` that `wanted` carries on, or None if there is no work.

    `outputs` are patterns for the files that count as work. Another experiment is refused.
    """
    found = Manifest.read(folder)
    if found and found.stage != wanted.stage:
        raise CooptuneError(f"{folder} holds the output of `{found.stage}`. Use another folder.")
    work = [path for pattern in outputs for path in folder.glob(pattern) if path.stat().st_size]
    if not work:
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
