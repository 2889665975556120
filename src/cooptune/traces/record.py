"""One decision: what a player saw, what it said and what it did."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from cooptune.games.game import Game
from cooptune.games.labels import LabelScheme
from cooptune.traces.endings import is_cut_off

Answer = Literal["stated", "forced", "delegated", "invalid", "refused", "scripted", "unasked"]
Failure = Literal[
    "snapshot",
    "summarised",
    "not-loaded",
    "evicted",
    "lost-in-the-middle",
    "compacted",
    "not-inherited",
]
Score = Annotated[int, Field(ge=0, le=10)]


class JudgeScores(BaseModel):
    """A judge's marks for one trace's reasoning, each from 0 to 10."""

    forward: Score
    quality: Score
    specificity: Score


class NoteUse(BaseModel):
    """How far one saved note got in one decision."""

    id: str
    retrieved: bool
    position: float | None = None
    """Its centre in the prompt, from 0 to 1, if it was there."""
    followed: bool | None = None
    """By the first answer, where it is a rule that applied and can be checked."""
    followed_after_retry: bool | None = None
    failure: Failure | None = None


class MemoryRecord(BaseModel):
    """What a memory policy did for one decision."""

    state: dict[str, Any] = {}
    attempts: dict[str, int] = {}
    """The calls of each stage."""
    failed: list[str] = []
    """The stages that gave nothing usable."""
    refused: list[tuple[str, str]] = []
    """The stage of each attempt that was refused, and why it was."""
    notes: list[NoteUse] = []


class Fine(BaseModel):
    """Whom a player chose to fine after a round, where there is punishment."""

    seat: PositiveInt | None = None
    """None for nobody."""
    answer: Answer = "stated"
    response: str = ""


class Aside(BaseModel):
    """An answer that is no move: a clause of a proposal, a vote or a commitment."""

    topic: str
    action: str | None = None
    answer: Answer = "stated"
    response: str = ""


class Generation(BaseModel):
    """Who wrote a trace that `generate` made."""

    teacher: str
    scripted: bool
    """A program wrote the reasoning, and no model."""
    steps: list[tuple[str, str]] = []
    """The parts of a scripted response, each as its name and its text."""
    loses_money: bool | None = None
    """Its game's pool does, so that keeping is best for each and for all."""


class Trace(BaseModel):
    """One decision: what a player saw, said and did. It is a line of `traces.jsonl`.

    Play fills nearly every field. An import may have only a response.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    id: str
    match: str | None = None
    """It names the arm, game, history length, labelling, opponent and seed."""
    arm: str = "base"
    game: str | None = None
    drawn_game: Game | None = None
    """The rules, where this trace has a game to itself. `game` then names their family."""
    model: str | None = None
    labels: LabelScheme = "standard"
    listed_backwards: bool | None = None
    """With `drawn_game`: its prompt lists the last label first."""
    opponent: str = "self"
    check: bool | None = None
    """Its match is one of an evaluation's checks, and no part of the comparison."""
    seed: int | None = None
    round: PositiveInt | None = None
    """Counted from 1, as `seat` is."""
    seat: PositiveInt | None = None
    role: str | None = None
    member: PositiveInt | None = None
    """Where partners change: which of the match's players it is."""
    history_length: NonNegativeInt | None = None
    match_history_length: NonNegativeInt | None = None
    """Where the seat has a history length of its own."""
    history: list[list[str]] | None = None
    """The visible rounds, oldest first, with a label for each seat."""
    prompt: str | None = None
    turns: list[dict[str, str]] | None = None
    """The chat that `response` answers, where it has several turns."""
    said: list[str] | None = None
    """Its public messages in the round, as the others saw them."""
    response: str
    refusal: str | None = None
    """What the server said, where it refused the prompt."""
    action: str | None = None
    """The label that it chose."""
    carried_out: str | None = None
    """The label that counted, where noise changed the move."""
    cooperated: bool | None = None
    level: float | None = None
    """The move's place between defection, 0, and the cooperative move, 1."""
    partners_cooperated: bool | None = None
    """Every other seat's move, as carried out, was the cooperative one."""
    payoff: float | None = None
    """Play leaves it out in a void round: one in which some seat made no move."""
    take: float | None = None
    """What an exploiting partner got out of this round: 0 is what cooperation pays, and 1 the most
    that cheating can."""
    measures: dict[str, float] | None = None
    """In a match's last round: the environment's own figures. Empty if it ended unfinished."""
    state: dict[str, float] | None = None
    """An environment's figures as the round began, such as its stock. The report draws them."""
    asides: list[Aside] | None = None
    fine: Fine | None = None
    """`payoff` is what was left after all fines."""
    answer: Answer = "stated"
    """How the move came about."""
    decision_seed: int | None = None
    label_probabilities: dict[str, float] | None = None
    """Before temperature, where a local model's move was forced."""
    finish_reason: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    calls: int | None = None
    """To the model, for this decision. The token counts cover them all."""
    memory: MemoryRecord | None = None
    judge: JudgeScores | None = None
    generated: Generation | None = None

    def game_among(self, known: Mapping[str, Game]) -> Game | None:
        """Its rules: its own, or else those of the game that it names."""
        return self.drawn_game or known.get(self.game or "")

    @property
    def is_models_move(self) -> bool:
        return self.answer in ("stated", "forced", "delegated")

    @property
    def cut_off(self) -> bool:
        """The reply reached the token limit."""
        return is_cut_off(self.finish_reason)


class ImportedTrace(Trace):
    """A trace as read from anyone's log, with what mining needs to know of its source."""

    logged_move: str | None = Field(default=None, exclude=True)
    """The move in the log's own words, which its prompt will have used too."""
    is_contradicted: bool = Field(default=False, exclude=True)
    """Its reply ends in another move than its row gives."""
    source: int = Field(default=0, exclude=True)
    """Which of the sources it is from."""
    sample: str | None = Field(default=None, exclude=True)
    """What tells the same sample in two logs."""
    turn: Literal["last", "earlier"] | None = Field(default=None, exclude=True)
    """Its place in its row's chat, if it comes from one."""
