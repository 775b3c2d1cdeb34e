"""The profile that some totals make, whatever their source."""

from __future__ import annotations

from functools import reduce
from typing import Iterator

from ...model.kinds import BOOKKEEPING, kind_of
from ...model.report import Device, Memory, Model, Operator, Phase, Profile, UserRange
from .histogram import NO_DURATIONS, Histogram
from .tallies import Tally, copies_in
from .totals import Totals

_COLD = 10  # times the mean of an operator's other calls


def profile_of(totals: Totals, source: str, form: str, seconds: float | None = None) -> Profile:
    operators = sorted(_operators(totals), key=lambda row: -row.total_seconds)
    profile = Profile(source, form, seconds, operators)
    for row in operators:
        profile.seconds_by_kind[row.kind] = profile.seconds_by_kind.get(row.kind, 0.0) + row.total_seconds
    work = sum(seconds for kind, seconds in profile.seconds_by_kind.items() if kind != BOOKKEEPING)
    for row in operators:
        row.share = row.total_seconds / work if work and row.kind != BOOKKEEPING else None
    profile.copies = copies_in((row.name, row.calls, row.total_seconds) for row in operators)
    for copy in profile.copies:
        copy.elapsed_seconds = totals.elapsed(copy.direction, copy.total_seconds or 0.0)
    elapsed = ((kind, totals.elapsed(kind, summed)) for kind, summed in profile.seconds_by_kind.items())
    profile.elapsed_by_kind = {kind: value for kind, value in elapsed if value is not None}
    profile.memory = list(_memory(totals))
    profile.devices = [
        Device(device, min(busy.microseconds / 1e6 / totals.traced_seconds, 1.0))
        for device, busy in sorted(totals.busy.items())
        if device and totals.traced_seconds
    ]
    profile.c_api = [UserRange("", name, tally.calls, tally.seconds) for name, tally in totals.c_api.items()]
    profile.ranges = [
        UserRange(domain, name, tally.calls, tally.seconds)
        for domain, tallies in totals.ranges.items()
        for name, tally in tallies.items()
    ]
    profile.ranges.sort(key=lambda item: -(item.total_seconds or 0))
    profile.phases = [
        Phase(name, phase.durations.count, phase.durations.total / 1e6, phase.samples, phase.data_seconds, phase.split)
        for name, phase in totals.phases.items()
    ]
    profile.models = [
        Model(name, times.count, times.total / 1e6, times.quantile(0.5), times.quantile(0.99), samples)
        for name, times, samples in ((name, model.durations, model.samples) for name, model in totals.models.items())
    ]
    return profile


def _operators(totals: Totals) -> Iterator[Operator]:
    """A table's totals are exact but know no device, so they are split by device only if every call was traced."""
    all_traced = totals.traced_calls == totals.calls
    for name, tally in totals.operators.items():
        by_device = totals.latencies.get(name, {})
        merged = reduce(Histogram.plus, by_device.values(), NO_DURATIONS)
        if not all_traced or merged.count != tally.calls:
            yield _row(name, None, tally, merged)
        elif len(by_device) == 1:
            yield _row(name, next(iter(by_device)), tally, merged)
        else:
            for device, one in by_device.items():
                yield _row(name, device, Tally(one.count, one.total / 1e6, one.longest / 1e6), one)


def _row(name: str, device: str | None, tally: Tally, histogram: Histogram) -> Operator:
    row = Operator(name, device or None, tally.calls, tally.seconds, kind_of(name), max_seconds=tally.longest)
    if histogram.count:
        row.p50_seconds, row.p90_seconds, row.p99_seconds = map(histogram.quantile, (0.5, 0.9, 0.99))
    return row


def _memory(totals: Totals) -> Iterator[Memory]:
    for device in {**totals.memory, **totals.curves}:
        curve, live = totals.curves.get(device), totals.memory.get(device)
        mean = None if curve is None or curve.mean is None else round(curve.mean)
        if live:
            yield Memory(device, live.run_peak, mean, live.used)
        elif curve:
            yield Memory(device, curve.peak, mean)


def distributions_of(totals: Totals) -> dict[str, list[tuple[int, int]]]:
    merged = {name: reduce(Histogram.plus, of.values(), NO_DURATIONS) for name, of in totals.latencies.items()}
    return {name: sorted(histogram.bins.items()) for name, histogram in merged.items()}


def warm_up_of(row: Operator) -> float:
    """What one cold call added to its time: the first, or the longest where the order is unknown."""
    cold = row.max_seconds if row.first_seconds is None else row.first_seconds
    if cold is None or row.calls < (5 if row.first_seconds is None else 2):
        return 0.0
    others = max(row.total_seconds - cold, 0) / (row.calls - 1)
    return cold - others if cold > _COLD * others else 0.0
