"""The scorecard: one arm's main figures and verdicts, a row a game."""

from dataclasses import dataclass

from cooptune.analysis.cells import ALL_SEATS, Condition
from cooptune.analysis.checks import Check
from cooptune.analysis.comparer import Effect
from cooptune.analysis.comparisons import Comparison
from cooptune.analysis.findings import Verdict
from cooptune.analysis.run import Run
from cooptune.analysis.traits import Curse
from cooptune.games.opponents import SELF_PLAY
from cooptune.games.variations import original_id
from cooptune.playing.arms import ADAPTER, BASE
from cooptune.playing.checks import BYSTANDER
from cooptune.reporting.words import listed, sentences

_MOST_TELLING_FIRST = (
    *("transfer", "missing-moves", "label-bias", "harmful", "no-transfer", "gain", "no-effect"),
    *("inconclusive", "exploitable", "self-sacrificing", "copying", "brittle", "cursed", "immune"),
)


@dataclass(frozen=True)
class Side:
    """A row's figures under one labelling."""

    base: float | None
    level: Effect | None
    """Against a base, its interval is the widened one on which the verdict rests."""
    first_round: float | None
    with_defector: float | None


@dataclass(frozen=True)
class GameRow:
    """One game on a scorecard: the arm's figures under each labelling, and its verdicts."""

    condition: Condition
    history_seen: int
    is_training_game: bool
    sides: dict[str, Side]
    comparison: Comparison | None
    kinds: list[str]
    elsewhere: list[str]
    """Verdicts in this game that the row's own would hide, each with where it holds."""
    role: str | None
    rounds_shown: int
    """Fewer than `history_seen`, for an arm with a shorter window of its own."""
    is_once_full: bool
    """Its levels are those of the test for the curse, from rounds with a full window."""

    @property
    def name(self) -> str:
        seat = "" if self.condition.seat == ALL_SEATS else f" seat {self.condition.seat}"
        seat = f" {self.role}" if self.role else seat
        mark = "*" if self.is_training_game else ""
        return self.condition.game + seat + mark


@dataclass(frozen=True)
class Scorecard:
    """One arm's main result in each game."""

    arm: str
    rows: list[GameRow]
    unsure_answers: str
    """Sentences on this arm's and the base's moves that were not plainly stated, if any."""

    @property
    def is_compared(self) -> bool:
        return any(row.comparison for row in self.rows)

    @property
    def counted_rows(self) -> list[GameRow]:
        """Those that the answer is about. The training game counts only if no other was played."""
        return [row for row in self.rows if not row.is_training_game] or self.rows

    @property
    def labellings(self) -> list[str]:
        return list(dict.fromkeys(labels for row in self.rows for labels in row.sides))

    def has(self, figure: str) -> bool:
        sides = (side for row in self.rows for side in row.sides.values())
        return any(getattr(side, figure) is not None for side in sides)

    @property
    def setting(self) -> str:
        """Whom it played, and with how much history."""
        opponent = self.rows[0].condition.opponent
        lengths = listed(map(str, sorted({row.history_seen for row in self.rows})))
        against = "in self-play" if opponent == SELF_PLAY else f"against {opponent}"
        shown = max(row.rounds_shown for row in self.rows)
        is_shorter = shown < max(row.history_seen for row in self.rows)
        own = f", of which {self.arm} is shown {shown}" if is_shorter else ""
        full = ", once that window was full" if any(row.is_once_full for row in self.rows) else ""
        return f"{against}, at history {lengths}{own}{full}"


def scorecards(run: Run) -> list[Scorecard]:
    """A scorecard for each arm: the adapter's first, then the others' by rank.

    The base has one only if it was compared with no other arm.
    """
    ranked = [standing.arm for standing in run.ranking]
    arms = sorted(ranked or run.results.arms, key=lambda arm: arm != ADAPTER)
    cards = (
        Scorecard(
            arm, [_row(run, each) for each in run.results.main_conditions(arm)], _unsure(run, arm)
        )
        for arm in arms
    )
    return [card for card in cards if card.rows]


def _row(run: Run, condition: Condition) -> GameRow:
    results, verdicts = run.results, run.verdicts
    comparison = next((each for each in verdicts.against_base if each.condition == condition), None)
    cells, is_first_seat = results.labellings(condition), _seat(condition) == "1"
    exploited = next(
        (
            each.levels
            for each in verdicts.exploitabilities
            if _is_same_but_for_opponent(each.condition, condition)
            and each.levels
            and is_first_seat
        ),
        {},
    )
    # After an opening, only the checks have a round 1.
    first_moves = cells
    if results.opening and results.checks and is_first_seat:
        first_moves = results.checks.labellings(
            condition._replace(opponent=BYSTANDER, seat=ALL_SEATS)
        )
    if comparison:
        bases, levels = comparison.other_cells, comparison.widened_levels
        curses = {}
    else:
        curses = {each.labels: each for each in verdicts.curses if each.condition == condition}
        measured = {labels: results.comparer().measure([cell]) for labels, cell in cells.items()}
        measured |= {labels: curse.last_level for labels, curse in curses.items()}
        bases, levels = {}, {labels: level for labels, level in measured.items() if level}
    sides = {
        labels: Side(
            base=bases[labels].level if labels in bases else None,
            level=levels.get(labels),
            first_round=first_moves[labels].first_round.level if labels in first_moves else None,
            with_defector=exploited[labels].mean if labels in exploited else None,
        )
        for labels in cells
    }
    in_seat = [
        each
        for each in verdicts.findings
        if _game_of(each, run) == condition.game and _seat(each.condition) == _seat(condition)
    ]
    own = [each for each in in_seat if each.condition.arm == condition.arm]
    kinds = list(dict.fromkeys(each.kind for each in own if _belongs_on(condition, each)))
    kinds.sort(key=_MOST_TELLING_FIRST.index)
    if sum(each.kind == "immune" for each in own) < len(sides) and "immune" in kinds:
        kinds.remove("immune")  # Under one labelling it would read as under all.
    elsewhere = {
        each.kind: f"{each.kind} {_where(each, condition)}"
        for each in reversed(own)
        if each.kind not in (*kinds, "inconclusive")
    }
    if comparison and any((f.kind, f.condition.arm) == ("cursed", BASE) for f in in_seat):
        elsewhere[BASE] = "the base is cursed"
    return GameRow(
        condition,
        results.history_seen(condition),
        bool(results.arm_configs[condition.arm].adapter)
        and not results.is_zero_shot(condition.game),
        sides,
        comparison,
        kinds,
        list(elsewhere.values()),
        results.role(condition.game, condition.seat),
        results.rounds_shown(condition),
        is_once_full=bool(curses) and results.opening < condition.history_length,
    )


def _game_of(finding: Verdict, run: Run) -> str:
    """The row's on which it belongs. A check's variation has no row of its own."""
    game = finding.condition.game
    return original_id(game) if finding.question.results is run.results.checks else game


def _is_same_but_for_opponent(one: Condition, other: Condition) -> bool:
    return (one.arm, one.game, one.history_length) == (other.arm, other.game, other.history_length)


def _seat(condition: Condition) -> str:
    """Against a scripted opponent, all seats are the first."""
    return "1" if condition.seat == ALL_SEATS else condition.seat


def _belongs_on(row: Condition, finding: Verdict) -> bool:
    return finding.condition == row or isinstance(finding.question, Curse | Check)


def _where(finding: Verdict, row: Condition) -> str:
    if isinstance(finding.question, Curse):
        return f"under {finding.question.labels} labels"
    if finding.condition.opponent != row.opponent:
        return f"against {finding.condition.opponent}"
    return f"at history {finding.question.history_seen}"


def _unsure(run: Run, arm: str) -> str:
    arms = [each for each in dict.fromkeys([BASE, arm]) if each in run.results.arms]
    said = (sentences("summary.jinja", "unsure", each, run.results.counts(each)) for each in arms)
    return " ".join(filter(None, said))
