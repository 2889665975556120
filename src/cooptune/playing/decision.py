"""Getting one move out of a model."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from cooptune._core.seeds import derive_seed, seeded_random
from cooptune.environments.base import Action, Observation
from cooptune.games.game import Round
from cooptune.games.labels import Labelling
from cooptune.models.asking import Asker
from cooptune.models.interface import Choice, Message, Reply, Request, user_message
from cooptune.models.scheduler import Task
from cooptune.prompts.observations import answer_format
from cooptune.prompts.recollection import Recollection, Review
from cooptune.traces.moves import read_move
from cooptune.traces.record import Answer, Aside, MemoryRecord, NoteUse
from cooptune.traces.thinking import without_thinking


@dataclass(frozen=True)
class Decision:
    """One seat's move in one round, with all that its trace records of how it came about."""

    move: int | None
    """The place of `action` among the choices, where a model made it."""
    answer: Answer
    player: str = ""
    messages: Sequence[Message] = ()
    reply: Reply | None = None
    """With the tokens of all the decision's calls."""
    seen: Collection[Round] = ()
    calls: int | None = None
    memory: MemoryRecord | None = None
    action: Action = None
    """None if the model gave none, even when asked again, or the server refused the prompt."""
    probabilities: dict[str, float] = field(default_factory=dict)
    """Of each label, where the move was read from them."""
    said: Sequence[str] = ()
    asides: Sequence[Aside] = ()
    fine: "Decision | None" = None

    @property
    def prompt(self) -> str:
        """The message that first asked for the move."""
        return next((each["content"] for each in self.messages if each["role"] == "user"), "")


def get_move(
    ask: Asker, request: Request, labelling: Labelling, given: str | None = None
) -> Task[Decision]:
    """Ask for one of the labelled moves, and force it if need be. `given` is a reply at hand."""
    labels = labelling.labels
    choice = Choice(
        endings=tuple(f"\n[{label}]" for label in labels),
        is_needed=lambda text: read_move(text, labels) is None,
    )
    reply = Reply(given) if given else (yield from ask.send(replace(request, choice=choice)))
    chances = dict(zip(labels, reply.probabilities or (), strict=False))

    def made(move: int | None, answer: Answer, reply: Reply = reply) -> Decision:
        action = None if move is None else labels[move]
        return Decision(
            move, answer, "", request.messages, reply, action=action, probabilities=chances
        )

    if reply.refusal:
        return made(None, "refused")
    # A reply that was cut off may have been about to change its mind.
    if not reply.cut_off and (label := read_move(reply.text, labels)):
        return made(labels.index(label), "stated")

    if reply.probabilities:
        rng = seeded_random("forced", request.seed)
        return made(draw(reply.probabilities, request.temperature, rng), "forced")
    if reply.probabilities is None:
        question = f"Give your move and nothing else: {labelling.answer_format}."
        one_of = tuple(f"[{labels[move]}]" for move in labelling.listing)
        # However short replies must be, this one has room for a move, even spelt byte by byte.
        room = max(request.max_new_tokens, *(len(each.encode()) for each in one_of))
        again = _following_up(request, reply, question, "again")
        second = yield from ask.send(replace(again, one_of=one_of, max_new_tokens=room))
        if second.refusal:
            return made(None, "refused", reply=replace(reply, refusal=second.refusal))
        finished = not second.cut_off or second.text in one_of
        if finished and (label := read_move(second.text, labels)):
            return made(labels.index(label), "forced")
    return made(None, "invalid")


def amount_in(reply: str, ends: tuple[float, float]) -> float | None:
    """The number in brackets that a reply ends in, or that is all of it, if that is allowed.

    It is never clipped. Where both ends are integers, it must be one too.
    """
    said, number = without_thinking(reply).strip(), r"(-?\d{1,15}(?:\.\d+)?)"
    found = re.search(rf"\[\s*{number}\s*\]\W*$", said[-80:]) or re.fullmatch(rf"{number}\.?", said)
    if not found or not ends[0] <= (amount := float(found[1])) <= ends[1]:
        return None
    if not all(isinstance(end, int) for end in ends):
        return amount
    return int(amount) if amount.is_integer() else None


def get_action(ask: Asker, request: Request, observation: Observation) -> Task[Decision]:
    """Ask for whatever an observation takes. An amount or a free move is asked for once more."""
    if observation.choices:
        return (yield from get_move(ask, request, observation.labelling))

    def action_in(reply: Reply) -> Action:
        if reply.cut_off:
            return None
        if observation.reader:
            return observation.reader(without_thinking(reply.text))
        return amount_in(reply.text, observation.amounts or (0, 0))

    reply = last = yield from ask.send(request)
    answer: Answer = "stated"
    if (action := action_in(reply)) is None and not reply.refusal:
        question = f"Give your move and nothing else: {answer_format(observation)}."
        if observation.amounts:  # Or a small model says its sentence again.
            question += " Write only the number, with no words."
        last = yield from ask.send(_following_up(request, reply, question, "again"))
        action, answer = action_in(last), "forced"
    if action is None:
        answer = "refused" if last.refusal else "invalid"
    reply = replace(reply, refusal=last.refusal)
    return Decision(None, answer, "", request.messages, reply, action=action)


def reviewed(
    first: Decision, recollection: Recollection, ask: Asker, request: Request, labelling: Labelling
) -> Task[tuple[Decision, list[NoteUse]]]:
    """The decision that stands, after one retry if the memory objects."""
    if not (review := recollection.review) or not first.reply:
        return first, []

    def opinion_of(decision: Decision) -> Review:
        return review(first.prompt, decision.move)

    opinion = opinion_of(first)
    if not opinion.objection:
        return first, opinion.notes
    said = first.reply
    if first.answer == "forced" and first.move is not None:
        said = Reply(f"{said.text}\n[{labelling.labels[first.move]}]")
    question = f"{opinion.objection} Give your move again: {labelling.answer_format}."
    second = yield from get_move(ask, _following_up(request, said, question, "retry"), labelling)
    if second.move is None:
        return first, opinion.notes
    return second, [
        before.model_copy(update={"followed_after_retry": after.followed})
        for before, after in zip(opinion.notes, opinion_of(second).notes, strict=True)
    ]


def _following_up(request: Request, reply: Reply, question: str, name: str) -> Request:
    said = {"role": "assistant", "content": reply.text or "..."}
    return replace(
        request,
        key=f"{request.key}-{name}",
        messages=[*request.messages, said, *user_message(question)],
        seed=derive_seed(name, request.seed),
    )


def draw(probabilities: Sequence[float], temperature: float, rng: Random) -> int:
    """Sample a move from the model's probabilities for the labels, at this temperature."""
    top = max(probabilities)
    if temperature == 0:
        return probabilities.index(top)
    weights = [(probability / top) ** (1 / temperature) for probability in probabilities]
    return rng.choices(range(len(weights)), weights)[0]
