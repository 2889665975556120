"""A played round as traces: one for each member."""

from typing import Any

from cooptune.games.exploiters import EXPLOITERS
from cooptune.games.game import Game
from cooptune.models.interface import Reply
from cooptune.playing.match import Match
from cooptune.playing.rollout import PlayedRound
from cooptune.traces.record import Fine, Trace


def trace_of(match: Match, played: PlayedRound, member: int) -> Trace:
    """What one member saw, said and did in a round."""
    decision = played.decisions[member]
    action = None if decision.action is None else str(decision.action)
    facts: dict[str, Any] = {"seat": member + 1, "action": action, "answer": decision.answer}
    facts |= played.facts[member]
    reply = decision.reply or Reply("", finish_reason="")
    arm, opponent, window = match.arm, match.opponent, match.window_length(member)
    if match.config.tournament and member:  # Each side is logged under its own name.
        arm, opponent = opponent, arm
    if match.opponent not in EXPLOITERS:
        facts.pop("take", None)
    fined = facts.pop("fined", None)
    if fine := decision.fine:
        response = fine.reply.text if fine.reply else ""
        facts["fine"] = Fine(seat=fined, answer=fine.answer, response=response)
    if isinstance(match.game, Game):
        labels = match.game.labelling(match.labels).labels
        facts["history"] = [[labels[move] for move in moves] for moves in decision.seen]
    return Trace(
        id=match.decision_id(member, played.number),
        match=match.id,
        arm=arm,
        game=match.game.id,
        model=decision.player,
        labels=match.labels,
        opponent=opponent,
        check=match.is_check or None,
        seed=match.seed,
        round=played.number,
        history_length=window,
        match_history_length=None if window == match.history_length else match.history_length,
        prompt=decision.prompt,
        turns=list(decision.messages) if len(decision.messages) > 1 else None,
        said=list(decision.said) or None,
        response=reply.text,
        refusal=reply.refusal,
        asides=list(decision.asides) or None,
        payoff=played.rewards.get(member),
        measures=played.measures,
        decision_seed=match.decision_seed(member, played.number),
        label_probabilities=decision.probabilities or None,
        finish_reason=reply.finish_reason or None,
        prompt_tokens=reply.prompt_tokens,
        completion_tokens=reply.completion_tokens,
        calls=decision.calls,
        memory=decision.memory,
        **facts,
    )
