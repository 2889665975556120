"""A scorer's estimate for each trace: the embedding scorer's, or the user's own."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from numbers import Real

from cooptune._core.errors import CooptuneError
from cooptune._core.own_code import forget_loaded_files, function_name, load_function
from cooptune._core.progress import progress_bar
from cooptune.mining.config import ScoreConfig
from cooptune.mining.rubric import without_move
from cooptune.traces.importers.readers import TraceFiles

SCORED_TOGETHER = 64


def estimates(
    files: TraceFiles, numbers: Collection[int], config: ScoreConfig
) -> Iterator[tuple[int, float]]:
    """The number of each of these traces, with its estimate."""
    estimate, traces = _estimator(config), files.fetch(numbers)
    with progress_bar("Scoring", len(numbers), "traces") as bar:
        while chunk := dict(islice(traces, SCORED_TOGETHER)):
            responses = [trace.response for trace in chunk.values()]
            yield from zip(chunk, estimate(responses), strict=True)
            bar.update(len(chunk))


def _estimator(config: ScoreConfig) -> Callable[[Sequence[str]], list[float]]:
    if not config.own_code():
        from cooptune.mining.scorer import EmbeddingScorer

        return EmbeddingScorer().estimate
    (reference,) = config.own_code()
    forget_loaded_files()
    scorer = load_function(reference, "scorer", ("response",))

    def checked(response: str) -> float:
        estimate = scorer(without_move(response))
        if not isinstance(estimate, Real) or not 0 <= float(estimate) <= 1:
            raise CooptuneError(
                f"The scorer {function_name(reference)} returned {estimate!r:.40}. It must return "
                "a number from 0 to 1."
            )
        return float(estimate)

    return lambda responses: list(map(checked, responses))
