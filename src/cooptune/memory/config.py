"""Which memory policy a seat has."""

from typing import Annotated, Any, Literal, Self, cast, get_args

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from cooptune._core.errors import unknown
from cooptune._core.own_code import NameOrFunction
from cooptune._core.settings import Change, Settings, Share, memory_section
from cooptune.memory.rules import Rule, Scope

Forgetting = Literal["window", "summary", "decay", "retrieval"]
Method = Literal[
    "none", "anti-sycophancy", "self-recheck", "dynamic-partition", "memadapter", "memgate"
]
METHODS = get_args(Method)
WrittenByAModel = Literal["mem0", "a-mem", "lightmem"]
SYSTEMS = get_args(WrittenByAModel)
POLICY_NAMES = (
    *get_args(Forgetting),
    "blocks",
    "ideal",
    "polar",
    "model-summary",
    "notes",
    *SYSTEMS,
)
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
OF_TABLES_ALONE = set(POLICY_NAMES) - {"window", "decay", "retrieval", "model-summary"}
"""These policies count, rewrite or give rules for a table's moves."""


class RetrievalConfig(Settings):
    """How memories are ranked for retrieval: the section `memory.retrieval`."""

    k: PositiveInt = 5
    """How many memories to retrieve, also from `mem0`, `a-mem` and `lightmem`."""
    recency: NonNegativeFloat = 1
    """The weight of being recent. With 0 here and for importance, this is naive RAG."""
    importance: NonNegativeFloat = 1
    """The weight of importance. In a game: how far a round's payoff was from harmony's."""
    relevance: NonNegativeFloat = 1
    """The weight of likeness to the query. In a game, the query is the latest round."""
    encoder: str | None = None
    """A sentence encoder on the Hub. Without one, likeness is by shared words (TF-IDF)."""


class MemAdapterConfig(Settings):
    """Which of MemAdapter's three stages run: the section `memory.memadapter`."""

    induction: bool = True
    """Stage 1: write a boundary card for each memory."""
    reflection: bool = True
    """Stage 2: give each memory an instruction for this query."""
    reasoning: bool = True
    """Stage 3: answer within those instructions."""
    checked: bool = True
    """Stage 3 gives a support trace as JSON, which is checked. `false` answers in plain text, as
    its authors do. That is the default of `persistbench`."""


class SystemConfig(Settings):
    """How `mem0`, `a-mem` and `lightmem` write their memories: the section `memory.system`."""

    encoder: str = ENCODER
    """The sentence encoder by which they compare texts."""
    neighbours: int = Field(default=5, ge=0, le=16)
    """For `a-mem`: how many of the nearest notes a new one may link to and rewrite."""
    keep: float = Field(default=0.8, gt=0, le=1)
    """For `lightmem`: the least share of a text's words that compression leaves."""
    buffer_tokens: PositiveInt = 512
    """For `lightmem`: how much text is cut into topics at a time."""
    same_topic: Share = 0.5
    """For `lightmem`: a message that is less like the one before it than this starts a topic."""
    extract_tokens: PositiveInt = 2000
    """For `lightmem`: how much text gathers before a call extracts entries from it."""
    update_above: Share = 0.8
    """For `lightmem`: an entry is reviewed offline if a newer one is at least this like it."""


class NotesConfig(Settings):
    """How the `notes` policy stores and shows notes: the section `memory.notes`."""

    rules: list[Rule] = []
    """The user's rules: each a text, or `text`, `when` and `then`."""
    lessons_every: PositiveInt | None = None
    """The player writes a lesson after this many rounds, each time. It takes a call."""
    lesson_scope: Scope = "match"
    """`partner` and `global` carry lessons to later matches, which are then played in turn."""
    lesson_rounds: PositiveInt | None = None
    """A lesson of scope `match` expires after this many rounds."""
    store: Annotated[str | None, Change.FREE] = None
    """A SQLite file that several runs share. The default is `notes.sqlite` in the run's folder."""
    over: Forgetting = "window"
    """How the rounds are shown beside the notes."""
    most: PositiveInt = 8
    """The most unpinned notes in a prompt. The newest are kept."""
    summarise_after: PositiveInt | None = None
    """Unpinned notes that were held for this many rounds shrink to their topics."""
    compact_every: PositiveInt | None = None
    """After this many rounds, each time, the unpinned notes held so far leave the prompt."""
    pin_rules: bool = True
    """Rules come first, and are exempt from the three settings above."""
    position: Literal["first", "middle", "last"] = "first"
    """Where notes stand in the prompt. `middle` is just before the rounds."""
    fresh: bool = True
    """Read the store for each decision. `false` keeps to the notes of a player's first."""
    always_load: bool = True
    """`false` asks the player whether it wants its notes."""
    inherit: bool = True
    """A new player gets the notes that were saved before it was made."""
    retry: bool = True
    """Ask once more when a move breaks a rule that can be checked."""

    @model_validator(mode="after")
    def _rounds_are_a_matchs(self) -> Self:
        if self.lesson_rounds and self.lesson_scope != "match":
            raise ValueError("lesson_rounds counts one match's rounds, so it needs scope `match`")
        return self


class MemoryConfig(Settings):
    """What a player is shown of the past: a policy, and the settings that it reads."""

    policy: NameOrFunction = "window"
    """A bundled policy's name, or your own as `FILE.py:FUNCTION` or a function. `memory=POLICY`
    is short for this."""
    calibration: Method = "none"
    """A calibration method to put over what the policy recalls, such as `memadapter`."""
    gate: str | None = None
    """For the method `memgate`: the folder that `cooptune memgate` wrote."""
    length: NonNegativeInt | None = None
    """A history length of its own, in place of the match's."""
    recent: NonNegativeInt = 2
    """The latest rounds, which stay as they were."""
    scale: PositiveFloat = 5
    """For `decay`: the rounds in one unit of time."""
    rehearse: NonNegativeInt = 1
    """For `decay`: how many old rounds are recalled in each round, and so strengthened."""
    block: PositiveInt = 20
    """The rounds between a model's summaries, in each line of `blocks`, and in each text that
    a system writes memories from."""
    max_new_tokens: PositiveInt = 1024
    """The longest reply to a policy's own call."""
    retrieval: RetrievalConfig = RetrievalConfig()
    system: SystemConfig = SystemConfig()
    memadapter: MemAdapterConfig = MemAdapterConfig()
    notes: NotesConfig = NotesConfig()
    options: dict[str, Any] = Field(default_factory=dict)
    """Settings for a policy of your own."""

    @model_validator(mode="before")
    @classmethod
    def _from_policy(cls, value: Any) -> Any:
        return memory_section(value)

    @field_validator("policy")
    @classmethod
    def _known_policy(cls, policy: str) -> str:
        if policy not in POLICY_NAMES and ":" not in policy:
            raise ValueError(unknown("policy", policy, POLICY_NAMES) + " Or give FILE.py:FUNCTION")
        return policy

    @model_validator(mode="after")
    def _notes_are_used(self) -> Self:
        if self.policy != "notes" and (self.notes.rules or self.notes.lessons_every):
            raise ValueError("rules and lessons need policy=notes, or they would never be read")
        return self

    @model_validator(mode="after")
    def _can_be_calibrated(self) -> Self:
        if self.calibration != "none" and self.policy == "notes":
            raise ValueError(f"calibration cannot be put over the policy {self.policy}")
        if self.calibration == "memgate" and not self.gate:
            raise ValueError("memgate needs a gate: train one with `cooptune memgate`")
        return self

    @property
    def policy_name(self) -> str:
        """`policy`, in which validation has given a function a name."""
        return cast(str, self.policy)

    @property
    def carries_over(self) -> bool:
        """What one match leaves, a later one reads."""
        return bool(self.notes.lessons_every) and self.notes.lesson_scope != "match"
