"""What each stage records in its manifest's `summary`.

Every key is optional, since an unfinished folder or an older format lacks some.
"""

from typing import Any

from pydantic import with_config
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12.


class Spending(TypedDict, total=False):
    """Of any stage that calls a model."""

    spent: dict[str, int]
    """The `calls` and `tokens` that count against a budget."""
    usage: dict[str, int]
    """Those tokens, as `prompt_tokens` and `completion_tokens`."""
    dollars: float
    """At the prices that were given, if any."""
    refused_settings: list[str]
    """The fields of a request that a server would not take."""


class Common(Spending, total=False):
    """Of several stages."""

    warnings: list[str]
    """Reasons to be wary of the result."""
    games: list[str] | None
    """The ids of those played, mined or trained on."""
    prompt: dict[str, Any] | None
    """The prompt settings of the training rows."""
    scripted_rows: int
    """Training rows whose reasoning a program wrote."""
    validation_rows: int
    """Rows that are held out of training."""


class PlaySummary(Common, total=False):
    """Of `play`, `eval` and `study`."""

    planned_decisions: int
    arms: dict[str, dict[str, Any]]
    """The settings of each arm."""
    trained_on: list[str]
    """The games that some arm's adapter was trained on."""
    scripted_arms: list[str]
    """The arms whose adapter was trained on scripted reasoning."""
    games_by_seat: list[str]
    """The games whose seats differ, and are judged apart."""
    roles: dict[str, list[str]]
    """What the seats are called, in the games that say."""
    harmless_partners: dict[str, list[str]]
    """By game: the exploiting partners with whom it is no fault to cooperate."""
    payoff_ranges: dict[str, list[float]]
    """For a tournament: the least and the most that a round of each game can pay."""
    measures: dict[str, dict[str, list[float]]]
    """By environment: the worst and the best value of each of its measures."""
    looks: list[int]
    """The numbers of seeds at which `max_seeds` looks at the verdicts."""
    chosen_prompt: list[str]
    """The prompt settings that the user gave, and no adapter."""
    needs_python: bool
    """It was given a function or a loaded model, so no command can resume it."""
    memory_warnings: list[str]
    memory_stages: list[dict[str, Any]]
    """For each `arm` and `stage` of a memory policy: its `attempts`, and how many were `valid`."""


class GenerateSummary(Common, total=False):
    """Of `generate`."""

    scripted: bool
    """The teacher was a program."""
    answers: dict[str, int]
    """How many replies were `stated`, `invalid` or `refused`."""


class MineSummary(Common, total=False):
    """Of `mine`."""

    train_rows: int
    pairs: int
    balanced_rows: int
    selects_on_move: bool
    """Whether the move or its payoff decided which traces were kept."""
    sources: list[str]
    generated: dict[str, Any] | None
    """The settings of `generate`, where a bundled teacher wrote traces."""
    source_models: dict[str, int]
    """How many selected traces each model wrote."""
    funnel: list[dict[str, Any]]
    """Each step's `name`, the traces `kept`, and their `cooperative_share`."""
    judge: dict[str, int] | None
    """Counts of the judge's verdicts and tokens."""


class TrainSummary(Common, total=False):
    """Of `train` and `learn`."""

    rows: int
    rows_cut: int
    rows_dropped: int
    steps: int
    processes: int
    last_loss: float
    validation_loss: float | None
    kept_check: dict[str, Any]
    """With `check_every`: the `step` whose adapter was kept, and its `scores`."""
    first_check: dict[str, Any]
    """Of `learn`: the same for the adapter that it began with."""
    started_from: dict[str, Any]
    """The manifest of the adapter that it went on from. Empty if that has none."""
    base_quantised: bool
    chat_template_kwargs: dict[str, Any]
    mining: dict[str, Any] | None
    """The `config` and `summary` of the SFT set's own manifest."""


class OfEarlierFormats(TypedDict, total=False):
    """What a folder of an earlier release took for granted. `upgrades` adds these as it is read."""

    renamed: dict[str, str]
    """Today's name of each bundled set or recipe that then meant another."""
    retired_teachers: list[str]
    """The bundled teachers that then answered otherwise."""
    wording_was_varied: bool
    server_was_untested: bool
    """Play did not check that the server read whole prompts."""
    adapters_were_merely_attached: bool
    """Play overlooked an adapter's own tokenizer, and its changes to the base's weights."""


@with_config(extra="allow")
class Summary(
    PlaySummary, GenerateSummary, MineSummary, TrainSummary, OfEarlierFormats, total=False
):
    """A stage's figures, by name. A folder has only the keys of its own stage."""
