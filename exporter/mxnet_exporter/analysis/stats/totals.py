"""The one aggregator, for a live job and for saved files. A sidecar stores it, so new fields need defaults."""

from __future__ import annotations

import copy
from collections import defaultdict
from itertools import groupby
from operator import itemgetter
from typing import Dict, Iterable, Optional, Sequence, Tuple

from msgspec import Struct, structs

from ...model.copies import Reasons
from ...model.kinds import COMPUTE, COPY, OTHER, copy_direction, kind_of, live_name
from ...model.peak import TrailingPeak
from ...model.records import API_SECTION, OPERATOR_SECTIONS, Call, MemoryRow, Row
from ...model.report import Diagnosis, Exhaustion, HotLine
from ...model.vitals import DATA, Spent, Vitals
from ...model.window import MOST_MODELS, OWN_PREFIX, TRAIN, Step, Window
from .histogram import NO_DURATIONS, Histogram
from .tallies import Tally, add_to
from .typical import StepTimes
from .usage import BusyTime, LiveMemory, MemoryCurve


class PhaseTotals(Struct):
    durations: Histogram
    samples: Optional[int] = None
    parts: Dict[str, float] = {}
    split: Dict[str, float] = {}  # all its time, by part; `parts` has only what was timed
    data_wait: Optional[float] = None  # in a checkpoint of release 0.1 only

    def __post_init__(self) -> None:
        if self.data_wait is not None:
            self.parts[DATA], self.data_wait = self.data_wait, None

    def plus(self, steps: Sequence[Step]) -> PhaseTotals:
        known = [step.samples for step in steps if step.samples is not None]
        parts = dict(self.parts)
        for step in steps:
            for part, seconds in step.parts.items():
                parts[part] = parts.get(part, 0.0) + seconds
        durations = self.durations.plus(Histogram.of([round(step.seconds * 1e6) for step in steps]))
        return PhaseTotals(durations, (self.samples or 0) + sum(known) if known else self.samples, parts, self.split)

    @property
    def data_seconds(self) -> float | None:
        """None until a loader has been timed, or seen in a sample."""
        timed, seen = self.parts.get(DATA), self.split.get(DATA)
        return timed if seen is None else max(timed or 0.0, seen)

    def lengthened(self, seconds: float) -> PhaseTotals:
        total = max(self.durations.total + round(seconds * 1e6), 0)
        return structs.replace(self, durations=structs.replace(self.durations, total=total))


class ModelTotals(Struct, frozen=True):
    durations: Histogram
    samples: Optional[int] = None


class Totals(Struct):
    operators: Dict[str, Tally] = {}
    latencies: Dict[str, Dict[str, Histogram]] = {}  # of the timed or traced calls: by operator, then device
    c_api: Dict[str, Tally] = {}
    ranges: Dict[str, Dict[str, Tally]] = {}  # by domain, then name
    phases: Dict[str, PhaseTotals] = {}
    memory: Dict[str, LiveMemory] = {}
    curves: Dict[str, MemoryCurve] = {}
    busy: Dict[str, BusyTime] = {}
    recorded_seconds: float = 0.0
    traced_seconds: float = 0.0
    traced_calls: int = 0
    folded_calls: int = 0
    lost_windows: int = 0
    damaged_events: int = 0
    untimed_calls: int = 0
    accepted_baselines: int = 0
    models: Dict[str, ModelTotals] = {}
    inference_seconds: float = 0.0
    has_served: bool = False
    was_sampled: bool = False  # by release 0.2, so the operators lack calls
    out_of_memory: Optional[Exhaustion] = None  # the latest
    diagnoses: Tuple[Diagnosis, ...] = ()  # that stand, for whoever reads the checkpoint of a run that has ended
    overlaps: Dict[str, BusyTime] = {}  # of all devices, by kind and by direction; only where copies were traced
    hot_lines: Tuple[HotLine, ...] = ()
    page_fault_share: Optional[float] = None  # this and the last are recent
    step_times: Dict[str, StepTimes] = {}  # by phase
    starved: Tuple[float, float] = (0.0, 0.0)  # seconds without a core, and those in which that was known
    # Of the processes that had this rank before:
    earlier_seconds: float = 0.0
    earlier_copy_bytes: Dict[str, int] = {}
    earlier_copy_reasons: Reasons = {}

    @property
    def calls(self) -> int:
        return sum(tally.calls for tally in self.operators.values())

    @property
    def steps_and_inferences(self) -> int:
        steps = sum(phase.durations.count for phase in self.phases.values())
        return steps + sum(model.durations.count for model in self.models.values())

    def copy(self) -> Totals:
        """One that later additions do not change. Tallies, histograms and phases are only ever replaced."""
        return structs.replace(
            self,
            operators=dict(self.operators),
            latencies={name: dict(by_device) for name, by_device in self.latencies.items()},
            c_api=dict(self.c_api),
            ranges={domain: dict(tallies) for domain, tallies in self.ranges.items()},
            phases=dict(self.phases),
            models=dict(self.models),
            step_times=dict(self.step_times),
            memory={device: structs.replace(one, trailing=TrailingPeak()) for device, one in self.memory.items()},
            curves={device: copy.copy(curve) for device, curve in self.curves.items()},
            overlaps={key: copy.copy(busy) for key, busy in self.overlaps.items()},
            busy={device: copy.copy(busy) for device, busy in self.busy.items()},
        )

    def add_rows(self, rows: Iterable[Row], window: Window) -> tuple[list[Row], list[str]]:
        """Returns the operators' rows under their label values, and the names of our own marks."""
        operators, marks = [], []
        limit = window.run.max_names
        counters = {(counter.domain, counter.name) for counter in window.user_counters}
        for row in rows:
            if row.name.startswith(OWN_PREFIX):
                marks.append(row.name)
                continue
            if window.clock_jump and row.longest > abs(window.clock_jump) / 2:
                self.untimed_calls += row.count
                row.total = row.longest = 0.0
            if row.section in OPERATOR_SECTIONS:
                row.name = live_name(row.name)
                self._add(self.operators, row, len(self.operators) < limit)
                operators.append(row)
            elif row.section == API_SECTION:
                if not row.name.startswith("MXNet C API"):  # counters, which the table prints as times
                    self._add(self.c_api, row, len(self.c_api) < limit)
            elif window.run.user_ranges and (row.section, row.name) not in counters:
                self.add_range(row, limit)
        return operators, marks

    def add_range(self, row: Row, limit: int) -> None:
        domain = row.section.split(",frame")[0]
        room = row.name in self.ranges.get(domain, ()) or sum(map(len, self.ranges.values())) < limit
        self._add(self.ranges.setdefault(domain if room or domain in self.ranges else OTHER, {}), row, room)

    def _add(self, tallies: dict[str, Tally], row: Row, room: bool) -> None:
        if row.name == OTHER or not (room or row.name in tallies):  # the timer's own table may be full too
            row.name = OTHER
            self.folded_calls += row.count
        add_to(tallies, row.name, row.count, row.total, row.longest)

    def name_as_in_rows(self, calls: Iterable[Call]) -> None:
        """Renames traced calls to the label values that their rows got."""
        known = self.operators
        for call in calls:
            if call.name not in known and not call.name.startswith(OWN_PREFIX):
                name = live_name(call.name)
                call.name = name if name in known else OTHER

    def add_timed(self, window: Window, most_histograms: int) -> list[Row]:
        """The timer's calls, all of which are in the histograms. Returns each operator's row, under its label value."""
        rows, room = [], most_histograms - sum(map(len, self.latencies.values()))
        for one in (one for one in window.operators if one.bins):
            row = Row(OPERATOR_SECTIONS[0], live_name(one.name), one.calls, one.nanoseconds / 1e9, 0, one.longest / 1e9)
            self._add(self.operators, row, len(self.operators) - (OTHER in self.operators) < window.run.max_names)
            rows.append(row)
            histogram = Histogram.of_bins(one.bins, round(one.nanoseconds / 1000), -(-one.longest // 1000))
            room = self._add_histogram(row.name, one.device, histogram, room)
        for row in window.ranges:
            self.add_range(row, window.run.max_names)
        return rows

    def _add_histogram(self, name: str, device: str, histogram: Histogram, room: int) -> int:
        """Returns the room that is left."""
        if device not in self.latencies.get(name, ()):
            name, room = name if room > 0 else OTHER, room - 1
        by_device = self.latencies.setdefault(name, {})
        by_device[device] = by_device.get(device, NO_DURATIONS).plus(histogram)
        self.traced_calls += histogram.count
        return room

    def add_busy_time(self, calls: list[Call]) -> list[Call]:
        """Takes traced calls in order of their start. Returns those that compute or copy."""
        names = {call.name for call in calls if not call.name.startswith(OWN_PREFIX)}
        working = {name for name in names if kind_of(name) in (COMPUTE, COPY)}
        work = [call for call in calls if call.name in working]
        devices = {call.device for call in calls if call.name in names}
        for device in sorted(devices):
            own = work if len(devices) == 1 else [call for call in work if call.device == device]
            self.busy.setdefault(device, BusyTime()).add(own)
        directions = {name: way for name in working if (way := copy_direction(name))}
        for key in (COMPUTE, COPY, *set(directions.values())) if directions else ():
            alike = {name for name in working if key in (kind_of(name), directions.get(name))}
            self.overlaps.setdefault(key, BusyTime()).add([call for call in work if call.name in alike])
        return work

    def elapsed(self, key: str, summed: float) -> float | None:
        """The time in which any call of a kind or a direction ran, if they overlap as the traced ones did."""
        busy = self.overlaps.get(key)
        return summed * busy.microseconds / busy.summed if busy and busy.summed else None

    def add_calls(self, calls: list[Call], most_histograms: int) -> list[Call]:
        """As `add_busy_time`, for a trace of the profiler's, from which the histograms come too."""
        by_operator: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for call in calls:
            by_operator[call.name, call.device].append(call.duration)
        room = most_histograms - sum(map(len, self.latencies.values()))
        for (name, device), durations in by_operator.items():
            if not name.startswith(OWN_PREFIX):
                room = self._add_histogram(name, device, Histogram.of(durations), room)
        return self.add_busy_time(calls)

    def count_traced_calls(self) -> None:
        """For a source that has a trace and no table."""
        for name, by_device in self.latencies.items():
            for histogram in by_device.values():
                add_to(self.operators, name, histogram.count, histogram.total / 1e6, histogram.longest / 1e6)

    def add_memory_samples(self, device: str, samples: Sequence[tuple[int, int]]) -> None:
        self.curves.setdefault(device, MemoryCurve()).add(samples)

    def add_memory(self, now: float, rows: Iterable[MemoryRow], traced: dict[str, list[tuple[int, int]]]) -> None:
        """A window's lowest and highest values, and the samples of its trace."""
        changed = {row.device: row for row in rows}
        for device in sorted({*self.memory, *changed}):
            samples = traced.get(device)
            state = self.memory.setdefault(device, LiveMemory())
            state.advance(now, changed.get(device), samples[-1][1] if samples else None)
            if samples:
                self.add_memory_samples(device, samples)
            elif device in changed and device in self.curves:
                self.curves[device].last = None

    def add_memory_uses(self, window: Window, traced: dict[str, list[tuple[int, int]]]) -> None:
        """The timer's exact figures. The mean comes from the ends of the traced calls."""
        for use in window.memory:
            row = MemoryRow(use.device, use.used, use.peak)
            self.memory.setdefault(use.device, LiveMemory()).advance(window.elapsed, row, use.used)
            if use.device in self.curves and (window.partly_traced or not window.traced):
                self.curves[use.device].last = None
            if use.device in traced:
                self.add_memory_samples(use.device, traced[use.device])

    def add_steps(self, steps: Iterable[Step]) -> None:
        by_phase: dict[str, list[Step]] = {}
        for step in steps:
            if not step.is_request:
                by_phase.setdefault(step.phase, []).append(step)
        for name, alike in by_phase.items():
            self.phases[name] = self.phases.get(name, PhaseTotals(NO_DURATIONS)).plus(alike)

    def add_finished(self, window: Window) -> None:
        for phase, alike in groupby(window.finished, itemgetter(0)):
            self.step_times[phase] = self.step_times.get(phase, StepTimes()).plus(map(itemgetter(1), alike))
        if window.steps and window.starved_share is not None:
            self.starved = self.starved[0] + window.starved_share * window.seconds, self.starved[1] + window.seconds

    def add_spent(self, spent: Iterable[Spent], vitals: Vitals) -> None:
        """After the window's steps."""
        splits: dict[str, dict[str, float]] = {}
        for one in spent:
            if one.phase in self.phases:
                split = splits.get(one.phase) or splits.setdefault(one.phase, dict(self.phases[one.phase].split))
                split[one.use.part] = split.get(one.use.part, 0.0) + one.seconds
        for name, split in splits.items():
            self.phases[name] = structs.replace(self.phases[name], split=split)
        for sign, change in ((1, vitals.overrun), (-1, vitals.earlier_overrun)):
            if change and change.phase in self.phases:
                self.phases[change.phase] = self.phases[change.phase].lengthened(sign * change.seconds)

    def add_inferences(self, window: Window) -> None:
        """Calls that came before a job's first training step were its validation, or its warm-up."""
        trained = self.phases.get(TRAIN)
        if (
            window.version > 1
            and trained
            and trained.durations.count == sum(one.phase == TRAIN for one in window.steps)
        ):
            self.models, self.inference_seconds = (
                (self.models, self.inference_seconds) if self.has_served else ({}, 0.0)
            )
        self.has_served |= window.serving
        self.inference_seconds += window.inference_seconds
        for new in window.inferences:
            name = new.model if new.model in self.models or len(self.models) < MOST_MODELS else OTHER
            old = self.models.get(name, ModelTotals(NO_DURATIONS))
            samples = old.samples if new.samples is None else (old.samples or 0) + new.samples
            self.models[name] = ModelTotals(old.durations.plus(Histogram.of(new.microseconds)), samples)

    def handed_on(self, last: Window) -> Totals:
        """For the next process with the same rank. Counts go on, and what was this process's own begins anew."""
        totals = self.copy()
        totals.earlier_seconds, totals.earlier_copy_bytes = last.elapsed, last.copy_bytes
        totals.earlier_copy_reasons, totals.diagnoses = last.copy_reasons, ()
        totals.memory = {device: LiveMemory(run_peak=memory.run_peak) for device, memory in self.memory.items()}
        for curve in totals.curves.values():
            curve.last = None
        return totals
