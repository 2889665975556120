"""Reading text, and replacing files atomically."""

import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read `path` into a message."""
    try:
        yield
    except FileNotFoundError:
        raise CooptuneError(f"{path} does not exist. Check the path.") from None
    except UnicodeDecodeError:
        raise CooptuneError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise CooptuneError(f"Cannot read {path}: {reason}.") from None


def read_text(path: Path, max_bytes: int | None = None) -> str:
    """A UTF-8 file's text, without any byte order mark."""
    with reading(path):
        if max_bytes and path.stat().st_size > max_bytes:
            raise CooptuneError(f"{path} is over the limit of {max_bytes:,} bytes for such a file.")
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path) -> Any:
    """A JSON file's content. A mistake in it is reported with its line."""
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise CooptuneError(f"{path}, line {error.lineno}: broken JSON ({error.msg}).") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block succeeds."""
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replace a file with UTF-8 text, in one step."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    """Replace a file with indented JSON, in one step."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_jsonl(path: Path, rows: Iterable[Any]) -> None:
    """Replace a file with one line of JSON for each row, in one step."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def sha256(path: Path) -> str:
    """The hash of a file's bytes."""
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
