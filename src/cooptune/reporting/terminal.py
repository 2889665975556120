"""The scorecard as plain text, short enough for one screen of a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from cooptune._core.formatting import aligned, count, percent
from cooptune.analysis.run import Run
from cooptune.reporting.advice import Step
from cooptune.reporting.cautions import warnings
from cooptune.reporting.scorecard import Row, Scorecard
from cooptune.reporting.summary import headline
from cooptune.reporting.words import difference, level, points

MOST_LINES = 21
"""With the few that a command prints around it, that makes 25 at most."""
WIDTH = 100
LONGEST_COMMAND = 300
_OPTIONAL_COLUMNS = {"first_round": "round 1", "with_defector": "defector"}


def scorecard_text(run: Run, cards: Sequence[Scorecard], steps: Sequence[Step]) -> str:
    """The answer, the first scorecard and the next step, in at most `MOST_LINES` lines."""
    opening = _wrapped(" ".join(filter(None, headline(run, cards))), 3)
    notes = list(_notes(run, cards))
    closing = _step("Next: ", steps[0])
    room = MOST_LINES - len(opening) - len(notes) - len(closing)
    table = _table(cards[0], room) if cards else []
    if steps[1:] and len(table) + len(second := _step("Then: ", steps[1])) <= room:
        closing += second
    # Blank lines are the first thing to give way.
    has_room = len(opening + table + notes + closing) + 2 <= MOST_LINES
    gap = [""] if has_room else []
    return "".join(f"{line}\n" for line in [*opening, *gap, *table, *notes, *gap, *closing])


def comparison_text(answers: Sequence[tuple[str, str]]) -> str:
    """The text for several runs side by side: each one's name and answer."""
    each = max(1, MOST_LINES // len(answers))
    lines = [line for name, answer in answers for line in _wrapped(f"{name}: {answer}", each)]
    return "".join(f"{line}\n" for line in lines[:MOST_LINES])


def _wrapped(text: str, most: int) -> list[str]:
    return textwrap.wrap(text, WIDTH, max_lines=most, placeholder=" …", break_on_hyphens=False)


def _step(lead: str, step: Step) -> list[str]:
    if len(step.command) > LONGEST_COMMAND:
        return _wrapped(f"{lead}{step.text} The report has the whole command.", 3)
    lines = _wrapped(lead + step.text, 2)
    return [*lines, f"  {step.command}"] if step.command else lines


def _notes(run: Run, cards: Sequence[Scorecard]) -> Iterator[str]:
    if cards:
        card = cards[0]
        legend = f"Levels {card.setting}: 100% is the cooperative move, and a coin has 50%."
        if card.has("with_defector"):
            legend += " defector: late in a match with one."
        if any(row.is_training_game for row in card.rows):
            legend += " * Trained on."
        yield from _wrapped(f"{legend} {card.unsure_answers}", 3)
        if others := [
            f"{row.name}: {', '.join(row.elsewhere)}" for row in card.rows if row.elsewhere
        ]:
            yield from _wrapped(f"Also: {'; '.join(others)}.", 1)
    if len(standings := run.ranking) > 1:
        ranked = (
            f"{each.arm} {points(each.gain.mean) if each.gain else '–'}"
            + (" (exploitable)" if each.is_exploitable else "")
            for each in standings
        )
        yield from _wrapped(f"Ranking, with each gain: {', '.join(ranked)}.", 2)
    if found := warnings(run):
        more = f"{count(len(found), 'warning')}. " if found[1:] else "Warning: "
        yield from _wrapped(more + " ".join(found), 1)


def _table(card: Scorecard, room: int) -> list[str]:
    """Each game has a line for each labelling."""
    header = ["game", "labels"]
    header += ["base", card.arm[:12], "difference"] if card.is_compared else ["level"]
    header += [heading for figure, heading in _OPTIONAL_COLUMNS.items() if card.has(figure)]
    blocks = [_lines(card, row) for row in card.rows]
    shown = len(blocks)
    while shown > 1 and 1 + sum(map(len, blocks[:shown])) + (shown < len(blocks)) > room:
        shown -= 1
    cells = [[*header, "verdict"], *(line for block in blocks[:shown] for line in block)]
    lines = aligned(cells, text_columns=(0, 1, len(header)))
    if shown < len(blocks):
        lines.append(f"… and {len(blocks) - shown} more in the report.")
    return lines


def _lines(card: Scorecard, row: Row) -> list[list[str]]:
    lines: list[list[str]] = []
    for labels, side in row.sides.items():
        line = ["" if lines else row.name, labels]
        if card.is_compared:
            own = side.level.mean if side.level else None
            line += [percent(side.base), percent(own), difference(side.change)]
        else:
            line.append(level(side.level))
        line += [percent(getattr(side, name)) for name in _OPTIONAL_COLUMNS if card.has(name)]
        kinds = row.kinds
        if len(row.sides) > 1:  # The first two go on its first line, and the rest below.
            kinds = kinds[2:] if lines else kinds[:2]
        if lines and not kinds and row.comparison:  # The verdict rests on this figure.
            kinds = [f"both: {difference(row.comparison.effect)}"]
        lines.append([*line, ", ".join(kinds)])
    return lines
