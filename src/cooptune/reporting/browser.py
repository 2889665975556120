"""The matches that the report's trace browser holds. A match is there whole or not at all."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from cooptune.analysis.cells import ALL_SEATS, CellKey, cell_key
from cooptune.analysis.run import Run
from cooptune.mining.lexicon import Lexicon
from cooptune.traces.log import logged_traces
from cooptune.traces.record import Trace

MOST_DECISIONS = 3000
MOST_CHARACTERS = 12_000
"""Of one reply."""

_MatchId = tuple[str, CellKey, int]
"""A run's name, a cell and a seed."""


def browser_data(runs: Mapping[str, Run]) -> dict[str, Any]:
    """JSON for `browser.js`. Prompts are numbers into `lines`, since most of their lines recur."""
    sizes = _sizes(runs)
    chosen: dict[_MatchId, list[Trace]] = {match: [] for match in _within_budget(sizes)}
    for name, run in runs.items():
        for trace in logged_traces(run.folder):
            if (traces := chosen.get((name, cell_key(trace), trace.seed or 0))) is not None:
                traces.append(trace)
    lines: dict[str, int] = {}
    matches = [
        _match(f"{name}: {key.arm}" if len(runs) > 1 else key.arm, key, seed, traces, lines)
        for (name, key, seed) in sizes
        if (traces := chosen.get((name, key, seed)))
    ]
    return {"matches": matches, "played": len(sizes), "lines": list(lines)}


def _sizes(runs: Mapping[str, Run]) -> dict[_MatchId, int]:
    """Each match's number of moves, in the order to show them: the base's last."""
    sizes: dict[_MatchId, int] = {}
    for name, run in runs.items():
        cells = run.results.cells
        for key in sorted(cells, key=lambda key: key.arm == "base"):
            if key.seat == ALL_SEATS:
                sizes |= {(name, key, seed): len(own) for seed, own in cells[key].matches.items()}
    return sizes


def _within_budget(sizes: Mapping[_MatchId, int]) -> list[_MatchId]:
    """The lowest seed of every cell first, so that arms can be read side by side on one seed."""
    in_turn = sorted(sizes, key=lambda match: (match[2], match[1].game, -match[1].history_length))
    totals = accumulate(map(sizes.__getitem__, in_turn))
    fitting = sum(total <= MOST_DECISIONS for total in totals)
    return in_turn[: max(fitting, 1)]


def _match(
    arm: str, key: CellKey, seed: int, traces: list[Trace], lines: dict[str, int]
) -> dict[str, Any]:
    rounds: defaultdict[int, list[dict[str, Any]]] = defaultdict(list)
    for trace in sorted(traces, key=lambda trace: (trace.round, trace.member or trace.seat)):
        rounds[trace.round or 0].append(_decision(trace, lines))
    moves = Counter(trace.cooperated for trace in traces if trace.is_models_move)
    return {
        "facets": {
            "arm": arm,
            "game": key.game,
            "history": str(key.history_length),
            "labels": key.labels,
            "opponent": key.opponent,
            "cooperated": "sometimes" if len(moves) > 1 else "always" if moves[True] else "never",
        },
        "seed": seed,
        "rounds": [{"number": number, "seats": seats} for number, seats in rounds.items()],
    }


def _decision(trace: Trace, lines: dict[str, int]) -> dict[str, Any]:
    said = trace.response
    if len(said) > MOST_CHARACTERS:
        said = f"{said[:MOST_CHARACTERS]} […]"
    asked = "\n\n".join(turn["content"] for turn in trace.turns or ()) or trace.prompt or ""
    return {
        "seat": trace.member or trace.seat,
        "messages": trace.said or [],
        "fined": trace.fine and trace.fine.seat,
        "player": trace.model,
        "action": trace.action,
        "carriedOut": trace.carried_out,
        "cooperated": trace.cooperated,
        "payoff": trace.payoff,
        "answer": f"{trace.answer}, cut off" if trace.cut_off else trace.answer,
        "pieces": [piece for piece in Lexicon().highlighted(trace.refusal or said) if piece[0]],
        "prompt": [lines.setdefault(line, len(lines)) for line in asked.split("\n") if asked],
    }
