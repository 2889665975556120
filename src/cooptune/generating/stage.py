"""`generate`: from a teacher to traces.jsonl."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from cooptune._core.errors import CooptuneError
from cooptune._core.formatting import count
from cooptune._core.progress import progress_bar
from cooptune._core.seeds import derive_seed
from cooptune._core.storage.folder import Manifest, earlier_work, exclusive
from cooptune._core.storage.log import Log, read_log
from cooptune.games.exploiters import take
from cooptune.generating.config import GenerateConfig
from cooptune.generating.situations import Situation, draw_situation
from cooptune.generating.teachers import (
    ScriptedTeacher,
    load_teacher,
    scripted_names,
)
from cooptune.models.budget import Meter
from cooptune.models.cost import Cost
from cooptune.models.hosts import host_of, started
from cooptune.models.interface import (
    Model,
    Reply,
    Request,
    note_refused,
)
from cooptune.models.ledger import Usage, open_ledger, spending
from cooptune.models.prompt_length import estimate_tokens
from cooptune.models.scheduler import REPLIES, ReplyCache, Scheduler, Task, saved_replies
from cooptune.traces.log import TRACES
from cooptune.traces.moves import read_move
from cooptune.traces.record import Generation, Trace

log = logging.getLogger(__name__)

LOGGED_TOGETHER = 500
IN_MEMORY = 1024
"""Situations waiting on a model at one time."""
SAMPLED_FOR_COST = 200

Save = Callable[[Sequence[Trace]], None]


def generate(config: GenerateConfig, output: Path) -> Path:
    """Write whatever `output` does not hold yet, and return the path of its traces."""
    teachers = [load_teacher(name) for name in scripted_names(config.teacher)]
    if teachers and config.advice:
        raise CooptuneError("advice is for a model as teacher. A scripted one would not read it.")
    if teachers and not config.prompt.reasoning:
        log.info(
            "A scripted teacher reasons even where prompt.reasoning=false. Mining with "
            "control=moves-only leaves that out."
        )
    host = None if teachers else host_of(config.teacher)
    manifest = Manifest(
        stage="generate",
        config=config.model_dump(mode="json"),
        inputs={"teacher": host.back_end if host else " ".join(each.digest for each in teachers)},
        model_revision=host.revision if host else None,
        summary={"scripted": bool(teachers)},
    )
    path = output / TRACES
    with exclusive(output):
        if earlier := earlier_work(output, manifest, config, (TRACES, REPLIES)):
            note_refused(manifest.summary, earlier.summary.get("refused_settings", ()))
        answers = {int(each["id"].rpartition("/")[2]): each["answer"] for each in read_log(path)}
        left = [number for number in range(config.count) if number not in answers]
        retired = earlier.summary.get("retired_teachers", []) if earlier else []
        if any(teacher.name in retired for teacher in teachers):
            if left:
                raise CooptuneError(
                    f"{output} holds the traces of an earlier release's teacher, which answered "
                    "otherwise. They can still be mined. For more, use another folder."
                )
            return path
        manifest.write(output)
        traces, tally = Log(path), Counter(answers.values())
        with progress_bar("Generating", config.count, "traces", len(answers)) as bar:

            def save(made: Sequence[Trace]) -> None:
                traces.append(trace.model_dump(exclude_none=True) for trace in made)
                tally.update(trace.answer for trace in made)
                bar.update(len(made))

            if not host:
                _by_script(config, teachers, iter(left), save)
            else:
                open_ledger(output, partial(_spent_on, path))
            if host and left:
                _by_model(config, left, save, manifest, output)
        (output / REPLIES).unlink(missing_ok=True)
        manifest.summary["answers"] = tally
        if host:
            manifest.summary |= spending(output, lambda payer: config.teacher.price)
        manifest.complete = True
        manifest.write(output)
    log.info("%s holds %s.", path, count(config.count, "scripted trace" if teachers else "trace"))
    if unusable := config.count - tally["stated"]:
        log.warning(
            "%s of them were cut off, refused or state no move, and will not be mined. Raise "
            "max_new_tokens or use a stronger teacher, in a new folder.",
            f"{unusable:,}",
        )
    return path


def _by_script(
    config: GenerateConfig, teachers: Sequence[ScriptedTeacher], numbers: Iterator[int], save: Save
) -> None:
    def answered(number: int) -> Trace:
        teacher, situation = teachers[number % len(teachers)], draw_situation(config, number)
        text, steps = teacher.answer(situation)
        made_by = Generation(teacher=teacher.name, scripted=True, steps=steps)
        trace = _trace(config, number, situation, Reply(text), made_by)
        if not trace.action:
            raise CooptuneError(
                f"The teacher {teacher.name} must end its reply with one of the moves "
                f"{situation.labels} on a new line, in square brackets, after a full stop. "
                f"It wrote: {text[-200:]!r}"
            )
        return trace

    while batch := list(islice(numbers, LOGGED_TOGETHER)):
        save([answered(number) for number in batch])


def _spent_on(traces: Path) -> Iterator[tuple[str, Usage]]:
    for each in read_log(traces):
        yield "", Usage(1, each["prompt_tokens"], each["completion_tokens"])


def _by_model(
    config: GenerateConfig, left: list[int], save: Save, manifest: Manifest, output: Path
) -> None:
    numbers, made_by = iter(left), Generation(teacher=config.teacher.name, scripted=False)

    def work_through(model: Model) -> Task[None]:
        for number in numbers:
            situation = draw_situation(config, number)
            reply = yield model, _request(config, number, situation)
            save([_trace(config, number, situation, reply, made_by)])

    scheduler = Scheduler(ReplyCache(output / REPLIES), Meter(config.budget, output))
    with ExitStack() as stack:

        @stack.callback
        def save_late_replies() -> None:
            """Those that came in while the run was stopping."""
            done = _numbers_in(output / TRACES)
            late = saved_replies([output / REPLIES], lambda key: key not in done)
            for number, reply in zip(map(int, late), late.values(), strict=True):
                save([_trace(config, number, draw_situation(config, number), reply, made_by)])
            manifest.write(output)

        model = stack.enter_context(started(config.teacher, "teacher"))
        stack.callback(lambda: note_refused(manifest.summary, model.refused_settings()))
        for _ in range(IN_MEMORY):
            scheduler.start(work_through(model))
        scheduler.run()


def _numbers_in(traces: Path) -> set[str]:
    return {each["id"].rpartition("/")[2] for each in read_log(traces)}


def _request(config: GenerateConfig, number: int, situation: Situation) -> Request:
    advice = " ".join(filter(None, (config.prompt.advice, config.advice)))
    prompt = situation.prompt_with(config.prompt.model_copy(update={"advice": advice}))
    if config.advice not in prompt:  # The user's template has no place for it.
        prompt += f"\n\n{config.advice}"
    seed = derive_seed("teacher", config.seed, number)
    messages = config.prompt.chat(prompt)
    return Request(str(number), messages, seed, config.max_new_tokens, config.temperature)


def _trace(
    config: GenerateConfig, number: int, situation: Situation, reply: Reply, made_by: Generation
) -> Trace:
    game, labelling = situation.game, situation.labelling
    label = None if reply.cut_off else read_move(reply.text, labelling.labels)
    move: dict[str, Any] = {"answer": "refused" if reply.refusal else "invalid"}
    if label:
        level = game.level(labelling.move(label))
        move = {"answer": "stated", "action": label, "level": level, "cooperated": level == 1}
    return Trace(
        id=f"{Path(made_by.teacher).name}/s{config.seed}/{number}",
        game=game.id,
        model=f"scripted:{made_by.teacher}" if made_by.scripted else made_by.teacher,
        labels=labelling.scheme,
        seed=config.seed,
        round=situation.round,
        seat=situation.seat + 1,
        history_length=situation.history_length,
        history=[[labelling.labels[each] for each in moves] for moves in situation.rounds.values()],
        prompt=situation.prompt,
        turns=config.prompt.chat(situation.prompt) if config.prompt.system else None,
        response=reply.text,
        refusal=reply.refusal,
        finish_reason=reply.finish_reason,
        prompt_tokens=reply.prompt_tokens,
        completion_tokens=reply.completion_tokens,
        generated=made_by.model_copy(update={"loses_money": take(game, 0) is None}),
        **move,
    )


def generating_cost(config: GenerateConfig, output: Path) -> Cost:
    """What a model as teacher would take, for the traces that `output` does not hold yet."""
    if scripted_names(config.teacher):
        return Cost(0, 0, 0)
    done = _numbers_in(output / TRACES) | saved_replies([output / REPLIES]).keys()
    left = max(0, config.count - len(done))
    sample = range(min(config.count, SAMPLED_FOR_COST))
    requests = (_request(config, number, draw_situation(config, number)) for number in sample)
    tokens = sum(estimate_tokens(request.messages[-1]["content"]) for request in requests)
    cost = Cost(left, tokens * left // len(sample), left * config.max_new_tokens)
    return cost.priced(config.teacher)
