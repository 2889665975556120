"""From an observation to the past that a memory policy reads, and to the prompt."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from cooptune._core.errors import CooptuneError
from cooptune._core.seeds import seeded_random
from cooptune.environments.base import Observation
from cooptune.games.game import Game
from cooptune.memory import MemoryConfig, Past, Place, preview
from cooptune.models.asking import Asker
from cooptune.playing.match import Match
from cooptune.playing.settings import WHOLE_PAST
from cooptune.playing.staging import environment_for
from cooptune.prompts.observations import prompt_for
from cooptune.prompts.recollection import Recollection


@dataclass(frozen=True)
class Prompter:
    """Writes what one member of a match is asked."""

    match: Match
    member: int

    def has_past(self, observation: Observation) -> bool:
        """Whether there is one for its memory policy to choose from."""
        if observation.table or observation.past is not None:
            return True
        match, member = self.match, self.member
        if match.window_length(member) != WHOLE_PAST or match.memory(member) != MemoryConfig():
            raise CooptuneError(
                f"{match.game.id} writes its own past into its prompts, so drop history and memory."
            )
        return False

    def past(
        self, observation: Observation, state: Mapping[str, Any], ask: Asker, folder: Path
    ) -> Past:
        """`state` is what the member's last recollection left."""
        match, member, view = self.match, self.member, observation.table
        # Notes are kept by seat, and members who share a seat must not share them. A scope sees
        # the notes of those above it, so the first group too needs one of its own.
        group = member // match.game.players
        own = f"/g{group}" if view and view.partners_change else ""
        partner = match.arm if member and match.config.tournament else match.opponent
        lines = observation.past or ()
        number = view.round if view else len(lines) + 1
        return Past(
            game=view.game if view else cast(Game, None),
            labels=view.labelling.labels if view else (),
            seat=view.seat if view else member,
            history=tuple(view.history) if view else ((),) * len(lines),
            lines=lines,
            length=match.window_length(member),
            random=seeded_random("memory", match.decision_seed(member, number)),
            state=state,
            ask=ask,
            prompt=lambda recollection: self.prompt(observation, recollection),
            place=Place(
                folder, match.memory_scope(member) + own, match.id + own * bool(group), partner
            ),
        )

    def prompt(
        self, observation: Observation, recollection: Recollection, question: str = ""
    ) -> str:
        """It asks for the move, unless there is another question."""
        match, member = self.match, self.member
        config, window = match.prompt_config(member), match.window_length(member)
        return prompt_for(observation, config, recollection, window, question)

    def sample_prompt(self, after_rounds: int | None = None) -> str:
        """A stand-in that needs no model: for the first scored round, or after so many rounds."""
        environment = environment_for(self.match, after_rounds)
        environment.reset(self.match.seed)
        if self.member not in environment.acting() and not self.match.scored_rounds:
            return ""
        seen = environment.observe(self.member)
        if not seen.table:
            return self.prompt(seen, Recollection({}), "What is your move?")
        past = self.past(seen, {}, cast(Asker, None), Path())
        return self.prompt(seen, preview(past, self.match.memory(self.member)))

    def last_prompt(self) -> str:
        """A stand-in for the prompt of the last round, which is the longest."""
        return self.sample_prompt(max(self.match.scored_rounds, default=1) - 1)
