"""`spent.jsonl`: a line for every call that a model answered for a folder, written at once.

Budgets, token counts and prices all come from it, so they agree however a run was stopped.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path

from cooptune._core.storage.files import write_jsonl
from cooptune._core.storage.log import Log, read_log
from cooptune._core.storage.summaries import Summary
from cooptune.models.config import Price
from cooptune.models.cost import dollars
from cooptune.models.interface import Reply
from cooptune.traces.log import own_shard, shards

log = logging.getLogger(__name__)

SPENT = "spent.jsonl"


@dataclass(frozen=True)
class Usage:
    """A number of calls, and of the tokens that they read and wrote."""

    calls: int = 0
    read: int = 0
    written: int = 0

    @classmethod
    def of(cls, reply: Reply) -> "Usage":
        return cls(1, reply.prompt_tokens, reply.completion_tokens)

    @property
    def tokens(self) -> int:
        return self.read + self.written

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.calls + other.calls, self.read + other.read, self.written + other.written)


def open_ledger(folder: Path, earlier: Callable[[], Iterable[tuple[str, Usage]]]) -> None:
    """Start a folder's ledger. `earlier` gives, by payer, what a release that kept none spent."""
    if not (folder / SPENT).exists():
        totals = _by_payer(earlier())
        write_jsonl(folder / SPENT, (asdict(each) | {"payer": key} for key, each in totals.items()))


class Ledger:
    """Appends to a folder's ledger, from any thread."""

    def __init__(self, folder: Path) -> None:
        self._log = Log(own_shard(folder / SPENT))

    def add(self, payer: str, usage: Usage) -> None:
        self._log.append([asdict(usage) | {"payer": payer}])


def _by_payer(entries: Iterable[tuple[str, Usage]]) -> Mapping[str, Usage]:
    totals: defaultdict[str, Usage] = defaultdict(Usage)
    for payer, usage in entries:
        totals[payer] += usage
    return totals


def _spent_by_payer(folder: Path) -> Mapping[str, Usage]:
    records = chain.from_iterable(map(read_log, [folder / SPENT, *shards(folder / SPENT)]))
    return _by_payer((record.pop("payer"), Usage(**record)) for record in records)


def spent_in(folder: Path) -> Usage:
    """All that a folder's work has taken."""
    return sum(_spent_by_payer(folder).values(), Usage())


def spending(folder: Path, price_for: Callable[[str], Price | None]) -> Summary:
    """A manifest's record of a folder's spending, which is also announced.

    `price_for` is given a request's `payer`.
    """
    spent = _spent_by_payer(folder)
    total = sum(spent.values(), Usage())
    summary: Summary = {
        "spent": {"calls": total.calls, "tokens": total.tokens},
        "usage": {"prompt_tokens": total.read, "completion_tokens": total.written},
    }
    log.info("Tokens: %s read, %s written.", f"{total.read:,}", f"{total.written:,}")
    priced = [(price, each) for payer, each in spent.items() if (price := price_for(payer))]
    if priced:
        summary["dollars"] = sum(price.of_tokens(each.read, each.written) for price, each in priced)
        log.info("At the given prices, that is %s.", dollars(summary["dollars"]))
    return summary
