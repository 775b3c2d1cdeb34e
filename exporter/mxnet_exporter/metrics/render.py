"""The text of a scrape."""

from __future__ import annotations

import io
from functools import lru_cache
from typing import Any, Iterable, Mapping, Sequence

from prometheus_client.exposition import generate_latest
from prometheus_client.metrics_core import Metric

from ..health import Source
from ..pacing import breathe, paced
from ..stats.histogram import OPERATOR_BUCKETS, STEP_BUCKETS, Histogram
from ..stats.run import Run
from .catalog import CATALOG, Definition
from .samples import Sample, samples_of, source_samples

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def render(runs: Sequence[Run], own_sources: Mapping[str, Source], version: str) -> bytes:
    """The library writes only the headers: its sample lines take several times as long as these."""
    families: dict[str, list[bytes]] = {}

    def add(samples: Iterable[Sample], rank: str | None) -> None:
        for short_name, values, value in paced(samples):
            definition = CATALOG.get("mxnet_" + short_name)  # a newer trainer may send more than we know
            if definition and value is not None:
                families.setdefault(definition.name, []).append(_line(definition, (rank, *values), value))

    def add_histogram(name: str, values: Sequence[str], histogram: Histogram, bounds: tuple[int, ...]) -> None:
        figures = (*histogram.cumulative(bounds), histogram.total / 1e6, histogram.count)
        lines = (_template(name, bounds) % figures).replace("\0", _labels(CATALOG[name], values))
        families.setdefault(name, []).append(lines.encode())

    for run in runs:
        with run.lock:
            rank = run.info.rank
            add(samples_of(run), rank)
            for name, by_device in run.totals.latencies.items():
                for device, histogram in by_device.items():
                    add_histogram("mxnet_operator_duration_seconds", (rank, name, device), histogram, OPERATOR_BUCKETS)
                breathe()
            for name, phase in run.totals.phases.items():
                add_histogram("mxnet_step_duration_seconds", (rank, name), phase.durations, STEP_BUCKETS)
    add([("exporter_build_info", (version,), 1)], None)
    add(source_samples({name: source.health() for name, source in own_sources.items()}), None)
    body = io.BytesIO()  # not one join: touching megabytes of new memory takes milliseconds
    for name, lines in families.items():
        body.write(_header(name))
        body.writelines(paced(lines))
    return body.getvalue()


class _One:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric

    def collect(self) -> Any:
        return [self._metric]


@lru_cache(maxsize=None)
def _header(name: str) -> bytes:
    definition = CATALOG[name]
    stem = name[: -len("_total")] if definition.type == "counter" else name
    return generate_latest(_One(Metric(stem, definition.help, definition.type)))


def _line(definition: Definition, values: Sequence[str | None], value: float) -> bytes:
    labels = _labels(definition, values)
    series = f"{definition.name}{{{labels}}}" if labels else definition.name
    return f"{series} {float(value)!r}\n".encode()


def _labels(definition: Definition, values: Sequence[str | None]) -> str:
    return ",".join([f'{name}="{_escaped(text)}"' for name, text in zip(("rank", *definition.labels), values) if text])


@lru_cache(maxsize=None)
def _template(name: str, bounds: tuple[int, ...]) -> str:
    edges = [*(repr(bound / 1e6) for bound in bounds), "+Inf"]
    buckets = "".join(f'{name}_bucket{{\0,le="{edge}"}} %d\n' for edge in edges)
    return f"{buckets}{name}_sum{{\0}} %r\n{name}_count{{\0}} %d\n"


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
