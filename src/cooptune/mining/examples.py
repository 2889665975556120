"""Turning a selected trace into a prompt and a completion."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import product

from cooptune._core.errors import CooptuneError
from cooptune.environments.base import in_brackets
from cooptune.games.game import Game
from cooptune.games.labels import Labelling, LabelScheme
from cooptune.mining.config import MineConfig
from cooptune.models.interface import user_message
from cooptune.prompts.config import PromptConfig
from cooptune.prompts.recollection import Recollection
from cooptune.prompts.writing import render_prompt
from cooptune.traces.importers.move_words import ends_in_move
from cooptune.traces.moves import ANY_LABEL
from cooptune.traces.record import Trace
from cooptune.traces.sft import ORIGIN, SftRow

Variant = tuple[LabelScheme, bool]
"""A labelling, and whether the moves are listed backwards."""

_SCHEMES: tuple[LabelScheme, ...] = ("standard", "swapped")
VARIANTS: tuple[Variant, ...] = tuple(product(_SCHEMES, (False, True)))


def prompt_and_response(
    trace: Trace,
    config: MineConfig,
    games: Mapping[str, Game],
    variant: Variant | None = None,
) -> tuple[str, str]:
    """The text to train on. A trace without a prompt gets one rendered, under `variant`."""
    game = trace.game_among(games)
    if trace.prompt:
        return trace.prompt, _ending_in_its_move(trace, config, game, trace.prompt)
    if not game or trace.history is None or not trace.seat or not trace.round:
        if config.missing_prompt:
            return config.missing_prompt, _ending_in_its_move(
                trace, config, game, config.missing_prompt
            )
        raise CooptuneError(
            f"The trace {trace.id} has no prompt to train on, nor the game, seat and round "
            "to rebuild one. Name its column with --set columns.prompt=NAME; or give --game, "
            "columns.round and columns.seat; or give one for all with --set missing_prompt=TEXT."
        )
    source = game.labelling(trace.labels, bool(trace.listed_backwards))
    target = game.labelling(*variant) if variant else source
    _check_situation(trace, game, source)
    rounds = (tuple(map(source.move, played)) for played in trace.history)
    prompt = render_prompt(
        config.prompt,
        game,
        target,
        seat=trace.seat - 1,
        round_number=trace.round,
        history_length=trace.history_length or len(trace.history),
        recollection=Recollection(dict(enumerate(rounds, trace.round - len(trace.history)))),
    )
    return prompt, target.translate(_ending_in_its_move(trace, config, game), source)


def _ending_in_its_move(
    trace: Trace, config: MineConfig, game: Game | None, own_prompt: str | None = None
) -> str:
    """The response, with its move on a last line unless it ends in that already.

    After a prompt of the log's own, the move is in the log's words. After ours it is a label.
    """
    labels = game.labelling(trace.labels).labels if game else tuple(ANY_LABEL)
    move = trace.action
    if own_prompt and not (move and re.search(rf"\b{re.escape(move)}\b", own_prompt)):
        move = getattr(trace, "logged_move", None) or move
    if not move:
        return trace.response
    if config.control == "moves-only":
        return in_brackets(move)
    is_stated = trace.response.rstrip().endswith(move) and move.startswith("[")
    is_stated = is_stated or ends_in_move(
        trace.response, move, labels, in_any_words=bool(own_prompt)
    )
    return (
        trace.response
        if is_stated and trace.answer != "forced"
        else f"{trace.response}\n{in_brackets(move)}"
    )


def _check_situation(trace: Trace, game: Game, labelling: Labelling) -> None:
    history = trace.history or []
    if (trace.seat or 0) > game.players:
        problem = f"its seat must be from 1 to {game.players}"
    elif len(history) >= (trace.round or 0):
        problem = f"round {trace.round} cannot follow {len(history)} rounds of history"
    elif any(
        len(played) != game.players or set(played) - {*labelling.labels} for played in history
    ):
        problem = f"each history round must be {game.players} of {sorted(labelling.labels)}"
    else:
        return
    raise CooptuneError(f"The trace {trace.id} does not fit {game.id}: {problem}. Mend it.")


def _to_render_again(
    trace: Trace, config: MineConfig, games: Mapping[str, Game], prompts: Sequence[PromptConfig]
) -> tuple[Trace, MineConfig]:
    """The trace without its prompt, with the settings that give exactly that prompt back from its
    other fields. If none of `prompts` does, both stay as they are."""
    bare = trace.model_copy(update={"prompt": None, "turns": None})
    chat = trace.turns or user_message(trace.prompt or "")
    for prompt in prompts if trace.prompt and not trace.generated else ():
        settings = config.model_copy(update={"prompt": prompt, "missing_prompt": None})
        with suppress(CooptuneError):
            if prompt.chat(prompt_and_response(bare, settings, games)[0]) == chat:
                return bare, settings
    return trace, config


def has_own_labels(trace: Trace, games: Mapping[str, Game]) -> bool:
    """Whether its game's labels are words, which reasoning may also use in their usual sense."""
    game = trace.game_among(games)
    return bool(game and game.labels)


def sft_rows(
    weighted: Iterable[tuple[Trace, float]],
    config: MineConfig,
    games: Mapping[str, Game],
    played_with: Sequence[PromptConfig] = (),
) -> list[SftRow]:
    """The training rows of these traces and weights, balanced if the settings say so.

    `played_with` are the prompt settings of the runs that the traces came from.
    """
    rows = []
    rendered = 0
    uses: Counter[str] = Counter()
    for trace, weight in weighted:
        settings = config
        # A drawn game's labels and wording were drawn with it.
        can_relabel = not has_own_labels(trace, games) and not trace.drawn_game
        if can_relabel and config.balance:
            trace, settings = _to_render_again(trace, config, games, [*played_with, config.prompt])
        variant = VARIANTS[rendered % len(VARIANTS)] if config.balance and can_relabel else None
        prompt, response = prompt_and_response(trace, settings, games, variant)
        uses[trace.id] += 1  # Two runs name their decisions alike.
        row = SftRow(
            id=trace.id if uses[trace.id] == 1 else f"{trace.id}~{uses[trace.id]}",
            weight=weight,
            prompt=trace.turns or (user_message if trace.prompt else settings.prompt.chat)(prompt),
            completion=[{"role": "assistant", "content": response}],
            rendered=not trace.prompt and prompt != config.missing_prompt,
            **trace.model_dump(include=set(ORIGIN)),
        )
        rendered += row.rendered and not trace.drawn_game
        if trace.drawn_game:
            row.first_round = trace.round == 1
        if made_by := trace.generated:
            row.rendered, row.scripted, row.first_round = True, made_by.scripted, trace.round == 1
            row.steps = [(name, text) for name, text in made_by.steps if text in response]
        rows.append(row)
    return rows
