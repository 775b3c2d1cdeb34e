"""The body of a scrape. The library writes it, but where a job pays for the time we write the lines of the series."""

from __future__ import annotations

from functools import lru_cache
from typing import Iterator, Mapping

from prometheus_client.exposition import choose_encoder
from prometheus_client.utils import floatToGoString

from ..analysis.stats.histogram import Histogram
from .collector import MetricsCollector, Series, bucket_labels
from .families.operators import DURATIONS
from .family import Metric

# The library takes about 15 µs a series, and each histogram is 17 of them. docs/benchmarks.md has the measurement.
MOST_HISTOGRAMS_FOR_THE_LIBRARY = 10


def exposition(gathered: Mapping[Metric, Series], accept: str, job_pays: bool) -> tuple[str, Iterator[bytes]]:
    """The content type, and the body in pieces."""
    encode, content_type = choose_encoder(accept)

    def pieces() -> Iterator[bytes]:
        if not job_pays or len(gathered.get(DURATIONS, ())) <= MOST_HISTOGRAMS_FOR_THE_LIBRARY:
            yield encode(MetricsCollector(lambda: gathered))
            return
        ending = _without_series(None, accept)  # OpenMetrics has one
        for metric, series in gathered.items():
            header = _without_series(metric, accept)
            yield header[: len(header) - len(ending)]
            yield from _lines(metric, series)
        yield ending

    return content_type, pieces()


@lru_cache(maxsize=512)
def _without_series(metric: Metric | None, accept: str) -> bytes:
    return choose_encoder(accept)[0](MetricsCollector(lambda: {metric: []} if metric else {}))


def _lines(metric: Metric, series: Series) -> Iterator[bytes]:
    buckets = "".join(f'{metric.name}_bucket{{\0,le="{edge}"}} %d\n' for edge in bucket_labels(metric))
    template = f"{buckets}{metric.name}_sum{{\0}} %r\n{metric.name}_count{{\0}} %d\n"
    for labels, value in series:
        pairs = ",".join([f'{name}="{_escaped(text)}"' for name, text in sorted(labels.items())])
        if isinstance(value, Histogram):
            lines = template % (*value.cumulative(metric.buckets), value.total / 1e6, value.count)
            yield lines.replace("\0", pairs).encode()
        else:
            yield f"{metric.name}{{{pairs}}} {floatToGoString(value)}\n".encode()  # type: ignore[no-untyped-call]


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
