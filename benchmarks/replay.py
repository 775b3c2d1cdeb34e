"""Plays a recorded run to the detector again, with a fault planted and with or without sampling."""

import statistics
from bisect import bisect_left
from collections import Counter, defaultdict
from typing import NamedTuple, Optional

import msgspec

from mxnet_exporter.detect.detector import Detector
from mxnet_exporter.detect.judging import Judging
from mxnet_exporter.model.records import Call, Row
from mxnet_exporter.model.report import LARGER_INPUT
from mxnet_exporter.model.window import SPAN_MARK, TRAIN, Step, Window
from mxnet_exporter.probe.mxnet.schedule import Schedule
from mxnet_exporter.read.trace import TraceReader
from mxnet_exporter.spool.reader import file_chunks
from mxnet_exporter.stats.engine_steps import by_start, is_judged, mark_number

FAULT_RATIO = 10
HEALTHY_SHARE = 0.35  # of the steps, before the fault begins
TRACE_COST = 30e-6  # seconds a call, as the probe measures it in cost.py's runs


class Fault(NamedTuple):
    operator: str
    every: int = 1
    position: Optional[int] = None


class Played(NamedTuple):
    step: Step
    calls: list
    end: int
    recorded_end: int
    faulty: bool = False


class Outcome(NamedTuple):
    paged: dict  # by operator: seconds since the fault began, and faulty steps until then
    first_counted_after: float
    traced_share: float


class Recording:
    def __init__(self, spool):
        calls, steps, self.waits, self.other_waits = [], {}, [(0, 0)], []
        for path in sorted(spool.glob("run-*/*.window")):
            window = msgspec.json.decode(path.read_bytes(), type=Window)
            batches = TraceReader(window.devices).read(file_chunks(str(path.with_suffix(".trace"))))
            calls += [call for batch in batches for call in batch.calls]
            steps.update((step.mark, step) for step in window.steps)
            self.other_waits.append((window.time * 1e6, window.cpu_wait or 0.0))
            for (_, before), (time, after) in zip(window.wait_samples, window.wait_samples[1:]):
                self.waits.append((time, self.waits[-1][1] + after - before))
        self.steps, current = [], []
        for call in sorted(calls, key=by_start):
            if mark_number(call.name) in steps:
                self.steps.append(Played(steps[mark_number(call.name)], current, call.start, call.start))
                current = []
            elif is_judged(call.name):
                current.append(call)
        self.ends = [played.end for played in self.steps]
        self.played = self.steps
        self.seconds = (self.steps[-1].end - self.steps[0].end) / 1e6

    def slow_down_to(self, step_seconds):
        """The same run, as if on a machine where a step takes this long."""
        factor, origin = step_seconds * len(self.steps) / self.seconds, self.steps[0].end

        def at(time):
            return origin + round((time - origin) * factor)

        for index, (step, calls, end, _, _) in enumerate(self.steps):
            calls = [Call(at(call.start), round(call.duration * factor), call.name, call.device) for call in calls]
            self.steps[index] = Played(
                msgspec.structs.replace(step, seconds=step.seconds * factor), calls, at(end), at(end)
            )
        self.ends = [played.end for played in self.steps]
        self.waits = [(at(time), round(waited * factor)) for time, waited in self.waits]
        self.other_waits = [(at(time), wait * factor) for time, wait in self.other_waits]

    def usual_costs(self):
        """Per operator, the median of each of its calls in a training step."""
        seen = defaultdict(list)
        for played in self.steps[20:]:
            durations = defaultdict(list)
            for call in played.calls if played.step.phase == TRAIN else ():
                durations[call.name].append(call.duration)
            for name, values in durations.items():
                seen[name].append(values)
        costs = {}
        for name, rows in seen.items():
            count, often = Counter(map(len, rows)).most_common(1)[0]
            if often > len(self.steps) / 2:
                costs[name] = [statistics.median(column) for column in zip(*(r for r in rows if len(r) == count))]
        return costs

    def waits_between(self, first, last, apart):
        """The recorded scheduler waits from one step's end to another's, as the probe would have sampled them."""
        start, end = first.recorded_end, last.recorded_end
        others = self.other_waits[bisect_left(self.other_waits, (start,)) : bisect_left(self.other_waits, (end,)) + 1]
        chosen = self.waits[max(bisect_left(self.waits, (start,)) - 1, 1) : bisect_left(self.waits, (end,)) + 1]
        samples = []
        for time, waited in chosen:
            time += self.delay_at(time)
            if not samples or time - samples[-1][0] >= apart or waited == chosen[-1][1]:
                samples.append((time, waited))
        return sum(wait for _, wait in others), samples

    def delay_at(self, time):
        played = self.played[max(bisect_left(self.ends, time) - 1, 0)]
        return played.end - played.recorded_end

    def with_fault(self, fault):
        first, delay, played = int(len(self.steps) * HEALTHY_SHARE), 0, []
        for index, (step, calls, end, _, _) in enumerate(self.steps):
            faulty = bool(fault) and index >= first and (index - first) % fault.every == 0
            moved, position, before = [], 0, delay
            for call in calls:
                extra = 0
                if faulty and call.name == fault.operator:
                    extra = (FAULT_RATIO - 1) * call.duration * (fault.position in (None, position))
                    position += 1
                moved.append(
                    Call(call.start + delay, call.duration + extra, call.name, call.device) if delay or extra else call
                )
                delay += extra
            step = msgspec.structs.replace(step, seconds=step.seconds + (delay - before) / 1e6)
            played.append(Played(step, moved, end + delay, end, faulty))
        self.played = played
        return played


def replay(recording, fault, sampled, until_named=False):
    steps = recording.with_fault(fault)
    detector = Detector.create()
    judging, schedule = Judging(detector), Schedule("auto" if sampled else "full", 0.01, 1.0)
    origin = now = steps[0].end
    onset = next((played.end for played in steps if played.faulty), origin)
    paged, first_counted, faulty_steps, traced, total = {}, float("inf"), 0, 0, 0
    index, carried = 1, 0  # calls of steps[index] that the last window took
    while index < len(steps) and not (until_named and fault.operator in paged):
        plan = schedule.plan(detector.wants_trace())
        now += plan.seconds * 1e6
        calls, ended, first = [], [], steps[index - 1]
        while index < len(steps):
            played = steps[index]
            done = [call for call in played.calls[carried:] if call.start + call.duration <= now]
            calls += done
            if played.end > now:
                carried += len(done)
                break
            calls.append(Call(played.end, 1, f"{SPAN_MARK}{played.step.mark}", "cpu/0"))
            ended.append(played.step)
            faulty_steps += played.faulty
            index, carried = index + 1, 0
        window = Window(1, None, 0, now / 1e6, (now - origin) / 1e6, plan.seconds, "running")
        window.traced, window.steps = plan.trace, ended
        last = steps[min(index, len(steps) - 1)]
        window.cpu_wait, window.wait_samples = recording.waits_between(first, last, 10_000 if plan.trace else 50_000)
        marks = [f"{SPAN_MARK}{step.mark}" for step in ended]
        judging.learn_steps(ended)
        judging.add(window, [] if plan.trace else table_of(calls), marks, calls if plan.trace else [])
        schedule.observe(
            plan.seconds, plan.seconds, len(calls), len(ended), TRACE_COST * len(calls) if plan.trace else None
        )
        traced, total = traced + len(calls) * plan.trace, total + len(calls)
        if fault and fault.operator in detector.slow_calls:
            first_counted = min(first_counted, faulty_steps)
        for verdict in detector.verdicts():
            if verdict.pattern != LARGER_INPUT:
                paged.setdefault(
                    verdict.excess.operator, (round((now - onset) / 1e6, 1), faulty_steps, verdict.pattern)
                )
    return Outcome(paged, first_counted, traced / total)


def table_of(calls):
    durations = defaultdict(list)
    for call in calls:
        durations[call.name].append(call.duration / 1e6)
    return [
        Row("operator", name, len(values), sum(values), min(values), max(values)) for name, values in durations.items()
    ]
