"""A match as one of its members sees it: its past, and the prompts that it is sent."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from cooptune._core.formatting import count
from cooptune._core.seeds import seeded_random
from cooptune.games.game import Round
from cooptune.memory.asking import Asker
from cooptune.memory.policies.registry import preview
from cooptune.memory.policy import Past, Place
from cooptune.playing.match import Match
from cooptune.prompts.recollection import Recollection
from cooptune.prompts.scene import Scene
from cooptune.prompts.writing import render_prompt


@dataclass(frozen=True)
class View:
    """One member's side of a match."""

    match: Match
    member: int

    def past(self, ask: Asker, folder: Path) -> Past:
        match, member = self.match, self.member
        # Notes are kept by seat, and members who share a seat must not share them. A realm sees
        # the notes of those above it, so the first group too needs one of its own.
        group = member // match.game.players
        own = f"/g{group}" if match.partners.groups > 1 else ""
        partner = match.arm if member and match.config.tournament else match.opponent
        return Past(
            game=match.game,
            labels=match.labelling.labels,
            seat=match.seat_of(member),
            history=tuple(match.history_of(member)),
            length=match.window_length(member),
            random=seeded_random("memory", match.decision_seed(member)),
            state=match.memory_states.get(member, {}),
            ask=ask,
            prompt=self.prompt,
            place=Place(folder, match.realm(member) + own, match.id + own * bool(group), partner),
        )

    def prompt(self, recollection: Recollection, question: str = "") -> str:
        """It asks for the move, unless there is another question."""
        match, member = self.match, self.member
        scene = Scene(
            rules=list(self._rules()),
            partners_change=match.partners.groups > 1,
            remarks=dict(self._fines_in(recollection)),
            events=[*self._records(), *self._messages(), *self._moves_made()],
            question=question,
        )
        rounds = {match.round_at(place): moves for place, moves in recollection.rounds.items()}
        return render_prompt(
            match.prompt_config(member),
            match.game,
            match.labelling,
            seat=match.seat_of(member),
            round_number=match.round,
            history_length=match.window_length(member),
            recollection=replace(recollection, rounds=rounds),
            scene=scene,
        )

    def sample_prompt(self, rounds_played: int | None = None) -> str:
        """A stand-in that needs no model: for now, or for after so many rounds."""
        view = self if rounds_played is None else View(self.match.after(rounds_played), self.member)
        past = view.past(cast(Asker, None), Path())
        return view.prompt(preview(past, self.match.memory(self.member)))

    def last_prompt(self) -> str:
        """A stand-in for the prompt of the last round, which is the longest."""
        return self.sample_prompt(self.match.last_round - 1)

    def _name(self, member: int) -> str:
        return "You" if member == self.member else f"P{self.match.seat_of(member) + 1}"

    def _rules(self) -> Iterator[str]:
        match = self.match
        if match.partners.groups > 1:
            known = (
                f"Your partners see your last {count(record, 'move')}, and you see theirs."
                if (record := match.partners.record)
                else "You learn nothing of their past, and they learn nothing of yours."
            )
            yield (
                f"There are {len(match.members)} players in all, and your partners are drawn anew "
                f"in each round, so the names in the history may stand for others now. {known}"
            )
        if match.config.noise and match.config.noise_is_told:
            yield (
                f"By accident, any player's move may be replaced by another, with a chance of "
                f"{100 * match.config.noise:.4g}%. The history shows the moves that were made."
            )
        if match.talk.turns:
            yield (
                "Before each round's moves, the players may exchange messages. A message is only "
                "words: it is no move, and it binds nobody."
            )
        if match.punishment.fine:
            cost, fine = match.punishment.points(match.game)
            yield (
                f"After each round's moves, each player may fine one other. That costs the player "
                f"{cost:.10g} and takes {fine:.10g} from the one who is fined. Past points are "
                "given before fines."
            )

    def _fines_in(self, recollection: Recollection) -> Iterator[tuple[int, str]]:
        match = self.match
        history = match.history_of(self.member) if match.fines else ()
        for place, moves in recollection.rounds.items():
            number = match.round_at(place)
            # A policy may show a round otherwise than it was, and then no fine fits it.
            if number in match.fines and history[place - 1] == moves:
                yield number, self._remark(number, moves)

    def _remark(self, number: int, moves: Round) -> str:
        table, fines = self.match.table_of(self.member, number), self.match.fines[number]
        made = [f"{self._name(by)} fined {self._name(fines[by])}" for by in table if by in fines]
        left = self.match.payoff(self.member, number, moves)
        return f" ({', '.join(made)}; you kept {left})" if made else ""

    def _records(self) -> Iterator[str]:
        match = self.match
        if match.partners.groups == 1 or not match.partners.record:
            return
        latest = match.history[-match.partners.record :]
        for other in match.table_of(self.member):
            if other != self.member:
                record = ", ".join(match.labelling.labels[moves[other]] for moves in latest)
                yield f"{self._name(other)}'s latest moves, oldest first: {record or 'none yet'}."

    def _messages(self) -> Iterator[str]:
        for said in self.match.said:
            for other in self.match.table_of(self.member):
                if text := said.get(other):
                    yield f'{self._name(other)} wrote: "{text}"'

    def _moves_made(self) -> Iterator[str]:
        match = self.match
        for other in match.table_of(self.member):
            if other in match.moves:
                label = match.labelling.labels[match.moves[other]]
                yield f"{self._name(other)} played {label}."
