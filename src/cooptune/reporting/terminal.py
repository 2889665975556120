"""The scorecard as plain text, short enough for one screen of a terminal."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from cooptune._core.formatting import aligned, count, percent
from cooptune.analysis.run import Run
from cooptune.reporting.advice import Step
from cooptune.reporting.cautions import warnings
from cooptune.reporting.scorecard import GameRow, Scorecard
from cooptune.reporting.summary import CHECKED, Traits, headline
from cooptune.reporting.words import difference, level, points

MOST_LINES = 21
"""With the few that a command prints around it, that makes 25 at most."""
WIDTH = 100
LONGEST_COMMAND = 300


def scorecard_text(run: Run, cards: Sequence[Scorecard], steps: Sequence[Step]) -> str:
    """The answer, the first scorecard and the next step, in at most `MOST_LINES` lines."""
    opening = _wrapped(" ".join(filter(None, headline(run, cards))), 5)
    checks = Traits(run, cards[0].arm).check_lines if cards else []
    notes = [*(line for text in checks for line in _wrapped(text, 2)), *_notes(run, cards)]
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
        under = " / ".join(card.labellings)
        legend = f"Levels {card.setting}, under {under} labels."
        legend += " 100% is the cooperative move, and a coin has 50%."
        if card.is_compared:
            legend += " at least: the lower end of its intervals."
        if any(row.is_training_game for row in card.rows):
            legend += " * Trained on."
        yield from _wrapped(f"{legend} {card.unsure_answers}", 4)
        if others := [
            f"{row.name}: {', '.join(row.elsewhere)}" for row in card.rows if row.elsewhere
        ]:
            yield from _wrapped(f"Also: {'; '.join(others)}.", 1)
    if len(standings := run.ranking) > 1:
        ranked = (
            f"{each.arm} {points(each.gain.mean) if each.gain else '–'}"
            + (f" ({each.faults[0]})" if each.faults else "")
            for each in standings
        )
        yield from _wrapped(f"Ranking, with each gain: {', '.join(ranked)}.", 2)
    if found := warnings(run):
        more = f"{count(len(found), 'warning')}. " if found[1:] else "Warning: "
        yield from _wrapped(more + " ".join(found), 1)


def _table(card: Scorecard, room: int) -> list[str]:
    header = [
        "game",
        *(["base", card.arm[:13], "at least", "gain"] if card.is_compared else ["level"]),
    ]
    header += ["round 1"] if card.has("first_round") else []
    shown = len(card.rows) if 1 + len(card.rows) <= room else max(room - 2, 1)
    cells = [[*header, "verdict"], *(_line(card, row) for row in card.rows[:shown])]
    lines = aligned(cells, text_columns=(0, len(header)))
    if shown < len(card.rows):
        lines.append(f"… and {len(card.rows) - shown} more in the report.")
    return lines


def _line(card: Scorecard, row: GameRow) -> list[str]:
    def by_labelling(shares: Iterable[float | None]) -> str:
        return "/".join(map(percent, shares))

    sides = row.sides.values()
    if card.is_compared:
        figures = [
            by_labelling(side.base for side in sides),
            by_labelling(side.level.mean if side.level else None for side in sides),
            percent(min((side.level.low for side in sides if side.level), default=None)),
            difference(row.comparison.effect if row.comparison else None),
        ]
    else:
        figures = [" / ".join(level(side.level) for side in sides)]
    if card.has("first_round"):
        figures.append(by_labelling(side.first_round for side in sides))
    # The checks have lines of their own.
    kinds = [kind for kind in row.kinds if kind not in CHECKED] or row.kinds
    return [row.name, *figures, ", ".join(kinds)]
