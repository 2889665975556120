"""`score` and `mine`: from trace files to scores, or to a weighted SFT set."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain, repeat
from operator import attrgetter
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.formatting import cooperating, count
from cooptune._core.own_code import code_digest
from cooptune._core.progress import progress_bar
from cooptune._core.storage.files import write_json, write_jsonl
from cooptune._core.storage.folder import Manifest, earlier_work, exclusive, with_kept_settings
from cooptune._core.storage.summaries import Summary
from cooptune.games.game import Game, loosely
from cooptune.mining.audit import audit, filters_on_the_move
from cooptune.mining.candidates import NEVER_MINED, Candidate, cooperative_share
from cooptune.mining.config import MineConfig, ScoreConfig
from cooptune.mining.controls import draw_control
from cooptune.mining.estimates import estimates
from cooptune.mining.examples import has_own_labels, sft_rows
from cooptune.mining.explaining import fate
from cooptune.mining.judge import VERDICTS, Judge
from cooptune.mining.outcomes import Outcomes, compare_outcomes
from cooptune.mining.pairs import in_trl_format, pair_up
from cooptune.mining.report import pick_examples, write_report
from cooptune.mining.selection import (
    FREE_RIDING,
    RETURN,
    Funnel,
    finish,
    shortlist,
    split,
    without_free_riding,
)
from cooptune.models.cost import Cost
from cooptune.models.interface import note_refused
from cooptune.models.ledger import spending
from cooptune.models.prompt_length import estimate_tokens
from cooptune.models.scheduler import saved_replies
from cooptune.prompts.config import PromptConfig
from cooptune.traces.importers.readers import TraceFiles
from cooptune.traces.importers.sources import STARTER, NameOrRows, manifest_beside
from cooptune.traces.record import ImportedTrace, Trace
from cooptune.traces.sft import PAIRS, TRAIN, VALIDATION, SftRow
from cooptune.traces.sidedness import one_sided

log = logging.getLogger(__name__)

FUNNEL, FATES = "funnel.json", "fates.jsonl"


def _model_traces(files: TraceFiles) -> Iterator[tuple[int, ImportedTrace]]:
    """An opponent's move, a refused prompt and a reply with no move are nothing to learn from."""
    without_move = 0
    with progress_bar("Reading", None, "traces") as bar:
        for number, trace in files.read():
            bar.update()
            if trace.answer in ("scripted", "delegated"):
                continue
            if trace.is_models_move:
                yield number, trace
            else:
                without_move += 1
    if without_move:
        files.warnings.append(f"Left out {without_move:,} invalid or refused decisions.")


def score(sources: Sequence[NameOrRows], config: ScoreConfig) -> list[dict[str, Any]]:
    """Each trace's id, its hits on the two word lists, their ratio, and any estimate."""
    files = TraceFiles(sources, config)
    rows: dict[int, dict[str, Any]] = {}
    for number, trace in _model_traces(files):
        hits = config.lexicon.count(trace.response)
        rows[number] = {"id": trace.id, **asdict(hits), "ratio": hits.ratio}
    for warning in files.warnings:
        log.warning(warning)
    if config.has_estimates:
        for number, estimate in estimates(files, rows, config):
            rows[number]["estimate"] = estimate
    return [rows[number] for number in sorted(rows)]


def _shortlist(files: TraceFiles, config: MineConfig) -> tuple[list[Candidate], Funnel]:
    own_game = files.columns.game
    games = set(map(loosely, [*config.game_ids, *([own_game.id] if own_game else [])]))
    candidates, outcomes = [], Outcomes(files) if RETURN in config.by else None
    for number, trace in _model_traces(files):
        candidates.append(Candidate.of(number, trace, config, games, _rules_of(trace, files)))
        candidates[-1].outcome = outcomes.of(trace) if outcomes else None
    compare_outcomes(candidates)
    return candidates, shortlist(candidates, config)


def _rules_of(trace: Trace, files: TraceFiles) -> Game | None:
    """A generated trace names its family, whose bundled game is not the one that it was in."""
    return None if trace.generated else trace.game_among(files.columns.games)


def _unjudged(funnel: Funnel) -> dict[int, Candidate]:
    return {candidate.number: candidate for candidate in funnel.kept if not candidate.judge}


def judging_cost(sources: Sequence[str | Path], config: MineConfig, output: Path) -> Cost:
    """What the judge would take, for the verdicts that are not cached."""
    files = TraceFiles(sources, config, rebuilds_prompts=not config.missing_prompt)
    funnel = _shortlist(files, config)[1]
    if not config.judge:
        return Cost(0, 0, 0)
    judge = Judge(config.judge, config, files)
    cached = saved_replies(judge.cache_files(output))
    lengths = [
        estimate_tokens(request.messages[0]["content"])
        for _, request in judge.requests(_unjudged(funnel), cached)
        if request.key not in cached
    ]
    cost = Cost(len(lengths), sum(lengths), len(lengths) * config.judge.max_new_tokens)
    return cost.priced(config.judge.model)


def mine(sources: Sequence[NameOrRows], config: MineConfig, output: Path) -> Path:
    """Write the SFT set and its report, unless `output` holds them, and return that folder."""
    config = with_kept_settings(config, output, (TRAIN, VALIDATION))
    files = TraceFiles(_as_stored(sources, output), config, not config.missing_prompt)
    inputs = files.hashes()
    for scorer in config.own_code():
        inputs["scorer"] = code_digest(scorer, "scorer")
    manifest = Manifest(stage="mine", config=config.model_dump(mode="json"), inputs=inputs)
    with exclusive(output):
        try:
            earlier = earlier_work(output, manifest, config, (TRAIN, VALIDATION))
        except CooptuneError as error:
            if not (output / VERDICTS).exists():
                raise
            raise CooptuneError(
                f"{error} There, judge.reuse={output} saves judging again."
            ) from None
        if earlier and earlier.complete and (output / TRAIN).exists():
            log.info("%s is already mined.", output)
            manifest = earlier
        else:
            manifest.write(output)
            manifest.summary = _mine(files, config, output)
            manifest.complete = True
            manifest.write(output)
    _announce(manifest.summary)
    return output


def _as_stored(sources: Sequence[NameOrRows], output: Path) -> Sequence[NameOrRows]:
    """A folder keeps the traces that a bundled name stood for when it was begun."""
    earlier = Manifest.read(output)
    renamed = earlier.summary.get("renamed", {}) if earlier else {}
    return [renamed.get(each, each) if each == STARTER else each for each in sources]


def _mine(files: TraceFiles, config: MineConfig, output: Path) -> Summary:
    candidates, funnel = _shortlist(files, config)
    judge = Judge(config.judge, config, files) if config.judge else None
    if judge:
        judge.score(_unjudged(funnel), output)
    elif config.has_estimates:
        shortlisted = {candidate.number: candidate for candidate in funnel.kept}
        for number, estimate in estimates(files, shortlisted, config):
            shortlisted[number].estimate = estimate
    if "reasoning" in config.by:
        finish(funnel, config)
    if not config.allow_free_riding:
        without_free_riding(funnel)

    train, validation = split(funnel.kept, config)
    chosen = [*train, *validation]
    weights = [each.weight if config.weights == "paper" else 1.0 for each in chosen]
    warnings = list(audit(funnel.kept))
    selects_on_move = filters_on_the_move(config) or RETURN in config.by
    if funnel.steps[-1].name == FREE_RIDING:
        before, after = (step.kept for step in funnel.steps[-2:])
        selects_on_move = True
        warnings.append(
            f"{before - after:,} of the {before:,} traces that the funnel kept free-ride "
            "unprovoked, so they were dropped. So this selection looks at the move."
        )
    if config.control:
        control = draw_control(chosen, candidates, config)
        chosen, warnings = control.rows, control.warnings
        funnel.replace(f"{config.control} control", chosen)
    examples = pick_examples(candidates, config.seed)
    pairs = pair_up(train, candidates) if config.pairs else []
    wanted = chain(funnel.kept, *examples.values(), *pairs)
    traces = dict(files.fetch({each.number for each in wanted}))
    played_with = _source_prompts(files)

    def rows_of(some: Sequence[Candidate], weights: Iterable[float]) -> list[SftRow]:
        weighted = zip((traces[each.number] for each in some), weights, strict=False)
        return sft_rows(weighted, config, files.columns.games, played_with)

    rows = rows_of(chosen, weights)
    for each, row in zip(chosen, rows, strict=True):
        earned = files.return_of(traces[each.number])
        row.total_return = earned.total if earned else None
    lacks_prompt = any(
        row.rendered and not traces[each.number].prompt
        for each, row in zip(chosen, rows, strict=True)
    )
    selected = [traces[each.number] for each in chosen]
    movable = [
        row
        for trace, row in zip(selected, rows, strict=True)
        if row.rendered and not _is_varied(trace) and not has_own_labels(trace, files.columns.games)
    ]
    fixed = len(rows) - len(movable) - sum(map(_is_varied, selected))
    warnings += one_sided(rows, cooperative_share(chosen), _how_to_balance(config, fixed))
    warnings += [*files.warnings, *(judge.warnings() if judge else [])]
    unfit = Counter(each.unstated for each in candidates)
    warnings += [
        f"Left out {count(unfit[kind], 'trace')}, each since {why}."
        for kind, why in NEVER_MINED.items()
        if unfit[kind]
    ]
    if not any(weights):
        warnings.append("Every row has the weight 0, so none would teach. Set weights=equal.")
    personas = {
        row.prompt[0]["content"] if row.prompt[0]["role"] == "system" else "" for row in rows
    }
    if len(personas) > 1:
        warnings.append("The rows differ in their system prompt, so the adapter will have none.")
    prompt = played_with[0] if played_with and not lacks_prompt else config.prompt
    steps = [asdict(step) for step in funnel.steps]
    summary: Summary = {
        "train_rows": len(train),
        "validation_rows": len(validation),
        "balanced_rows": sum(map(_is_varied, selected)) + (len(movable) if config.balance else 0),
        "selects_on_move": selects_on_move,
        "scripted_rows": sum(row.scripted for row in rows),
        "games": sorted({candidate.game for candidate in funnel.kept if candidate.game}),
        "sources": [source.name for source in files.sources],
        "source_models": Counter(candidate.model or "unknown" for candidate in funnel.kept),
        "generated": _scripted_source(files),
        "funnel": steps,
        "warnings": warnings,
        "judge": judge.counts if judge else None,
        "prompt": prompt.model_dump() | {"system": personas.pop() if len(personas) == 1 else ""},
    }
    if judge:
        summary |= spending(output, lambda payer: judge.config.model.price)
        warnings += note_refused(summary, judge.refused_settings)
    if pairs:  # Each side is balanced in the same order, so a pair keeps one prompt.
        sides = (rows_of(side, repeat(1.0)) for side in zip(*pairs, strict=True))
        write_jsonl(output / PAIRS, preferences := list(in_trl_format(*sides)))
        summary["pairs"] = len(preferences)
    write_jsonl(output / TRAIN, (row.model_dump() for row in rows[: len(train)]))
    write_jsonl(output / VALIDATION, (row.model_dump() for row in rows[len(train) :]))
    write_json(
        output / FUNNEL,
        {"steps": steps, "warnings": warnings, "scripted_rows": summary["scripted_rows"]},
    )
    candidates.sort(key=attrgetter("number"))
    write_jsonl(output / FATES, (fate(candidate, config) for candidate in candidates))
    written = {candidate.number: row for candidate, row in zip(chosen, rows, strict=True)}
    write_report(output, summary, config, candidates, examples, traces, written)
    return summary


def _is_varied(trace: Trace) -> bool:
    """Whether its labels were drawn with its game, and so are balanced as they are."""
    return bool(trace.generated or trace.drawn_game)


def _how_to_balance(config: MineConfig, fixed_rows: int) -> str:
    if not config.balance:
        return "Leave `balance` on, or add traces under both labellings, such as `starter`."
    return (
        f"{fixed_rows:,} rows cannot be relabelled, since they bring their own prompt or have "
        "words as labels. Add traces under both labellings, such as `starter`, or play yours with "
        "--labels standard,swapped."
    )


def _announce(summary: Summary) -> None:
    lines = [f"{'step':<18}{'kept':>9}  cooperate"]
    for step in summary["funnel"]:
        lines.append(f"{step['name']:<18}{step['kept']:>9,}  {cooperating(step):>9}")
    counts = dict.fromkeys(f"{step['kept']:,}" for step in summary["funnel"])
    lines.append(
        f"{' → '.join(counts)}: {summary['train_rows']:,} rows for training and "
        f"{summary['validation_rows']:,} for validation."
    )
    if "pairs" in summary:
        lines.append(f"{PAIRS} has {count(summary['pairs'], 'pair')}.")
    if scripted := summary.get("scripted_rows"):
        lines.append(f"The reasoning in {scripted:,} of those rows is scripted: no model wrote it.")
    log.info("\n".join(lines))
    for warning in summary["warnings"]:
        log.warning(warning)


def _scripted_source(files: TraceFiles) -> dict[str, Any] | None:
    """The settings of `generate`, for a card, if a bundled teacher wrote the last source."""
    made = manifest_beside(files.sources[-1])
    if (
        not made
        or made.stage != "generate"
        or made.inputs["teacher"] != made.config["teacher"]["name"]
    ):
        return None
    return made.config | {"teacher": made.inputs["teacher"]}


def _source_prompts(files: TraceFiles) -> list[PromptConfig]:
    """The prompt settings of each run that played or generated these traces, and of its arms."""
    prompts = []
    manifests = filter(None, map(manifest_beside, files.sources))
    for made in sorted(manifests, key=lambda each: str(each.config.get("prompt"))):
        if "prompt" in made.config:
            arms = made.summary.get("arms", {}).values()
            changes: list[dict[str, Any]] = [{}, *(arm["prompt"] for arm in arms)]
            seats = [*made.config.get("seat_prompt", {}).values()]
            seats += (own for arm in arms for own in arm.get("seat_prompt", {}).values())
            changes += [own | seat for own in changes for seat in seats]
            # Unvalidated, since validation would read any file that a manifest names as template.
            prompts += [
                PromptConfig.model_construct(**made.config["prompt"] | own) for own in changes
            ]
    return prompts
