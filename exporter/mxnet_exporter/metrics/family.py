"""What a file in `families/` is made of."""

from __future__ import annotations

from typing import Callable, Iterable, Iterator, NamedTuple, Optional, Sequence, Tuple, Union

from ..analysis.stats.histogram import Histogram
from ..analysis.stats.snapshot import Snapshot
from ..analysis.stats.tallies import Tally


class Metric(NamedTuple):
    name: str
    type: str
    labels: tuple[str, ...]  # beside `rank`
    help: str
    buckets: tuple[int, ...] = ()  # in microseconds


# Label values come in the order of the metric's labels. A label or a value that is None is left out.
Sample = Tuple[Metric, Sequence[Optional[str]], Union[float, Histogram, None]]


class Family:
    """Metrics that come from the same part of a snapshot, and the function that gives their samples."""

    def __init__(self) -> None:
        self.metrics: list[Metric] = []
        self.samples: Callable[[Snapshot], Iterable[Sample]]

    def metric(self, name: str, labels: str, help_text: str, buckets: tuple[int, ...] = ()) -> Metric:
        self.metrics.append(define(name, labels.split(), help_text, buckets))
        return self.metrics[-1]

    def sampled_by(self, samples: Callable[[Snapshot], Iterable[Sample]]) -> Callable[[Snapshot], Iterable[Sample]]:
        self.samples = samples
        return samples


def define(name: str, labels: Iterable[str], help_text: str, buckets: tuple[int, ...] = ()) -> Metric:
    kind = "histogram" if buckets else "counter" if name.endswith("_total") else "gauge"
    return Metric(f"mxnet_{name}", kind, tuple(labels), help_text, buckets)


def tally_samples(calls: Metric, seconds: Metric, labels: Sequence[str], tally: Tally) -> Iterator[Sample]:
    yield calls, labels, tally.calls
    yield seconds, labels, tally.seconds
