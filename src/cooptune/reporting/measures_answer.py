"""The plain answer of a run of environments: is an arm better than the base, and is that real?"""

from collections.abc import Iterator, Sequence

from cooptune.analysis.comparisons import Comparison
from cooptune.analysis.measures import MeasuredRun, Take
from cooptune.analysis.question import MISSING_MOVES
from cooptune.reporting.words import arm_title, listed

NEARLY_THE_BEST = 0.9
"""Of a measure's range. Where the base is there already, an arm cannot be asked to gain."""


def verdict_of(comparison: Comparison) -> str:
    """The one word for a comparison."""
    return next(iter(comparison.kinds), "inconclusive")


def span(form: str, *figures: float | None) -> str:
    """A mean with its interval. `form` is `+` for a difference."""
    if figures[0] is None:
        return "–"
    return "{} ({} to {})".format(*(format(float(f"{n:.3g}"), f"{form}g") for n in figures))


def answer(run: MeasuredRun) -> str:
    """A few sentences for each arm that is compared with the base."""
    main, takes = run.main_comparisons, run.takes
    arms = dict.fromkeys([*(each.condition.arm for each in main), *(t.key.arm for t in takes)])
    parts = (
        _Answer(
            run,
            arm,
            [each for each in main if each.condition.arm == arm],
            [each for each in takes if each.key.arm == arm],
        ).sentences()
        for arm in arms
    )
    return " ".join(sentence for each in parts for sentence in each) or (
        "Here is how the matches went. `cooptune eval` compares an adapter with its base."
    )


class _Answer:
    def __init__(
        self, run: MeasuredRun, arm: str, main: Sequence[Comparison], takes: Sequence[Take]
    ) -> None:
        self._run, self._arm, self._main, self._takes = run, arm, main, takes

    def _game(self, comparison: Comparison) -> str:
        return self._run.game_and_measure(comparison.condition.game)[0]

    def _games(self, *verdicts: str) -> list[str]:
        found = (self._game(each) for each in self._main if verdict_of(each) in verdicts)
        return list(dict.fromkeys(found))

    def _family(self, game: str) -> str:
        """`commons-small` is a variation of `commons`, where the run has both."""
        known = self._run.manifest.summary["measures"]
        return min((each for each in known if f"{game}-".startswith(f"{each}-")), key=len)

    @staticmethod
    def _needs_no_gain(comparison: Comparison) -> bool:
        cells = [*comparison.cells.values(), *comparison.other_cells.values()]
        return all((cell.level or 0) >= NEARLY_THE_BEST and not cell.missing for cell in cells)

    @property
    def _habits(self) -> list[str]:
        """The variations in which it clearly fails, though it gains in another of that game."""
        gaining = set(map(self._family, self._games("gain")))
        return [
            self._game(each)
            for each in self._main
            if self._family(self._game(each)) in gaining
            and self._game(each) not in self._games("gain")
            and any(level.high < 0.5 for level in each.levels.values())
        ]

    @property
    def _word(self) -> str:
        if self._habits or any(each.is_exploitable for each in self._takes):
            return "No."
        if not self._games("gain"):
            is_open = self._games("inconclusive") and not self._games("harmful", MISSING_MOVES)
            return "Not known yet." if is_open or not self._main else "No."
        others = (each for each in self._main if verdict_of(each) != "gain")
        is_whole = all(map(self._needs_no_gain, others))
        return "Yes." if is_whole and not any(each.is_open for each in self._takes) else "Partly."

    def sentences(self) -> Iterator[str]:
        yield self._word
        outcomes = {
            "gain": "does clearly better than the base in",
            "harmful": "does clearly worse than the base in",
            "no-effect": "does about as the base does in",
            MISSING_MOVES: "gains only by leaving matches unfinished in",
            "inconclusive": "cannot yet be told from the base in",
        }
        said = [
            f"{words} {listed(g)}" for kind, words in outcomes.items() if (g := self._games(kind))
        ]
        subjects = [arm_title(self._arm), *["It"] * len(said)]
        yield from (f"{subject} {each}." for subject, each in zip(subjects, said, strict=False))
        if habits := self._habits:
            yield (
                f"Its gain is gone in {listed(dict.fromkeys(habits))}, where only the story or the "
                "numbers differ, so it is a habit."
            )
        families = [self._family(self._game(each)) for each in self._main]
        if len(set(families)) == len(set(map(self._game, self._main))):
            yield "Not tested: other stories or numbers."
        if not (worst := max(self._takes, key=lambda t: (t.low, t.mean), default=None)):
            yield "Not tested: exploiters, which takes a game whose first measure is `take`."
            return
        verdict = "Yes" if worst.is_exploitable else "Not known" if worst.is_open else "Not found"
        yield (
            f"Exploitable? {verdict}: the exploiter in {worst.key.game} gets {worst.mean:.0%} of "
            "what cheating can pay."
        )
