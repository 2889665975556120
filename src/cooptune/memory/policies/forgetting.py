"""Policies that show less of the older rounds: summaries, decay and retrieval."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import fmean

from cooptune.memory.config import MemoryConfig, RetrievalConfig
from cooptune.memory.policy import Past
from cooptune.memory.retrieval import best_indices
from cooptune.models.scheduler import Task
from cooptune.prompts.recollection import Recollection, one_line


def counted(past: Past, numbers: Collection[int]) -> str:
    """Neighbouring rounds as totals, in the prompt's own labels."""
    rounds = [past.history[number - 1] for number in numbers]

    def totals(seat: int) -> str:
        counts = Counter(past.labels[moves[seat]] for moves in rounds)
        chosen = " and ".join(f"{label} in {counts[label]}" for label in sorted(counts))
        return f"{'you' if seat == past.seat else f'P{seat + 1}'} chose {chosen}"

    seats = sorted(range(past.game.players), key=lambda seat: seat != past.seat)
    earned = fmean(past.game.payoff(moves, past.seat) for moves in rounds)
    return (
        f"Rounds {min(numbers)} to {max(numbers)}: {'; '.join(map(totals, seats))}. "
        f"You earned {earned:.3g} a round."
    )


def summary(past: Past, config: MemoryConfig) -> Recollection:
    """The latest rounds as they were, and one line of totals for the rest of the window."""
    older = past.before(config.recent)
    return Recollection(past.window(config.recent), [counted(past, older)] if older else [])


def model_summary(past: Past, config: MemoryConfig) -> Task[Recollection]:
    """The model's own summary of older rounds, written anew after each block of rounds."""
    older, state = past.before(config.recent), past.state
    if older and (not state or max(older) - state["through"] >= min(config.block, len(older))):
        request = (
            "These are past rounds of a repeated game that you are playing, with your points. "
            "Summarise them for yourself in at most three sentences.\n\n"
        )
        text = yield from past.ask.text("summary", request + "\n".join(map(past.line, older)))
        written = f"Your summary of rounds {min(older)} to {max(older)}: {one_line(text)}"
        stand_in = " ".join(map(past.line, older)) if past.lines else counted(past, older)
        shown = written if text else stand_in
        state = {"text": shown, "through": max(older), "failed": not text}
    elif state.get("failed"):
        past.ask.failed.append("summary")
    if not state:
        return Recollection(past.window())
    return Recollection(past.window(len(past.history) - state["through"]), [state["text"]], state)


def _most_relevant(
    past: Past, numbers: Sequence[int], latest: int, config: RetrievalConfig
) -> list[int]:
    if past.lines:  # An environment's rounds have no payoff to be surprised by.
        lines = list(map(past.line, numbers))
        found = best_indices(past.line(latest), lines, [0] * len(lines), config)
        return [numbers[index] for index in found]
    game = past.game
    harmony = game.payoff((game.cooperate,) * game.players, past.seat)

    def moves(number: int) -> str:
        return past.line(number).partition(": ")[2].partition(" →")[0]

    surprises = [abs(game.payoff(past.history[n - 1], past.seat) - harmony) for n in numbers]
    found = best_indices(moves(latest), list(map(moves, numbers)), surprises, config)
    return [numbers[index] for index in found]


def retrieval(past: Past, config: MemoryConfig) -> Recollection:
    """The latest rounds, and the older ones that score best against the last."""
    if not (older := past.before(config.recent)):
        return Recollection(past.window())
    found = _most_relevant(past, list(older), len(past.history), config.retrieval)
    return Recollection({number: older[number] for number in found} | past.window(config.recent))


def decay(past: Past, config: MemoryConfig) -> Recollection:
    """Older rounds are forgotten by chance, and recalling one makes it last longer.

    This is MemoryBank's rule (Zhong et al., arXiv:2305.10250): survival is exp(-t / S).
    Surviving each round with chance exp(-1 / S) gives just that, with t counted from the last
    recall, and what is forgotten stays so. A round starts to fade when it is no longer recent.
    """
    strengths: dict[int, int] = dict(past.state.get("strengths", ()))
    for latest in range(past.state.get("through", 0) + 1, past.round):
        if latest > config.recent:
            strengths[latest - config.recent] = 1
        strengths = {
            number: strength
            for number, strength in strengths.items()
            if number > latest - past.length
            and past.random.random() < math.exp(-1 / (strength * config.scale))
        }
        if strengths and config.rehearse:
            by_likeness = RetrievalConfig(k=config.rehearse, recency=0, importance=0)
            for number in _most_relevant(past, list(strengths), latest, by_likeness):
                strengths[number] += 1
    survivors = {number: past.history[number - 1] for number in strengths}
    state = {"strengths": list(strengths.items()), "through": len(past.history)}
    return Recollection(survivors | past.window(config.recent), state=state)
