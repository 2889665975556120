"""How figures and names are written, so that every page, table and sentence agrees."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from cooptune._core.formatting import count
from cooptune._core.hub import public_name
from cooptune._core.intervals import Interval
from cooptune._core.pages import template_environment
from cooptune.games.variations import original_id, variation_of
from cooptune.playing.arms import ADAPTER, BASE, ArmConfig
from cooptune.playing.mechanisms import (
    AgreementConfig,
    PartnersConfig,
    PunishmentConfig,
    TalkConfig,
)

_GAME_TITLES = {
    "public-goods": "Public goods",
    "prisoners-dilemma": "Prisoner’s Dilemma",
    "travelers-dilemma": "Traveler’s Dilemma",
    "trust-roles": "Trust with roles",
}
_VARIATIONS = {
    "payoffs": "other payoffs",
    "wording": "reworded",
    "letters": "letters as labels",
    "words": "words as labels",
}
_POLICIES = {
    "window": "sees past rounds as they were",
    "ideal": "sees full cooperation in place of all but the latest {recent} rounds",
    "polar": "sees extreme moves in place of all but the latest {recent} rounds",
    "summary": "sees the latest {recent} rounds, and one line of totals for the rest",
    "model-summary": "sees its own summary of older rounds",
    "decay": "forgets older rounds by chance, unless they were recalled",
    "retrieval": "sees the {retrieval.k} older rounds that score best by {by}",
    "notes": "sees stored rules or lessons beside the history",
    "mem0": "sees the facts that Mem0 extracted from older rounds",
    "a-mem": "sees linked notes on older rounds (A-MEM)",
    "lightmem": "sees entries extracted from older rounds and updated offline (LightMem)",
    "blocks": "sees the latest {recent} rounds, and totals for each block of older ones",
}


def listed(names: Iterable[str], joint: str = "and") -> str:
    """Names as in a sentence: "a, b and c"."""
    *most, last = names
    return f"{', '.join(most)} {joint} {last}" if most else last


def points(share: float) -> str:
    """A difference of shares in percentage points, with its sign."""
    return f"{round(100 * share):+d}"


def difference(found: Interval | None, unit: str = "") -> str:
    """A difference in points with its interval, such as "+12 (+3 to +20)"."""
    if not found:
        return "–"
    return f"{points(found.mean)}{unit} ({points(found.low)} to {points(found.high)})"


def level(found: Interval | None) -> str:
    """A level with its interval, such as "80% (70% to 88%)"."""
    return f"{found.mean:.0%} ({found.low:.0%} to {found.high:.0%})" if found else "–"


def game_title(game: str) -> str:
    """A game's name in a heading or a sentence."""
    if variation := variation_of(game):
        return f"{game_title(original_id(game))} ({_VARIATIONS[variation]})"
    return _GAME_TITLES.get(game) or game.replace("-", " ").replace("_", " ").capitalize()


def arm_title(arm: str) -> str:
    """An arm's name as the subject of a sentence."""
    return {BASE: "The base model", ADAPTER: "The adapter"}.get(arm, f"The {arm} arm")


def describe_arm(arm: ArmConfig) -> str:
    """How an arm differs from the base, as the rest of a sentence about it."""
    parts = [f"is {public_name(arm.model.name)}"] if arm.model else []
    if arm.adapter:
        parts.append("plays with a control adapter" if arm.control else "plays with an adapter")
    if memory := arm.memory:
        if memory.length is not None:
            parts.append(f"has a history length of {memory.length}")
        if memory.policy != "window" or memory.length is None:
            weights = ("recency", "importance", "relevance")
            by = [name for name in weights if getattr(memory.retrieval, name)] or ["nothing"]
            described = _POLICIES.get(memory.policy_name, "has a memory policy of the user’s own")
            parts.append(described.format(**dict(memory), by=listed(by)))
        if memory.calibration != "none":
            parts.append(f"has its memories calibrated by {memory.calibration}")
    if arm.max_new_tokens:
        parts.append(f"may write {count(arm.max_new_tokens, 'token')}")
    if arm.seat_memory:
        parts.append(f"has another memory in seat {listed(map(str, arm.seat_memory))}")
    parts += describe_mechanisms(arm.talk, arm.punishment, arm.partners, arm.agreement)
    if arm.seat_prompt:
        parts.append(f"has another prompt in seat {listed(map(str, arm.seat_prompt))}")
    if arm.prompt.keys() == {"system"}:
        parts.append("has a system prompt of its own")
    elif arm.prompt.get("reasoning") is False:
        parts.append("is asked for its move alone")
    elif arm.prompt:
        parts.append("is given advice" if arm.prompt.get("advice") else "has another prompt")
    return listed(parts) if parts else "plays as the base does"


def describe_mechanisms(
    talk: TalkConfig | None,
    punishment: PunishmentConfig | None,
    partners: PartnersConfig | None,
    agreement: AgreementConfig | None,
) -> list[str]:
    """What a player does under these settings, as predicates. None stands for the run's."""
    parts = []
    if talk:
        messages = count(talk.turns, "public message") if talk.turns else "no message"
        parts.append(f"writes {messages} before each move")
    if punishment:
        terms = f"{punishment.fine:g} times the temptation, at a cost of 1 for {punishment.ratio:g}"
        parts.append(f"may fine a partner {terms}" if punishment.fine else "cannot fine")
    if partners:
        known = f"whose last {count(partners.record, 'move')} it sees"
        drawn = f"meets partners drawn anew from {partners.groups} groups in each round"
        drawn += f", {known if partners.record else 'of whom it knows nothing'}"
        parts.append(drawn if partners.groups > 1 else "keeps its partners")
    if agreement:
        offers = {"mediation": "may delegate to a mediator", "contract": "may sign a contract"}
        chosen = f"{offers[agreement.kind]} that the players choose" if agreement.kind else ""
        parts.append(chosen or "makes no agreement")
    return parts


def sentences(template: str, macro: str, *arguments: Any) -> str:
    """What one macro of a template says, as a single line."""
    text = getattr(_macros(template), macro)(*arguments)
    return " ".join(text.split())


@cache
def _macros(template: str) -> Any:
    environment = template_environment()
    environment.filters |= {"listed": listed, "difference": difference, "level": level}
    environment.filters |= {"arm_title": arm_title, "game_title": game_title, "points": points}
    return environment.get_template(template).module
