"""The one user message that asks for a move, in play and in training alike."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement, product

from jinja2 import StrictUndefined, Template, meta
from jinja2.sandbox import SandboxedEnvironment

from cooptune._core.errors import CooptuneError
from cooptune._core.resources import DATA
from cooptune._core.storage.files import read_text
from cooptune.games.formula import MEANINGS
from cooptune.games.game import Game
from cooptune.games.labels import Labelling
from cooptune.prompts.config import PromptConfig
from cooptune.prompts.recollection import Recollection, history_line, one_line
from cooptune.prompts.scene import PLAIN, Scene

HISTORY_LINE = re.compile(r"^R\d+: You=.*\n?", re.MULTILINE)


@cache
def _compile(text: str | None) -> tuple[Template, set[str]]:
    """The template, and the variables that it uses."""
    # Sandboxed, because a template can arrive in the manifest of someone else's adapter.
    environment = SandboxedEnvironment(trim_blocks=True, undefined=StrictUndefined)
    parsed = environment.parse(text or read_text(DATA / "prompt.jinja"))
    return environment.from_string(parsed), meta.find_undeclared_variables(parsed)


@cache
def reworded_template() -> str:
    """A prompt that says the same as the bundled one, in none of its sentences."""
    return read_text(DATA / "reworded-prompt.jinja")


def render_prompt(
    config: PromptConfig,
    game: Game,
    labelling: Labelling,
    *,
    seat: int,
    round_number: int,
    history_length: int,
    recollection: Recollection,
    scene: Scene = PLAIN,
) -> str:
    """The prompt for `seat`, counted from 0."""
    descriptions = _descriptions(game, seat)
    moves = [
        {
            "label": labelling.labels[move],
            "description": descriptions[move],
            "outcomes": _outcomes(game, labelling, seat, move),
        }
        for move in labelling.listing
    ]
    history = list(map(one_line, recollection.lines)) + [
        history_line(game, labelling.labels, seat, number, played) + scene.remarks.get(number, "")
        for number, played in recollection.rounds.items()
    ]
    additions = {
        "further_rules": [*_rules_of_turns(game, labelling, seat), *scene.rules],
        "events": list(scene.events),
        "question": scene.question,
    }
    try:
        template, used = _compile(config.template)
        text = template.render(
            **additions,
            partners_change=scene.partners_change,
            game=game,
            moves=moves,
            payoff_rule=_payoff_rule(game),
            answer_format=labelling.answer_format,
            seat=seat + 1,
            round=round_number,
            history_length=history_length,
            history=history,
            order=config.order,
            reasoning=config.reasoning,
            advice=config.advice,
        )
    except Exception as error:  # A template may divide by zero as well as misspell a name.
        raise CooptuneError(
            f"prompt.template cannot be rendered: {error}. docs/playing.md lists its variables."
        ) from None
    first, last = (
        "\n".join(map(one_line, each)) for each in (recollection.first, recollection.last)
    )
    # A template of the user's may have no place for these, and the player must still be told.
    unplaced = [
        value if isinstance(value, str) else "\n".join(value)
        for name, value in additions.items()
        if name not in used
    ]
    return "\n\n".join(filter(None, (first, text.strip(), *unplaced, last)))


def _descriptions(game: Game, seat: int) -> list[str]:
    moves = game.moves_of(seat)
    if game.payoffs:
        return list(moves.values())
    if game.formula:  # The prompt states it, so it must state the amounts too.
        return [", ".join(filter(None, (f"amount {name}", text))) for name, text in moves.items()]
    return [text or f"amount {name}" for name, text in moves.items()]


def _rules_of_turns(game: Game, labelling: Labelling, seat: int) -> Iterator[str]:
    if game.sequential:
        order = ", then ".join(f"P{each + 1}" for each in range(game.players))
        yield f"The players move in turn: {order}. Each sees the moves before its own."
    for other, role in enumerate(game.roles):
        line = f"You are the {role}." if other == seat else f"P{other + 1} is the {role}."
        if (theirs := _descriptions(game, other)) != _descriptions(game, seat) and any(theirs):
            named = (f"{labelling.labels[move]} ({theirs[move]})" for move in labelling.listing)
            line += f" Its moves are {', '.join(named)}."
        yield line


def _payoff_rule(game: Game) -> str:
    if not (formula := game.formula):
        return ""
    meanings = [f"{name} is {MEANINGS[name]}" for name in formula.variables]
    where = f", where {'; '.join(meanings)}" if meanings else ""
    examples = " Below, to play against a move means that every other player makes it."
    return (
        f"Each move is an amount. Your points in a round are {formula.text}{where}."
        f"{examples if game.players > 2 else ''}"
    )


def _against_like_partners(game: Game, labelling: Labelling, move: int) -> list[str]:
    """A few examples of the formula, since its whole table may have thousands of rows."""
    shown = [each for each in labelling.listing if each in (game.cooperate, game.defect, move)]
    return [
        f"{game.payoff((move, *[other] * (game.players - 1)), 0):.10g} "
        f"against {labelling.labels[other]}"
        for other in shown
    ]


def _outcomes(game: Game, labelling: Labelling, seat: int, move: int) -> list[str]:
    if game.formula:
        return _against_like_partners(game, labelling, move)
    partners = game.players - 1
    replies = (
        combinations_with_replacement(labelling.listing, partners)
        if game.symmetric
        else product(labelling.listing, repeat=partners)
    )
    outcomes = []
    for reply in replies:
        moves = (*reply[:seat], move, *reply[seat:])
        against = " and ".join(labelling.labels[other] for other in reply)
        outcome = f"{game.payoff(moves, seat):.10g} against {against}"
        if not game.symmetric:
            theirs = (
                f"P{other + 1} gets {game.payoff(moves, other):.10g}"
                for other in range(game.players)
                if other != seat
            )
            outcome += f" ({', '.join(theirs)})"
        outcomes.append(outcome)
    return outcomes
