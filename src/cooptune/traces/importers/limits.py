"""How much a file may hold, counted after decompression, and parsing JSON within that."""

import json
import re
from collections.abc import Iterator
from typing import Any

from cooptune._core.errors import CooptuneError

MAX_RECORD = 2_000_000
"""Characters in one line or cell."""
MAX_WHOLE = 200_000_000
"""Characters or bytes in whatever has to be parsed whole, such as a .json file."""
MOST_VALUES = 8_000_000
"""In such a text. Parsed, even an empty object takes 70 bytes."""
MOST_COLUMNS = 16_384
FREE_EXPANSION, MOST_EXPANSION = 50_000_000, 300
"""Beyond so many bytes, a compressed file may hold only so many times its own size."""

_CONTENT = re.compile(r"\S")


def too_large(place: str) -> CooptuneError:
    """The error for a record beyond `MAX_RECORD`."""
    return CooptuneError(
        f"{place} is over the limit of {MAX_RECORD:,} characters for one record. Shorten or "
        "delete it; if the line is a whole JSON array, name the file .json."
    )


def require_modest_expansion(place: object, packed: int, unpacked: int) -> None:
    """Refuse a small file that would take long, or much memory, to unpack."""
    if unpacked > max(FREE_EXPANSION, MOST_EXPANSION * packed):
        raise CooptuneError(
            f"{place} unpacks to over the limit of {MOST_EXPANSION} times its size. If it really "
            "holds traces, save them uncompressed."
        )


def json_values(place: object, text: str) -> Iterator[Any]:
    """Each JSON value in a text. Most have one, but pandas and datasets write one a line."""
    if len(text) > MAX_WHOLE or sum(map(text.count, "{[,")) > MOST_VALUES:
        raise CooptuneError(
            f"{place} is over the limit of {MAX_WHOLE:,} characters or {MOST_VALUES:,} values. "
            "Save it as .jsonl."
        )
    decoder, end = json.JSONDecoder(), 0
    while start := _CONTENT.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except RecursionError:
            raise CooptuneError(f"{place} is nested too deeply to be a list of traces.") from None
        except ValueError as error:
            line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise CooptuneError(
                f"{place}{line}: broken JSON ({getattr(error, 'msg', error)}). If it is not UTF-8, "
                "name that, as with --set encoding=utf-16-le."
            ) from None
        yield value
