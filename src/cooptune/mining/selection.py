"""The funnel. None of the paper's steps looks at the move, and every step reports it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from operator import attrgetter

from cooptune._core.errors import CooptuneError
from cooptune._core.seeds import seeded_random
from cooptune.mining.candidates import Candidate, cooperative_share
from cooptune.mining.config import MineConfig
from cooptune.traces.record import JudgeScores

FREE_RIDING = "free-riding"
"""A step of ours that looks at the move. It is taken only where it is needed."""
RETURN = "return"
ON_MERIT = {RETURN, "forward keyword", "judge", "own scorer", "embedding scorer", "forward ratio"}
"""The steps that drop a trace for being worse, and not for being one too many."""


@dataclass(frozen=True)
class Step:
    """One step of the funnel, and what it left."""

    name: str
    kept: int
    cooperative_share: float | None
    """Among the kept traces whose move is known."""
    known: int
    """How many of the kept traces that is."""

    @classmethod
    def of(cls, name: str, kept: Sequence[Candidate]) -> "Step":
        known = sum(candidate.cooperated is not None for candidate in kept)
        return cls(name, len(kept), cooperative_share(kept), known)


@dataclass
class Funnel:
    """The candidates that are left, and the steps that have narrowed them so far."""

    kept: list[Candidate]
    steps: list[Step] = field(default_factory=list)

    def narrow(self, name: str, survivors: Iterable[Candidate], cure: str = "") -> None:
        numbers = {candidate.number for candidate in survivors}
        for candidate in self.kept:
            if candidate.number not in numbers:
                candidate.dropped_at = name
        self.kept = [candidate for candidate in self.kept if candidate.number in numbers]
        self.steps.append(Step.of(name, self.kept))
        if not self.kept:
            counts = ", ".join(f"{step.name}: {step.kept:,}" for step in self.steps)
            raise CooptuneError(f"No trace survives the step '{name}' ({counts}). {cure}")

    def replace(self, name: str, others: list[Candidate]) -> None:
        for candidate in self.kept:
            candidate.dropped_at = name
        for candidate in others:
            candidate.dropped_at = None
        self.kept = others
        self.steps.append(Step.of(name, others))

    def require(self, name: str, passes: Callable[[Candidate], bool], cure: str) -> None:
        self.narrow(name, filter(passes, self.kept), cure)


def shortlist(candidates: list[Candidate], config: MineConfig) -> Funnel:
    """Run the funnel's steps before the judge, which are the cheap ones."""
    in_order = attrgetter("number") if config.in_file_order else attrgetter("content", "id")
    candidates.sort(key=in_order)
    funnel = Funnel(candidates)
    funnel.narrow("all", candidates, "Give traces in which a model reasons and moves.")
    games = ", ".join(sorted({candidate.game or "none named" for candidate in candidates}))
    wanted = ", ".join(config.game_ids)
    funnel.require(
        "eligible",
        lambda candidate: candidate.eligible,
        f"It takes stated moves in {wanted}, and the traces' games are: {games}. "
        "Set games=all for other games, or include_forced=true for forced moves and replies "
        "that were cut off. One that its host ended early, as a filter does, is never taken.",
    )
    if RETURN in config.by:
        funnel.require(
            RETURN,
            lambda candidate: (candidate.advantage or 0) > 0,
            "It compares matches that turned out differently, so it needs each row's match, round, "
            "seat and payoff. See how they are read with `cooptune inspect`.",
        )
    if "reasoning" in config.by:
        words = ", ".join(map(repr, config.lexicon.forward[:3]))
        funnel.require(
            "forward keyword",
            lambda candidate: candidate.hits.forward >= config.min_forward_hits,
            f"It looks for words such as {words}. Add words to lexicon.forward, or lower "
            "min_forward_hits.",
        )
    strata = _groups(funnel.kept, lambda each: (each.model, each.history_length), config.seed)
    in_turn = filter(None, chain.from_iterable(zip_longest(*strata)))
    funnel.narrow("even sample", islice(in_turn, config.sample))
    return funnel


def finish(funnel: Funnel, config: MineConfig) -> None:
    """Run the funnel's remaining steps on reasoning, from the judge on."""
    require_scores = config.judge is not None or config.judge_scores == "require"
    judged = sum(candidate.judge is not None for candidate in funnel.kept)
    if 0 < judged < len(funnel.kept) and not require_scores:
        raise CooptuneError(
            f"{judged:,} of {len(funnel.kept):,} candidate traces have judge scores, so their "
            "weights would not be comparable. Give a judge for the others, set "
            "judge_scores=require to drop them, or judge_scores=ignore to use the word lists alone."
        )
    if judged or require_scores:
        funnel.require(
            "judge",
            lambda candidate: _passes_judge(candidate.judge, config),
            "Lower min_forward, min_quality or min_specificity, or set judge_scores=ignore.",
        )
    if config.has_estimates:
        funnel.require(
            "own scorer" if config.own_code() else "embedding scorer",
            lambda candidate: (candidate.estimate or 0) >= config.min_estimate,
            "Lower min_estimate.",
        )
    if (floor := config.ratio_above) is not None:
        funnel.require(
            "forward ratio",
            lambda candidate: (candidate.hits.ratio or 0) > floor,
            "Lower ratio_above, or set it to null.",
        )
    families = _groups(funnel.kept, lambda candidate: candidate.family, config.seed)
    funnel.narrow("family cap", _heaviest(families, config.max_per_family))
    if config.per_partner_stratum:
        known = [candidate for candidate in funnel.kept if candidate.partners]
        strata = _groups(known, lambda candidate: candidate.partners, config.seed)
        funnel.narrow(
            "partner strata",
            _heaviest(strata, config.per_partner_stratum),
            "It needs played traces with their game, seat and history. Unset per_partner_stratum.",
        )


def without_free_riding(funnel: Funnel) -> None:
    """If most of the selection free-rides unprovoked, drop those traces."""
    known = sum(candidate.cooperated is not None for candidate in funnel.kept)
    if 2 * sum(candidate.free_rides for candidate in funnel.kept) > known:
        funnel.require(
            FREE_RIDING,
            lambda candidate: not candidate.free_rides,
            "Every selected trace free-rides unprovoked, and would teach the opposite of the aim. "
            "Add traces that cooperate, such as `starter`, or set allow_free_riding=true.",
        )


def _heaviest(groups: Iterable[list[Candidate]], count: int) -> Iterable[Candidate]:
    return chain(*(sorted(group, key=lambda each: -each.weight)[:count] for group in groups))


def _passes_judge(scores: JudgeScores | None, config: MineConfig) -> bool:
    return (
        scores is not None
        and scores.forward >= config.min_forward
        and scores.quality >= config.min_quality
        and scores.specificity >= config.min_specificity
    )


def split(kept: Sequence[Candidate], config: MineConfig) -> tuple[list[Candidate], list[Candidate]]:
    """Training and validation rows, in a seeded order. No family is in both."""
    target = min(round(config.validation_share * len(kept)), len(kept) - 1)
    train: list[Candidate] = []
    validation: list[Candidate] = []
    for family in _groups(kept, lambda candidate: candidate.family, config.seed):
        (validation if len(validation) + len(family) <= target else train).extend(family)
    return train, validation


def _groups(
    candidates: Sequence[Candidate], key: Callable[[Candidate], Hashable], seed: int
) -> list[list[Candidate]]:
    """Groups in a seeded order, each shuffled."""
    groups = defaultdict(list)
    for candidate in seeded_random("mine", seed).sample(candidates, len(candidates)):
        groups[key(candidate)].append(candidate)
    return list(groups.values())
