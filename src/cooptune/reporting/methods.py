"""A methods paragraph for a paper, written from a run's manifest."""

import json
from collections.abc import Iterator
from typing import Any

from cooptune._core.formatting import count
from cooptune._core.hub import public_name
from cooptune.analysis.run import Run
from cooptune.games.exploiters import CYCLE
from cooptune.games.opponents import SELF_PLAY
from cooptune.models.cost import dollars
from cooptune.playing.arms import BASE
from cooptune.playing.checks import CHEATED_ROUNDS
from cooptune.playing.config import CALM_ROUNDS, USUAL_COOPERATION
from cooptune.playing.mechanisms import (
    AgreementConfig,
    PartnersConfig,
    PunishmentConfig,
    TalkConfig,
)
from cooptune.reporting.words import describe_arm, describe_mechanisms, game_title, listed

_SAMPLING = ("temperature", "top_p", "max_tokens")


def methods(run: Run) -> str:
    """A paragraph that says how the run was played and analysed."""
    return " ".join([*_design(run), *_analysis(run)])


def _design(run: Run) -> Iterator[str]:
    manifest, played, results = run.manifest, run.manifest.config, run.results
    revision = f" (revision {manifest.model_revision[:12]})" if manifest.model_revision else ""
    back_end = manifest.inputs["back end"]
    where = "through an inference server" if back_end == "server" else f"on {back_end}"
    yield (
        f"We evaluated {public_name(played['model']['name'])}{revision} {where} with cooptune "
        f"{manifest.packages.get('cooptune', '')}, in {listed(map(game_title, results.games))}."
    ).replace("torch.", "")
    if arms := [arm for arm in results.arms if arm != BASE]:
        described = (f"“{arm}”, which {describe_arm(results.arm_configs[arm])}" for arm in arms)
        beside = " beside the base model" if BASE in results.arms else ""
        yield f"The {'arms' if arms[1:] else 'arm'}{beside}: {'; '.join(described)}."
    if trained_on := manifest.summary["trained_on"]:
        yield f"Training used {listed(map(game_title, trained_on))}."
    if run.scripted_arms:
        yield f"The training data of {listed(run.scripted_arms)} held scripted reasoning."
    for seat, other in played["seats"].items():
        yield f"Seat {seat} was played by {public_name(other['model']['name'])} in every arm."
    opponents = ["itself" if name == SELF_PLAY else name for name in results.opponents]
    yield (
        f"Each arm played {listed(opponents or ['prepared histories'])} under "
        f"{listed(played['labels'])} move labels, seeing up to "
        f"{listed(map(str, played['history']))} past rounds, unless it had a memory of its own."
    )
    sizes = sorted({len(cell.matches) for cell in results.cells.values()})
    fewest = f"{sizes[0]} to " if sizes[1:] else ""
    chance, usual = (
        played["opening_cooperation"],
        f"{USUAL_COOPERATION}, and always in the last {CALM_ROUNDS}",
    )
    opening = (
        f"after a scripted opening of {count(played['opening'], 'round')} in which model seats "
        f"cooperated with probability {usual if chance is None else chance}"
        if played["opening"]
        else "from an empty history"
    )
    yield (
        f"Each condition had {fewest}{count(sizes[-1], 'match')} of "
        f"{count(played['rounds'], 'scored round')}, {opening}, on the same seeds in every arm."
    )
    if max(played["history"]) > (most := played["opening"] + played["rounds"] - 1):
        yield f"No player therefore saw more than {count(most, 'past round')}."
    if played["noise"]:
        yield f"A move was changed by noise with probability {played['noise']}."
    yield from further_rules(played)
    if system := played["prompt"].get("system"):
        yield f"It was: “{system}”"
    if results.checks:
        yield (
            f"As checks, each arm but the base also played {CYCLE} rounds against exploiting "
            f"partners, after a scripted window in which it answered in kind and then cooperated "
            f"for {CHEATED_ROUNDS} rounds. It also played round 1 "
            "of each game, of its rewording, and of a pool that loses money."
        )
    yield sampling(run)
    if extra := _extra_fields(played):
        yield f"Every call also set {listed(extra)}."
    if not_taken := manifest.summary.get("refused_settings"):
        yield f"The server refused {listed(not_taken)}, and used its own defaults."
    if (spent := manifest.summary.get("dollars")) is not None:
        yield f"At the given prices, the run cost {dollars(spent)}."
    counts = [results.counts(arm) for arm in results.arms]
    decisions, forced, invalid, refused = (
        sum(each[name] for each in counts) for name in ("decisions", "forced", "invalid", "refused")
    )
    yield (
        f"Of {count(decisions, 'decision')}, {forced:,} stated no move or were cut off and were "
        f"asked for one, and {invalid + refused:,} gave none. Means leave those out, and "
        "intervals allow for any move in their place."
    )


def further_rules(played: dict[str, Any]) -> Iterator[str]:
    """Sentences on what set a run's games apart from plain ones. They quote no text of a user's."""
    talk = TalkConfig.build(played.get("talk", {}))
    punishment = PunishmentConfig.build(played.get("punishment", {}))
    partners = PartnersConfig.build(played.get("partners", {}))
    agreement = AgreementConfig.build(played.get("agreement", {}))
    if parts := describe_mechanisms(
        talk if talk.turns else None,
        punishment if punishment.fine else None,
        partners if partners.groups > 1 else None,
        agreement if agreement.kind else None,
    ):
        yield f"Unless its arm differs, a model {listed(parts)}."
    if seats := played.get("seat_prompt"):
        yield f"Seat {listed(seats)} had a prompt of its own."
    if played["prompt"].get("system"):
        yield "There was a system prompt."


def _extra_body(played: dict[str, Any]) -> dict[str, Any]:
    model = played["model"]
    return model.get("extra_body", {}) if model["base_url"] or model.get("serve") else {}


def _extra_fields(played: dict[str, Any]) -> list[str]:
    extra = _extra_body(played)
    return [f"{name}={json.dumps(extra[name])}" for name in extra if name not in _SAMPLING]


def sampling(run: Run) -> str:
    """A sentence on how replies were really sampled, which a server may have overruled."""
    played, refused = run.manifest.config, run.manifest.summary.get("refused_settings", ())
    ours = (played["temperature"], played["top_p"], played["max_new_tokens"])
    sent = dict(zip(_SAMPLING, ours, strict=True)) | _extra_body(played)
    temperature, top_p, limit = (
        f"{sent[name]:,}"
        if isinstance(sent[name], int | float) and name not in refused
        else "(the server’s default)"
        for name in _SAMPLING
    )
    own = "".join(
        f" ({arm.max_new_tokens:,} for {name})"
        for name, arm in run.results.arm_configs.items()
        if arm.max_new_tokens
    )
    return (
        f"Replies were sampled at temperature {temperature} and top-p {top_p}, "
        f"with at most {limit} new tokens{own}."
    )


def _analysis(run: Run) -> Iterator[str]:
    results = run.results
    yield (
        "A move’s level runs evenly from 0 for defection to 1 for the cooperative move. The match "
        f"is the unit of analysis. We give {100 * results.config.confidence:g}% mid-p binomial "
        "intervals on an effective sample size, combined for differences by Newcombe’s paired "
        "method."
    )
    judged = len(run.verdicts.against_base)
    if judged > 1 and results.config.correct_for_comparisons:
        yield f"Differences from the base are Bonferroni-corrected for {judged} comparisons."
    if len(results.looks) > 1:
        looks = listed(map(str, results.looks))
        yield (
            f"Undecided comparisons were extended at planned looks ({looks} seeds), "
            "with the error rate divided equally among the looks."
        )
