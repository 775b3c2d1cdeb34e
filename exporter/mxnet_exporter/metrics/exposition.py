"""The body of a scrape. The library writes it, but for the histograms of a very large job."""

from __future__ import annotations

from typing import Iterator, Mapping

from prometheus_client.exposition import choose_encoder

from ..stats.histogram import Histogram
from .collector import MetricsCollector, Series, bucket_labels
from .families.operators import DURATIONS
from .family import Metric

# The library holds the GIL for about 15 µs a series, and each histogram is 17 of them. docs/benchmarks.md has the
# measurement from which this limit comes.
MOST_HISTOGRAMS_FOR_THE_LIBRARY = 150


def exposition(gathered: Mapping[Metric, Series], accept: str, beside_training: bool) -> tuple[str, Iterator[bytes]]:
    """The content type, and the body in pieces."""
    many = beside_training and len(gathered.get(DURATIONS, ())) > MOST_HISTOGRAMS_FOR_THE_LIBRARY
    encode, content_type = choose_encoder("" if many else accept)  # every client takes the plain text format

    def pieces() -> Iterator[bytes]:
        if not many:
            yield encode(MetricsCollector(lambda: gathered))
            return
        yield encode(MetricsCollector(lambda: {**_without(gathered, DURATIONS), DURATIONS: []}))
        yield from _histogram_lines(DURATIONS, gathered[DURATIONS])

    return content_type, pieces()


def _without(gathered: Mapping[Metric, Series], metric: Metric) -> dict[Metric, Series]:
    return {other: series for other, series in gathered.items() if other != metric}


def _histogram_lines(metric: Metric, series: Series) -> Iterator[bytes]:
    buckets = "".join(f'{metric.name}_bucket{{\0,le="{edge}"}} %d\n' for edge in bucket_labels(metric))
    template = f"{buckets}{metric.name}_sum{{\0}} %r\n{metric.name}_count{{\0}} %d\n"
    for labels, histogram in series:
        if isinstance(histogram, Histogram):
            lines = template % (*histogram.cumulative(metric.buckets), histogram.total / 1e6, histogram.count)
            yield lines.replace("\0", ",".join(f'{name}="{_escaped(text)}"' for name, text in labels.items())).encode()


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
