"""Traces, replies, rows and scores as earlier releases stored them."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

Record = dict[str, Any]


def traces_with_levels(
    read: Callable[[], Iterable[Record]], levels_by_the_rules: Callable[[str], list[float]]
) -> Iterator[Record]:
    """A run's traces. Those of version 1 get a `level`, unless nothing tells a game's ends apart.

    `levels_by_the_rules` is given a game's id, and returns [] if its rules are no longer known.
    """

    @cache
    def levels_of(game: str) -> list[float]:
        return levels_by_the_rules(game) or _levels_by_the_traces(game, read())

    for trace in read():
        is_old = trace.get("level") is None and re.fullmatch(r"A\d", str(trace.get("action")))
        if is_old and (levels := levels_of(trace["game"])):
            trace["level"] = levels[_move(trace, len(levels) - 1)]
        yield trace


def _move(trace: Record, last: int) -> int:
    place = int(trace["action"][1])
    return last - place if trace.get("labels") == "swapped" else place


def _levels_by_the_traces(game: str, traces: Iterable[Record]) -> list[float]:
    """A prompt names every label, and a move at either end says whether that end cooperates."""
    for trace in traces:
        named = re.findall(r"\[A(\d)\]", trace.get("prompt") or "")
        if trace["game"] == game and named and trace.get("action") in (f"A{max(named)}", "A0"):
            last = int(max(named))
            defect = last - _move(trace, last) if trace.get("cooperated") else _move(trace, last)
            return [abs(each - defect) / last for each in range(last + 1)] if last else []
    return []


def is_stand_in(answer: str, action: str | None) -> bool:
    """Version 1 played a random move in the place of a missing one."""
    return answer in ("invalid", "refused") and action is not None


def layered_memory_state(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """A calibration method that was itself the policy kept its cards as its whole state."""
    return state if "cards" in state else {"policy": {}, "cards": state}


def has_token_counts(saved: Record) -> bool:
    """Version 1 saved a server's counts as they came, "n/a" too."""
    reply = saved["reply"]
    return all(isinstance(reply.get(key, 0), int) for key in ("prompt_tokens", "completion_tokens"))


def is_usable_reply(saved: Record) -> bool:
    """Versions 1 and 2 also saved the blank answers of a server that was failing."""
    reply = saved["reply"]
    is_blank = not reply["text"] and reply.get("probabilities") is None
    return has_token_counts(saved) and bool(saved.get("final") or not is_blank)


def earlier_digest_of_rows(rows: Iterable[Record]) -> str:
    """The hash that a file of these SFT rows had in versions 1 and 2, which adapters recorded."""
    digest = hashlib.sha256()
    for row in rows:
        keys = ["id", "weight", "prompt", "completion", "rendered"]
        if re.fullmatch(r".+/s\d+/\d+(~\d+)?", row["id"]):  # `generate` made its trace.
            keys += ["scripted", "first_round", "steps"]
        digest.update(json.dumps({key: row[key] for key in keys if key in row}).encode() + b"\n")
    return digest.hexdigest()


def scores_by_question(saved: Record, counts: Mapping[str, int]) -> Record | None:
    """Version 1 saved `retention`'s scores as bare lists. Only a full one tells whose each is."""
    if any(len(own) != counts.get(name.rsplit("/", 2)[0]) for name, own in saved.items()):
        return None
    return {name: {str(n): score for n, score in enumerate(own)} for name, own in saved.items()}
