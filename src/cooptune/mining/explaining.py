"""The funnel in words: each step's rule, and why one trace was kept or dropped."""

from typing import Any

from cooptune._core.formatting import count, decimal
from cooptune.mining.candidates import NEVER_MINED, Candidate
from cooptune.mining.config import MineConfig
from cooptune.mining.selection import FREE_RIDING, RETURN


def rule(step: str, config: MineConfig) -> str:
    """What the step keeps, with its thresholds and the names of their settings."""
    games = "any game" if "all" in config.game_ids else " or ".join(config.game_ids)
    moves = (
        "stated or forced" if config.include_forced else "stated in a reply that was not cut off"
    )
    rules = {
        "all": "Every trace in which a model moved.",
        "eligible": f"The game is {games} or is not named, and the move was {moves} "
        "(games, include_forced).",
        RETURN: "Its player went on to earn more than in the other matches of its game, from the "
        "same round on. This step looks at what the move earned (by).",
        "forward keyword": f"At least {count(config.min_forward_hits, 'forward-looking hit')} "
        "(min_forward_hits).",
        "even sample": f"At most {config.sample:,} traces, drawn evenly over models and history "
        "lengths (sample).",
        "judge": f"The judge, a model that scores reasoning from 0 to 10, gave at least "
        f"{config.min_forward} for looking forward, {config.min_quality} for quality and "
        f"{config.min_specificity} for specificity (min_forward, min_quality, min_specificity).",
        "embedding scorer": f"The estimated chance of a high score from a judge is at least "
        f"{config.min_estimate} (min_estimate).",
        "own scorer": f"Your scorer gave at least {config.min_estimate} (min_estimate).",
        "forward ratio": f"The forward ratio is above {config.ratio_above} (ratio_above).",
        "family cap": f"The {config.max_per_family} heaviest traces of each family: the responses "
        f"that share their first {config.family_characters} characters and, if generated, their "
        "prompt (max_per_family, "
        "family_characters).",
        FREE_RIDING: "Most of the selection held back though no partner was seen to, so those "
        "traces go. This step looks at the move (allow_free_riding).",
        "partner strata": f"The {config.per_partner_stratum} heaviest traces each in which the "
        "partners lately cooperated always, sometimes and never (per_partner_stratum).",
    }
    control = f"The {config.control} control takes the selection's place, size and weights."
    return rules.get(step, control)


def fate(candidate: Candidate, config: MineConfig) -> dict[str, Any]:
    """One line of `fates.jsonl`."""
    return {
        "id": candidate.id,
        "kept": candidate.dropped_at is None,
        "dropped_at": candidate.dropped_at,
        "scripted": candidate.scripted,
        "reason": _reason(candidate, config),
    }


def _reason(candidate: Candidate, config: MineConfig) -> str:
    hits, judge = candidate.hits, candidate.judge
    ratio = f"F {hits.forward} and H {hits.history} give a ratio of {decimal(hits.ratio)}"
    scores = judge and f"{judge.forward}, {judge.quality} and {judge.specificity}"
    match candidate.dropped_at:
        case None if config.control:
            return f"It was drawn for the {config.control} control."
        case None if not candidate.is_rated:
            return f"Its return was {decimal(candidate.advantage)} deviations above its group's."
        case None:
            judged = f", and the judge gave {scores}" if judge else ""
            return f"It passed every step: {ratio}{judged}."
        case "eligible" if why := NEVER_MINED.get(candidate.unstated or ""):
            return f"Its reply is left out, since {why}."
        case "eligible" if candidate.unstated and not config.include_forced:
            return f"Its reply did not state the move: it was {candidate.unstated}."
        case "eligible":
            return f"Its game is {candidate.game}."
        case "return" if candidate.advantage is None:
            return "Its return is not known, or no other match has a decision in its place."
        case "return":
            return "Its player earned no more than in the other matches."
        case "forward keyword":
            return f"F is {hits.forward}, and must be at least {config.min_forward_hits}."
        case "even sample":
            return f"It was not among the {config.sample:,} drawn."
        case "judge" if judge:
            least = f"{config.min_forward}, {config.min_quality} and {config.min_specificity}"
            return f"The judge gave {scores}, and must give at least {least}."
        case "judge":
            return "It has no readable scores from the judge."
        case "embedding scorer" | "own scorer":
            return f"Its estimate is {decimal(candidate.estimate)}, under {config.min_estimate}."
        case "forward ratio":
            return f"{ratio}, which must be above {config.ratio_above}."
        case "family cap":
            return f"{config.max_per_family} others that begin alike weigh as much or more."
        case "partner strata" if not candidate.partners:
            return "It does not show what its partners did."
        case "partner strata":
            return (
                f"{config.per_partner_stratum} others whose partners {candidate.partners} "
                "cooperated weigh as much or more."
            )
        case step if step == FREE_RIDING:
            return "It holds back, and shows no partner who did so first."
        case _:
            return "It was selected, and the control took its place."
