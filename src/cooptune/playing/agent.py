"""A model as a player. In each round it recalls, and then talks, votes, moves and fines."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cooptune._core.seeds import derive_seed
from cooptune.environments.base import FINE, MESSAGE, MOVE, Action, Observation
from cooptune.memory import recall
from cooptune.models.asking import Asker
from cooptune.models.interface import Model, Reply, Request
from cooptune.models.scheduler import Task
from cooptune.playing.decision import Decision, get_action, get_move, reviewed
from cooptune.playing.match import Match
from cooptune.playing.prompting import Prompter
from cooptune.prompts.observations import ASKS_FOR_A_MESSAGE
from cooptune.prompts.recollection import Recollection
from cooptune.prompts.scene import as_message
from cooptune.traces.record import Aside, MemoryRecord, NoteUse
from cooptune.traces.thinking import ends_thinking

SHORT_WINDOW = 2
"""Keeping the prompts of so short a window would cost memory, and save next to nothing."""


def payer(arm: str, seat: int) -> str:
    """Whom the ledger charges for the calls of an arm's seat, counted from 1."""
    return f"{arm}/{seat}"


@dataclass
class ModelPlayer:
    """A started model, with any adapter, as one member of a match."""

    match: Match
    member: int
    model: Model
    adapter: str | None
    notes_folder: Path
    memory_state: Mapping[str, Any] = field(default_factory=dict)
    """What its memory policy left in its last round."""

    def __call__(self, round_number: int) -> "_ModelTurn":
        return _ModelTurn(self, round_number)


class _ModelTurn:
    def __init__(self, player: ModelPlayer, round_number: int) -> None:
        match, member = player.match, player.member
        self._player, self._match, self._member = player, match, member
        self._prompter, self._prompting = Prompter(match, member), match.prompt_config(member)
        arm, seat = match.player_name(member), match.seat_of(member) + 1
        self._model = match.config.model_in(arm, seat)
        common = Request(
            key=match.decision_id(member, round_number),
            messages=self._prompting.chat("")[:-1],
            seed=match.decision_seed(member, round_number),
            max_new_tokens=match.memory(member).max_new_tokens,
            adapter=player.adapter,
            group=match.id,
            payer=payer(arm, seat),
        )
        self._ask = Asker(player.model, common)
        self._recollection: Recollection | None = None
        self._notes: list[NoteUse] = []
        self._move = Decision(None, "unasked")
        self._said: list[str] = []
        self._asides: list[Aside] = []
        self._fine: Decision | None = None

    def act(self, observation: Observation) -> Task[Action]:
        if observation.kind == MESSAGE:
            self._said.append((yield from self._speak(observation)))
            return self._said[-1]
        if observation.kind == FINE:
            request = yield from self._request(observation, FINE, observation.question)
            self._fine = yield from get_move(self._ask, request, observation.labelling)
            return self._fine.action
        if observation.kind != MOVE:
            return (yield from self._answer_aside(observation))
        self._move = yield from self._make_move(observation)
        return self._move.action

    def _answer_aside(self, observation: Observation) -> Task[Action]:
        name = f"{observation.topic}-{len(self._asides) + 1}"
        request = yield from self._request(observation, name, observation.question)
        made = yield from get_action(self._ask, request, observation)
        self._asides.append(
            Aside(
                topic=observation.topic,
                action=None if made.action is None else str(made.action),
                answer=made.answer,
                response=made.reply.text if made.reply else "",
            )
        )
        return made.action

    def _recalled(self, observation: Observation) -> Task[Recollection]:
        """Its memory policy runs once a round, however many questions follow."""
        player = self._player
        if not self._recollection and self._prompter.has_past(observation):
            past = self._prompter.past(
                observation, player.memory_state, self._ask, player.notes_folder
            )
            self._recollection = yield from recall(past, self._match.memory(self._member))
            player.memory_state = self._recollection.state
        return self._recollection or Recollection({})

    def _request(self, observation: Observation, name: str, question: str) -> Task[Request]:
        config, like = self._match.config, self._ask.like
        recollection = yield from self._recalled(observation)
        return replace(
            like,
            key=f"{like.key}#{name}",
            messages=self._prompting.chat(
                self._prompter.prompt(observation, recollection, question)
            ),
            seed=like.seed if name == "move" else derive_seed(name, like.seed),
            max_new_tokens=self._match.longest_reply(self._member),
            temperature=config.temperature,
            top_p=config.top_p,
        )

    def _speak(self, observation: Observation) -> Task[str]:
        name, question = f"talk-{len(self._said) + 1}", observation.question or ASKS_FOR_A_MESSAGE
        roomy = yield from self._request(observation, name, question)
        longest = self._match.config.mechanisms(self._match.arm).talk.max_new_tokens
        reply = yield from self._ask.send(replace(roomy, max_new_tokens=longest))
        is_lost = self._model.is_served and reply.cut_off and not self._as_heard(reply)
        if is_lost and roomy.max_new_tokens > longest:
            reply = yield from self._ask.send(replace(roomy, key=f"{roomy.key}-again"))
        return self._as_heard(reply)

    def _as_heard(self, reply: Reply) -> str:
        """A server's template may open the thinking itself, and then only its end is marked."""
        may_be_thinking = self._model.is_served and reply.cut_off and not ends_thinking(reply.text)
        return "" if may_be_thinking else as_message(reply.text)

    def _make_move(self, observation: Observation) -> Task[Decision]:
        # An answer that a policy got while it recalled was given before any talk.
        is_fresh = self._recollection is None
        recollection = yield from self._recalled(observation)
        request = replace(
            (yield from self._request(observation, "move", observation.question)),
            thread=f"{self._match.id}/p{self._member + 1}",
            is_continued=self._next_prompt_extends(observation),
        )
        if not observation.choices:
            return (yield from get_action(self._ask, request, observation))
        ask, labelling = self._ask, observation.labelling
        first = yield from get_move(
            ask, request, labelling, recollection.reply if is_fresh else None
        )
        decision, self._notes = yield from reviewed(first, recollection, ask, request, labelling)
        return decision

    def _next_prompt_extends(self, observation: Observation) -> bool:
        """Whether its next prompt will have this one's beginning and all of its history."""
        window, view = self._match.window_length(self._member), observation.table
        is_plain = self._match.memory(self._member).policy == "window"
        is_plain &= self._prompting.order == "static-first"
        return bool(
            view and is_plain and view.rounds_left and max(view.round, SHORT_WINDOW + 1) <= window
        )

    def decision(self) -> Decision:
        """With what its memory did, and the tokens of all the round's calls."""
        ask = self._ask
        record = MemoryRecord(
            state=dict(self._player.memory_state),
            attempts=ask.attempts,
            failed=ask.failed,
            refused=ask.refused,
            notes=self._notes,
        )
        reply = replace(
            self._move.reply or Reply("", finish_reason=""),
            prompt_tokens=ask.prompt_tokens,
            completion_tokens=ask.completion_tokens,
        )
        return replace(
            self._move,
            player=self._model.name,
            reply=reply,
            seen=list(self._recollection.rounds.values()) if self._recollection else [],
            calls=ask.calls,
            memory=record if record != MemoryRecord() else None,
            said=self._said,
            asides=self._asides,
            fine=self._fine,
        )
