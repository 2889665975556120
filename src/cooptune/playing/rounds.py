"""The course of one round: talk, moves and fines, and the traces that record it."""

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass

from cooptune.games.exploiters import CHEATING_SEAT, EXPLOITERS, take
from cooptune.games.game import Round, others
from cooptune.models.interface import Reply
from cooptune.models.scheduler import Task
from cooptune.playing.agent import Agent, Part
from cooptune.playing.decision import Decision
from cooptune.playing.match import Match
from cooptune.traces.record import Trace

Phases = Generator[list[Task[None]], None, list[Trace]]
"""Yields the tasks of each phase, goes on once they are all done, and returns the new traces."""


@dataclass
class RoundInPlay:
    """A round, with the part of every member that is scripted or already in the log."""

    match: Match
    known: Mapping[int, Part]
    agents: Mapping[int, Agent]
    """The other members, whose models have to be asked."""

    def _part(self, member: int) -> Part:
        return self.agents[member].part if member in self.agents else self.known[member]

    def _agents_among(self, members: Iterable[int]) -> list[Agent]:
        return [self.agents[member] for member in members if member in self.agents]

    def play(self, unlogged: Iterable[int]) -> Phases:
        """The match learns of a phase once it is over, so no quick reply reaches a slow one."""
        match, everyone = self.match, self._agents_among(self.match.members)
        for turn in range(match.talk.turns):
            yield [agent.speak() for agent in everyone]
            parts = ((member, self._part(member)) for member in match.members)
            match.said.append({member: part.said[turn] for member, part in parts if part.said})

        steps = match.game.players if match.game.sequential else 1
        for step in range(steps):
            movers = match.members[step::steps]
            yield [agent.move() for agent in self._agents_among(movers)]
            chosen = {member: self._part(member).decision.move for member in movers}
            for member, move in chosen.items():
                if move is not None:
                    match.carry_out(member, move)
            if None in chosen.values():
                break

        is_void = len(match.moves) < len(match.members)
        if match.punishment.fine and not is_void:
            yield [agent.fine() for agent in everyone]
            fines = {member: self._part(member).fine for member in match.members}
            match.fines[match.round] = {
                member: match.table_of(member)[fine.seat - 1]
                for member, fine in fines.items()
                if fine and fine.seat
            }
        traces = [self._trace(member, is_void) for member in unlogged]
        match.end_round()
        return traces

    def _trace(self, member: int, is_void: bool) -> Trace:
        match, part = self.match, self._part(member)
        decision = self.agents[member].with_costs() if member in self.agents else part.decision
        trace = _trace(match, member, decision)
        trace.said, trace.fine = part.said or None, part.fine
        if not is_void:
            moves: Round = tuple(match.moves[each] for each in match.table_of(member))
            if match.moves[member] != decision.move:
                trace.carried_out = match.labelling.labels[match.moves[member]]
            partners = others(moves, match.seat_of(member))
            trace.partners_cooperated = set(partners) == {match.game.cooperate}
            trace.payoff = match.payoff(member, match.round, moves)
            if match.opponent in EXPLOITERS and not member:
                cheat = match.table_of(member)[CHEATING_SEAT]
                trace.take = take(match.game, match.payoff(cheat, match.round, moves))
        return trace


def _trace(match: Match, member: int, decision: Decision) -> Trace:
    game, labels, move = match.game, match.labelling.labels, decision.move
    reply = decision.reply or Reply("", finish_reason="")
    window, seat = match.window_length(member), match.seat_of(member)
    arm, opponent = match.arm, match.opponent
    if match.config.tournament and member:  # Each side is logged under its own name.
        arm, opponent = opponent, arm
    trace = Trace(
        id=match.decision_id(member),
        match=match.id,
        arm=arm,
        game=game.id,
        model=decision.player,
        labels=match.labelling.scheme,
        opponent=opponent,
        check=match.is_check or None,
        seed=match.seed,
        round=match.round,
        seat=seat + 1,
        role=game.role(seat),
        member=member + 1 if match.partners.groups > 1 else None,
        history_length=window,
        match_history_length=None if window == match.history_length else match.history_length,
        history=[[labels[move] for move in played] for played in decision.seen],
        prompt=decision.prompt,
        turns=list(decision.messages) if len(decision.messages) > 1 else None,
        response=reply.text,
        refusal=reply.refusal,
        answer=decision.answer,
        decision_seed=match.decision_seed(member),
        label_probabilities=dict(zip(labels, reply.probabilities or (), strict=False)) or None,
        finish_reason=reply.finish_reason or None,
        prompt_tokens=reply.prompt_tokens,
        completion_tokens=reply.completion_tokens,
        calls=decision.calls,
        memory=decision.memory,
    )
    if move is not None:
        trace.action, trace.level = labels[move], game.level(move)
        trace.cooperated = move == game.cooperate
    return trace
