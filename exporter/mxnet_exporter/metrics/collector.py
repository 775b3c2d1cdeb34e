"""Our metrics as a `prometheus_client` collector."""

from __future__ import annotations

from typing import Callable, Dict, Iterable, Iterator, List, Mapping, Sequence, Tuple, Union

from prometheus_client import metrics_core
from prometheus_client.registry import Collector

from ..analysis.stats.histogram import Histogram
from ..analysis.stats.snapshot import Snapshot
from ..model.window import SourceHealth
from .families import FAMILIES
from .families.exporter import server_samples
from .family import Metric, Sample

Series = List[Tuple[Dict[str, str], Union[float, Histogram]]]  # labels and a value


def gather(
    snapshots: Iterable[Snapshot], server_sources: Mapping[str, SourceHealth], version: str
) -> dict[Metric, Series]:
    """What is unknown is left out: a value, a label, or a metric with no value at all."""
    gathered: dict[Metric, Series] = {}

    def add(samples: Iterable[Sample], rank: str | None) -> None:
        for metric, values, value in samples:
            if value is not None:
                labels = {name: text for name, text in zip(("rank", *metric.labels), (rank, *values)) if text}
                gathered.setdefault(metric, []).append((labels, value))

    for snapshot in snapshots:
        for family in FAMILIES:
            add(family.samples(snapshot), snapshot.info.rank)
    add(server_samples(server_sources, version), None)
    return gathered


def bucket_labels(metric: Metric) -> list[str]:
    return [*(repr(bound / 1e6) for bound in metric.buckets), "+Inf"]


class MetricsCollector(Collector):
    def __init__(self, gathered: Callable[[], Mapping[Metric, Series]]) -> None:
        self._gathered = gathered

    def describe(self) -> Sequence[metrics_core.Metric]:
        """Metrics come and go with the job, so a registry is told of none beforehand."""
        return []

    def collect(self) -> Iterator[metrics_core.Metric]:
        for metric, series in self._gathered().items():
            name, edges = metric.name, bucket_labels(metric)
            stem = name[: -len("_total")] if metric.type == "counter" else name
            family = metrics_core.Metric(stem, metric.help, metric.type)
            for labels, value in series:
                if isinstance(value, Histogram):
                    for edge, count in zip(edges, value.cumulative(metric.buckets)):
                        family.add_sample(f"{name}_bucket", {**labels, "le": edge}, count)
                    family.add_sample(f"{name}_sum", labels, value.total / 1e6)
                    family.add_sample(f"{name}_count", labels, value.count)
                else:
                    family.add_sample(name, labels, float(value))
            yield family
