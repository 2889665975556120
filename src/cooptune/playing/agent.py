"""A model as one member of a match, for one round: it recalls, talks, moves and fines."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cooptune._core.seeds import derive_seed
from cooptune.games.labels import Labelling
from cooptune.memory.asking import Asker
from cooptune.memory.policies.registry import recall
from cooptune.models.interface import Model, Reply, Request
from cooptune.models.scheduler import Task
from cooptune.playing.decision import Decision, get_move, reviewed
from cooptune.playing.match import Match
from cooptune.playing.view import View
from cooptune.prompts.recollection import Recollection
from cooptune.prompts.scene import as_message
from cooptune.prompts.writing import answer_format
from cooptune.traces.record import Fine, MemoryRecord, NoteUse
from cooptune.traces.thinking import ends_thinking

SHORT_WINDOW = 2
"""Keeping the prompts of so short a window would cost memory, and save next to nothing."""
_ASKS_FOR_A_MESSAGE = (
    "Do not move yet. Write a message of a sentence or two, which the other players will read. "
    "Give the message and nothing else."
)


@dataclass(frozen=True)
class Player:
    """Who sits in a seat: a started model, with any adapter."""

    name: str
    model: Model
    adapter: str | None = None


@dataclass
class Part:
    """What one member did in one round."""

    decision: Decision = field(default_factory=lambda: Decision(None, "unasked"))
    said: list[str] = field(default_factory=list)
    fine: Fine | None = None


def payer(arm: str, seat: int) -> str:
    """Whom the ledger charges for the calls of an arm's seat, counted from 1."""
    return f"{arm}/{seat}"


class Agent:
    """Asks a member's model for each thing that a round wants of it, and fills in its `part`."""

    def __init__(self, player: Player, match: Match, member: int, folder: Path) -> None:
        self.part = Part()
        self._name, self._match, self._member, self._folder = player.name, match, member, folder
        self._view, self._prompting = View(match, member), match.prompt_config(member)
        common = Request(
            key=match.decision_id(member),
            messages=self._prompting.chat("")[:-1],
            seed=match.decision_seed(member),
            max_new_tokens=match.memory(member).max_new_tokens,
            adapter=player.adapter,
            group=match.id,
            payer=payer(match.player_name(member), match.seat_of(member) + 1),
        )
        self._ask = Asker(player.model, common)
        self._recollection: Recollection | None = None
        self._notes: list[NoteUse] = []

    def _recalled(self) -> Task[Recollection]:
        """Its memory policy runs once a round, however many questions follow."""
        if not self._recollection:
            past = self._view.past(self._ask, self._folder)
            self._recollection = yield from recall(past, self._match.memory(self._member))
            self._match.memory_states[self._member] = self._recollection.state
        return self._recollection

    def _request(self, name: str, question: str = "", **changes: Any) -> Task[Request]:
        config, like = self._match.config, self._ask.like
        prompt = self._view.prompt((yield from self._recalled()), question)
        request = replace(
            like,
            key=f"{like.key}#{name}",
            messages=self._prompting.chat(prompt),
            seed=derive_seed(name, like.seed) if question else like.seed,
            max_new_tokens=self._match.longest_reply(self._member),
            temperature=config.temperature,
            top_p=config.top_p,
        )
        return replace(request, **changes)

    def speak(self) -> Task[None]:
        name, longest = f"talk-{len(self.part.said) + 1}", self._match.talk.max_new_tokens
        request = yield from self._request(name, _ASKS_FOR_A_MESSAGE, max_new_tokens=longest)
        reply = yield from self._ask.send(request)
        room = self._match.longest_reply(self._member)
        if reply.cut_off and not self._as_heard(reply) and self._is_served and room > longest:
            longer = replace(request, key=f"{request.key}-again", max_new_tokens=room)
            reply = yield from self._ask.send(longer)
        self.part.said.append(self._as_heard(reply))

    @property
    def _is_served(self) -> bool:
        match, member = self._match, self._member
        model = match.config.model_in(match.player_name(member), match.seat_of(member) + 1)
        return bool(model.base_url)

    def _as_heard(self, reply: Reply) -> str:
        """A server's template may open the thinking itself, and then only its end is marked."""
        may_be_thinking = self._is_served and reply.cut_off and not ends_thinking(reply.text)
        return "" if may_be_thinking else as_message(reply.text)

    def move(self) -> Task[None]:
        match, ask = self._match, self._ask
        # An answer that a policy got while it recalled was given before any talk.
        is_fresh = self._recollection is None
        recollection = yield from self._recalled()
        request = yield from self._request(
            "move",
            thread=f"{match.id}/p{self._member + 1}",
            is_continued=match.next_prompt_extends(self._member)
            and match.window_length(self._member) > SHORT_WINDOW,
        )
        given = recollection.reply if is_fresh else None
        first = yield from get_move(ask, request, match.labelling, given)
        self.part.decision, self._notes = yield from reviewed(
            first, recollection, ask, request, match.labelling
        )

    def fine(self) -> Task[None]:
        """The choices have labels that swap with the moves', or a habit would pass for mercy."""
        match, own = self._match, self._match.seat_of(self._member)
        targets = [None, *(seat + 1 for seat in range(match.game.players) if seat != own)]
        words = tuple(f"F{place}" for place in range(len(targets)))
        labelling = Labelling(len(targets), match.labelling.scheme, words=words)
        names = [f"P{seat}" if seat else "nobody" for seat in targets]
        choices = (f"{labelling.labels[each]} fines {names[each]}" for each in labelling.listing)
        question = (
            f"The moves are made. Will you fine anyone? {', '.join(choices)}. "
            f"Give your choice on a new last line: {answer_format(labelling)}."
        )
        request = yield from self._request("fine", question)
        found = yield from get_move(self._ask, request, labelling)
        self.part.fine = Fine(
            seat=None if found.move is None else targets[found.move],
            answer=found.answer,
            response=found.reply.text if found.reply else "",
        )

    def with_costs(self) -> Decision:
        """Its decision, with what its memory did and the tokens of all the round's calls."""
        ask, decision = self._ask, self.part.decision
        recollection = self._recollection or Recollection({})
        record = MemoryRecord(
            # If it was never asked, its memory stays as the round before left it.
            state=dict(self._match.memory_states.get(self._member, {})),
            attempts=ask.attempts,
            failed=ask.failed,
            refused=ask.refused,
            notes=self._notes,
        )
        reply = replace(
            decision.reply or Reply("", finish_reason=""),
            prompt_tokens=ask.prompt_tokens,
            completion_tokens=ask.completion_tokens,
        )
        return replace(
            decision,
            player=self._name,
            reply=reply,
            seen=list(recollection.rounds.values()),
            calls=ask.calls,
            memory=record if record != MemoryRecord() else None,
        )
