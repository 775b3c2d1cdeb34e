"""The text of a scrape."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Iterable, Iterator, Mapping, Sequence

from prometheus_client.exposition import generate_latest
from prometheus_client.metrics_core import Metric

from ..health import Source
from ..pacing import breathe, paced
from ..stats.histogram import OPERATOR_BUCKETS, STEP_BUCKETS, Histogram
from ..stats.run import Run
from .catalog import CATALOG, Definition
from .samples import Sample, samples_of, source_samples

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SAMPLES_AT_ONCE = 100  # the library holds the GIL for as long as it renders


def render(runs: Sequence[Run], own_sources: Mapping[str, Source], version: str) -> bytes:
    families: dict[str, list[tuple[dict[str, str], float]]] = {}

    def add(samples: Iterable[Sample], rank: str | None) -> None:
        for short_name, values, value in paced(samples):
            definition = CATALOG.get("mxnet_" + short_name)  # a newer trainer may send more than we know
            if definition and value is not None:
                labels = {name: text for name, text in zip(("rank", *definition.labels), (rank, *values)) if text}
                families.setdefault(definition.name, []).append((labels, value))

    operators, steps = CATALOG["mxnet_operator_duration_seconds"], CATALOG["mxnet_step_duration_seconds"]
    histograms: dict[Definition, list[bytes]] = {operators: [], steps: []}
    for run in runs:
        with run.lock:
            rank = run.info.rank
            add(samples_of(run), rank)
            for name, by_device in run.totals.latencies.items():
                for device, histogram in by_device.items():
                    histograms[operators].append(
                        _histogram(operators, (rank, name, device), histogram, OPERATOR_BUCKETS)
                    )
                breathe()
            for name, phase in run.totals.phases.items():
                histograms[steps].append(_histogram(steps, (rank, name), phase.durations, STEP_BUCKETS))
    add([("exporter_build_info", (version,), 1)], None)
    add(source_samples({name: source.health() for name, source in own_sources.items()}), None)
    parts = [part for name, samples in families.items() for part in _family(CATALOG[name], samples)]
    for definition, series in histograms.items():
        if series:
            parts += [generate_latest(_One(Metric(definition.name, definition.help, definition.type))), *series]
    return b"".join(parts)


class _One:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric

    def collect(self) -> Any:
        return [self._metric]


def _family(definition: Definition, samples: Sequence[tuple[dict[str, str], float]]) -> Iterator[bytes]:
    stem = definition.name[: -len("_total")] if definition.type == "counter" else definition.name
    for start in range(0, len(samples), _SAMPLES_AT_ONCE):
        breathe()
        metric = Metric(stem, definition.help, definition.type)
        for labels, value in samples[start : start + _SAMPLES_AT_ONCE]:
            metric.add_sample(definition.name, labels, value)
        text = generate_latest(_One(metric))
        yield text.split(b"\n", 2)[2] if start else text  # HELP and TYPE come once


def _histogram(definition: Definition, values: Sequence[str], histogram: Histogram, bounds: tuple[int, ...]) -> bytes:
    """Not through the library, which takes 300 ms for 1,600 histograms."""
    labels = ",".join(f'{name}="{_escaped(text)}"' for name, text in zip(("rank", *definition.labels), values) if text)
    figures = (*histogram.cumulative(bounds), histogram.total / 1e6, histogram.count)
    return (_template(definition.name, bounds) % figures).replace("\0", labels).encode()


@lru_cache(maxsize=None)
def _template(name: str, bounds: tuple[int, ...]) -> str:
    edges = [*(repr(bound / 1e6) for bound in bounds), "+Inf"]
    buckets = "".join(f'{name}_bucket{{\0,le="{edge}"}} %d\n' for edge in edges)
    return f"{buckets}{name}_sum{{\0}} %r\n{name}_count{{\0}} %d\n"


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
