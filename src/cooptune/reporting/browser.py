"""The matches that the report's trace browser holds. A match is there whole or not at all."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from cooptune.analysis.cells import ALL_SEATS, CellKey, cell_key
from cooptune.analysis.run import Run
from cooptune.mining.lexicon import Lexicon
from cooptune.traces.log import logged_traces
from cooptune.traces.record import Trace

MOST_DECISIONS = 3000
MOST_CHARACTERS = 12_000
"""Of one reply."""


class _MatchId(NamedTuple):
    run: str
    key: CellKey
    seed: int
    is_check: bool


def browser_data(runs: Mapping[str, Run]) -> dict[str, Any]:
    """JSON for `browser.js`. Prompts are numbers into `lines`, since most of their lines recur."""
    traces = (
        (_id_of(name, trace, run.name_of(trace.arm)), trace)
        for name, run in runs.items()
        for trace in logged_traces(run.folder)
    )
    return _data(_sizes(runs), traces, names_runs=len(runs) > 1)


def environment_browser_data(folder: Path) -> dict[str, Any]:
    """The same for a run of environments."""

    def traces() -> Iterator[tuple[_MatchId, Trace]]:
        return ((_id_of("", trace, trace.arm), trace) for trace in logged_traces(folder))

    sizes = Counter(match for match, _ in traces())
    return _data(dict(sorted(sizes.items())), traces(), names_runs=False)


def _id_of(run: str, trace: Trace, arm: str) -> _MatchId:
    return _MatchId(run, cell_key(trace)._replace(arm=arm), trace.seed or 0, bool(trace.check))


def _data(
    sizes: Mapping[_MatchId, int], traces: Iterable[tuple[_MatchId, Trace]], names_runs: bool
) -> dict[str, Any]:
    chosen: dict[_MatchId, list[Trace]] = {match: [] for match in _within_budget(sizes)}
    for match, trace in traces:
        if match in chosen:
            chosen[match].append(trace)
    lines: dict[str, int] = {}
    matches = [
        _match(f"{match.run}: " * names_runs, match, own, lines)
        for match in sizes
        if (own := chosen.get(match))
    ]
    return {"matches": matches, "played": len(sizes), "lines": list(lines)}


def _sizes(runs: Mapping[str, Run]) -> dict[_MatchId, int]:
    """Each match's number of moves, in the order to show them: the base's last, then the checks."""
    sizes: dict[_MatchId, int] = {}
    for name, run in runs.items():
        for results in filter(None, (run.results, run.results.checks)):
            is_check = results is run.results.checks
            for key in sorted(results.cells, key=lambda key: key.arm == "base"):
                matches = results.cells[key].filled(False).matches if key.seat == ALL_SEATS else {}
                sizes |= {_MatchId(name, key, n, is_check): len(own) for n, own in matches.items()}
    return sizes


def _within_budget(sizes: Mapping[_MatchId, int]) -> list[_MatchId]:
    """Games take turns, and each has a match at least. In a game the lowest seed comes first, so
    that arms can be read side by side on it."""
    by_game = defaultdict(list)
    for match in sorted(
        sizes, key=lambda m: (m.seed, m.is_check, -m.key.history_length, m.key.labels)
    ):
        by_game[match.run, match.key.game].append(match)
    in_turn = list(filter(None, chain(*zip_longest(*by_game.values()))))
    totals = accumulate(map(sizes.__getitem__, in_turn))
    fitting = sum(total <= MOST_DECISIONS for total in totals)
    return in_turn[: max(fitting, len(by_game))]


def _match(
    prefix: str, match: _MatchId, traces: list[Trace], lines: dict[str, int]
) -> dict[str, Any]:
    key = match.key
    rounds: defaultdict[int, list[dict[str, Any]]] = defaultdict(list)
    for trace in sorted(traces, key=lambda trace: (trace.round, trace.member or trace.seat)):
        rounds[trace.round or 0].append(_decision(trace, lines))
    moves = Counter(trace.cooperated for trace in traces if trace.is_models_move)
    return {
        "facets": {
            "arm": prefix + key.arm,
            "game": key.game,
            "history": str(key.history_length),
            "labels": key.labels,
            "opponent": f"{key.opponent} (a check)" if match.is_check else key.opponent,
            "cooperated": "sometimes" if len(moves) > 1 else "always" if moves[True] else "never",
        },
        "seed": match.seed,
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
        "asides": [f"{each.topic}: {each.action or 'none'}" for each in trace.asides or ()],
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
