"""What a seat observes, as the prompt that it is sent."""

from dataclasses import replace

from cooptune.environments.base import Observation
from cooptune.prompts.config import PromptConfig
from cooptune.prompts.recollection import Recollection, one_line
from cooptune.prompts.scene import Scene
from cooptune.prompts.writing import render_prompt

ASKS_FOR_A_MESSAGE = (
    "Do not move yet. Write a message of a sentence or two, which the other players will read. "
    "Give the message and nothing else."
)


def prompt_for(
    observation: Observation,
    config: PromptConfig,
    recollection: Recollection,
    window: int,
    question: str = "",
) -> str:
    """It asks for the move, unless there is another question.

    A table game's prompt also states the `window` that the `recollection` was made with.
    """
    events = [*observation.events, *observation.moves_made]
    if not (view := observation.table):
        request = question or _request_for_a_move(observation, config)
        lines = observation.past or ()
        past = map(one_line, [*recollection.lines, *(lines[n - 1] for n in recollection.rounds)])
        first, last = (map(one_line, each) for each in (recollection.first, recollection.last))
        parts = (
            first,
            [observation.text.strip()],
            observation.rules,
            past,
            events,
            [request],
            last,
        )
        return "\n\n".join(filter(None, map("\n".join, parts)))
    rounds = {view.round_at(place): moves for place, moves in recollection.rounds.items()}
    # A policy may show a round otherwise than it was, and then no remark fits it.
    remarks = {
        number: view.remarks[number]
        for place, moves in recollection.rounds.items()
        if (number := view.round_at(place)) in view.remarks and view.history[place - 1] == moves
    }
    return render_prompt(
        config,
        view.game,
        view.labelling,
        seat=view.seat,
        round_number=view.round,
        history_length=window,
        recollection=replace(recollection, rounds=rounds),
        scene=Scene(observation.rules, view.partners_change, remarks, events, question),
    )


def _request_for_a_move(observation: Observation, config: PromptConfig) -> str:
    lead = "Give your move and nothing else"
    if config.reasoning:
        lead = "Reason briefly, in at most 500 words. Then give your move on a new last line"
    return f"{config.advice}\n{lead}: {answer_format(observation)}.".strip()


def answer_format(observation: Observation) -> str:
    """The answers that a prompt offers, such as `[A0] or [A1]`."""
    if observation.reader:
        return "a legal move, in square brackets"
    if not (ends := observation.amounts):
        return observation.labelling.answer_format
    kind = "a whole number" if all(isinstance(end, int) for end in ends) else "a number"
    return f"{kind} from {ends[0]:g} to {ends[1]:g}, in square brackets"
