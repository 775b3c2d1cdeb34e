"""Seeded property tests of what aggregates."""

import io
import math
import random
from operator import itemgetter
from typing import Tuple

import pytest

from mxnet_exporter.probe.schedule import Schedule
from mxnet_exporter.read.records import Call
from mxnet_exporter.report.time_order import TimeOrder
from mxnet_exporter.stats.histogram import OPERATOR_BUCKETS, STEP_BUCKETS, Histogram
from mxnet_exporter.stats.kinds import copy_direction, kind_of, live_name
from mxnet_exporter.stats.usage import PEAK_SECONDS, BusyTime, MemoryCurve, TrailingPeak

pytestmark = pytest.mark.fast


@pytest.mark.parametrize("seed", range(10))
def test_histograms(seed):
    rng = random.Random(seed)
    values = [int(10 ** rng.uniform(0, 8)) for _ in range(500)] + list(OPERATOR_BUCKETS + STEP_BUCKETS) + [0]
    histogram, other = Histogram(), Histogram()
    histogram.add(values[:100])
    other.add(values[100:])
    histogram.merge(other)
    assert (histogram.count, histogram.total, histogram.longest) == (len(values), sum(values), max(values))
    for bounds in (OPERATOR_BUCKETS, STEP_BUCKETS):
        assert histogram.cumulative(bounds) == [
            sum(value <= bound for value in values) for bound in (*bounds, math.inf)
        ]
    for share in (0.5, 0.9, 0.99):
        true = sorted(values)[math.ceil(share * len(values)) - 1]
        assert 1e6 * histogram.quantile(share) == pytest.approx(true, rel=0.08)


def test_10x_moves_at_least_two_buckets_from_10_microseconds_to_10_seconds():
    for duration in (10, 11, 29, 31, 999, 1000, 500_000, 1_000_000):
        assert sum(duration <= bound < 10 * duration for bound in OPERATOR_BUCKETS) >= 2


@pytest.mark.parametrize("seed", range(5))
def test_time_order_and_the_weighted_mean(seed):
    rng = random.Random(seed)
    samples = [(time, rng.randrange(10**9)) for time in rng.sample(range(10**7), 30_000)]
    order, curve, ordered = TimeOrder(io.BytesIO(), Tuple[int, int], itemgetter(0)), MemoryCurve(), []
    for thread in range(3):
        own = sorted(samples[thread::3])
        for start in range(0, len(own), 700):
            order.add(own[start : start + 700])
    for batch in order.batches():
        ordered += batch
        curve.add(batch)
    assert ordered == sorted(samples)
    area = sum(used * (later - time) for (time, used), (later, _) in zip(ordered, ordered[1:]))
    assert curve.mean == pytest.approx(area / (ordered[-1][0] - ordered[0][0]))


@pytest.mark.parametrize("seed", range(10))
def test_busy_time_and_trailing_peak(seed):
    rng = random.Random(seed)
    calls = [Call(start, rng.randrange(40), "", "") for start in sorted(rng.choices(range(2000), k=80))]
    busy, peak = BusyTime(), TrailingPeak()
    busy.add(calls[:30])
    busy.add(calls[30:])
    assert busy.microseconds == len({tick for call in calls for tick in range(call.start, call.start + call.duration)})
    for index, call in enumerate(calls):
        recent = (other.duration for other in calls[: index + 1] if other.start >= call.start - PEAK_SECONDS)
        assert peak.add(call.start, call.duration) == max(recent)


@pytest.mark.parametrize(
    ("name", "label", "kind", "direction"),
    [
        ("_copy", "_copy", "compute", None),
        ("SyncCopyGPU2CPU", "SyncCopyGPU2CPU", "copy", "gpu_to_cpu"),
        ("_copyto_GPU2GPU", "_copyto_GPU2GPU", "copy", "gpu_to_gpu"),
        ("KVStoreDistDefaultPush", "KVStoreDistDefaultPush", "network", None),
        ("ResourceParallelRandomSetSeed", "ResourceParallelRandomSetSeed", "bookkeeping", None),
        ("[dot]", "dot", "compute", None),
        ("[Convolution{name=conv0},relu{name=r}]", "(bulked)", "compute", None),
        ("Convolution,relu", "(bulked)", "compute", None),
    ],
)
def test_names(name, label, kind, direction):
    assert (live_name(name), kind_of(name), copy_direction(name)) == (label, kind, direction)


@pytest.mark.parametrize("urgent", [False, True])
@pytest.mark.parametrize(
    ("calls_a_second", "step_seconds"), [(100, 0.5), (1200, 0.2), (8000, 0.002), (50_000, 0.05), (5000, 3)]
)
def test_the_budget_is_kept_at_any_call_rate(calls_a_second, step_seconds, urgent):
    schedule, now, spent, traced = Schedule("auto", 0.01, 1.0), 0.0, 0.0, 0.0
    while now < 3600:
        plan = schedule.plan(urgent)
        calls = round(calls_a_second * plan.seconds)
        steps = int((now + plan.seconds) / step_seconds) - int(now / step_seconds)
        cost = 40e-6 * calls if plan.trace else None
        schedule.observe(plan.seconds, plan.seconds, calls, steps, cost)
        now, spent, traced = now + plan.seconds, spent + (cost or 0), traced + plan.seconds * plan.trace
    assert spent <= 0.01 * now + 3
    assert traced > 0.95 * now if calls_a_second == 100 else spent > 0.004 * now
