"""What to mine. The funnel's thresholds are the paper's by default."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from cooptune._core.errors import unknown
from cooptune._core.own_code import NameOrFunction
from cooptune._core.settings import Change, OneOrMore, Settings, Several, Share
from cooptune.games.game import TRAINING_GAME, Game
from cooptune.games.loading import NameOrGame
from cooptune.mining.lexicon import Lexicon
from cooptune.models.budget import Budget
from cooptune.models.config import ModelConfig
from cooptune.prompts.config import PromptConfig
from cooptune.traces.importers.config import ReadConfig
from cooptune.traces.record import Score

SCORERS = ("lexicon", "embedding")

Scorer = Callable[[str], float]
"""Your own measure of reasoning: `scorer(response)` returns a number from 0 to 1.

It is given the response without its statements of the move, so that mining cannot select on that.
"""


class JudgeConfig(Settings):
    """A model that scores each trace's reasoning from 0 to 10: the section `judge`."""

    model: ModelConfig
    """Any model, local or served: `judge.model=NAME`, `judge.model.base_url=URL`."""
    max_new_tokens: PositiveInt = 256
    """Raise it for a judge that thinks before it answers."""
    max_characters: int = Field(default=16_000, ge=200)
    """The most of a prompt, and of a response, that the judge is shown."""
    reuse: Annotated[Several[str], Change.FREE] = []
    """Other mined folders, whose verdicts are used again."""


class ScoreConfig(ReadConfig):
    """The settings of `score`: how traces are read, and how their reasoning is measured."""

    lexicon: Lexicon = Lexicon()
    scorer: NameOrFunction = "lexicon"
    """`lexicon` only counts words. `embedding` also estimates the chance of a forward score of 9
    or more, and your own (`FILE.py:FUNCTION` or a function) gives any estimate from 0 to 1. In
    `mine`, an estimate takes the judge's place."""

    @field_validator("scorer")
    @classmethod
    def _known_scorer(cls, scorer: str) -> str:
        if scorer not in SCORERS and ":" not in scorer:
            raise ValueError(unknown("scorer", scorer, SCORERS) + " Or give FILE.py:FUNCTION")
        return scorer

    @property
    def has_estimates(self) -> bool:
        """Whether a scorer gives each trace an estimate, beside the counts of words."""
        return self.scorer != "lexicon"

    def own_code(self) -> list[str]:
        """The scorer, if it is the user's own code."""
        return [] if self.scorer in SCORERS else [cast(str, self.scorer)]


class MineConfig(ScoreConfig):
    """The settings of `mine`: the funnel's thresholds, whose defaults are the paper's."""

    by: OneOrMore[Literal["reasoning", "return"]] = ["reasoning"]
    """`reasoning` is the paper's funnel. `return` keeps the decisions after which their player
    earned more than in other matches. Give both to apply one on top of the other."""
    pairs: bool = False
    """Also write `pairs.jsonl`: a better and a worse reply to one prompt, for trl. Unless `by` is
    given, it is then `return`."""
    prompt: PromptConfig = PromptConfig()
    games: OneOrMore[NameOrGame] = [TRAINING_GAME]
    """The ids of the games to take traces from, or `all`. A trace that names no game is taken."""
    missing_prompt: str | None = None
    """The prompt to train on for traces that have neither a prompt nor a history."""
    include_forced: bool = False
    """Also mine replies whose move had to be forced, and those cut off by the token limit. One that
    a host ended for any other reason never is."""
    min_forward_hits: NonNegativeInt = 1
    """Forward-looking hits that a trace needs."""
    sample: PositiveInt = 12_000
    """The most traces to go on with, drawn evenly over models and history lengths."""
    judge: JudgeConfig | None = None
    judge_scores: Literal["auto", "require", "ignore"] = "auto"
    """`auto` uses scores if every trace has them, and refuses a mixed pool. `require` drops
    traces without scores. `ignore` discards the scores that traces carry. A `judge` fills in
    whatever is missing."""
    min_forward: Score = 9
    """The judge's score for forward-looking reasoning."""
    min_quality: Score = 9
    """The judge's score for coherence."""
    min_specificity: Score = 7
    """The judge's score for ties to this history."""
    min_estimate: Share = 0.5
    """The least estimate that a trace needs, where a scorer gives one."""
    ratio_above: float | None = Field(default=0.5, ge=0, lt=1)
    """The forward ratio must exceed this; 0.5 is F > H. `null` skips the step."""
    family_characters: PositiveInt = 50
    """Responses that begin with the same this many characters are a family."""
    max_per_family: PositiveInt = 3
    """The heaviest of each family are kept."""
    per_partner_stratum: PositiveInt | None = None
    """Keep this many of the heaviest traces in each of three situations: in the last 3 rounds the
    partners always, sometimes or never cooperated."""
    weights: Literal["paper", "equal"] = "paper"
    """`equal` gives every selected row the weight 1."""
    control: Literal["random", "history-following", "matched", "moves-only"] | None = None
    """Write a control set of the selection's size and weights in its place."""
    validation_share: float = Field(default=0.05, ge=0, lt=1)
    """Whole families are held out, up to this share of the rows."""
    balance: Annotated[bool, Change.KEPT] = True
    """Spread the rows whose prompt can be written anew evenly over both labellings and both
    listing orders."""
    allow_free_riding: Annotated[bool, Change.KEPT] = False
    """Keep a selection that mostly free-rides unprovoked. By default those traces are dropped."""
    in_file_order: Annotated[bool, Change.KEPT] = False
    """Draw from the traces in the order of their lines, which the controls of an adapter that was
    mined so need. By default no order of lines or files matters."""
    seed: int = 0
    """For the sample, the split and the balancing."""
    budget: Annotated[Budget, Change.FREE] = Budget()

    @model_validator(mode="before")
    @classmethod
    def _pairs_are_by_return(cls, values: Any) -> Any:
        has_pairs = isinstance(values, dict) and values.get("pairs")
        return {"by": ["return"]} | values if has_pairs else values

    @property
    def game_ids(self) -> list[str]:
        """`games`, with each `Game` as its id."""
        return [game if isinstance(game, str) else game.id for game in self.games]

    def given_games(self) -> list[Game]:
        """The games whose rules are known beside the bundled ones."""
        return [*(game for game in self.games if isinstance(game, Game)), *super().given_games()]

    @model_validator(mode="after")
    def _one_source_of_scores(self) -> Self:
        if self.has_estimates and (self.judge or self.judge_scores == "require"):
            raise ValueError("that scorer stands in for the judge, so choose one of them")
        if "reasoning" not in self.by and (self.judge or self.has_estimates):
            raise ValueError("a judge or a scorer rates reasoning, so use by=reasoning,return")
        if self.pairs and self.control:
            raise ValueError("a control set has no better replies, so drop pairs")
        return self
