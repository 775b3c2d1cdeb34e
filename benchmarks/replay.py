"""Plays a recorded run to the detector, a second at a time, with as many single calls as the timer's budget gives."""

import itertools
from collections import defaultdict
from typing import NamedTuple

from msgspec import structs

from faults import is_about, planter
from mxnet_exporter.analysis.detect.detector import Detector
from mxnet_exporter.analysis.detect.judging import Judging
from mxnet_exporter.analysis.live.counting import untraced_rows
from mxnet_exporter.analysis.tape.ring import CallBudget
from mxnet_exporter.model.records import Call, Row
from mxnet_exporter.model.report import INTERMITTENT, LARGER_INPUT
from mxnet_exporter.model.window import STEP_MARK, Window

AFTERMATH = 60  # seconds for which a replay goes on, once its fault is named, to see any second verdict
FIRST_WINDOW = 0.1  # seconds of steps, since a job spends most of its first window starting
WARM_UP = 10  # recorded steps that are played only once


class Outcome(NamedTuple):
    verdicts: dict  # by operator and device: seconds since the fault began, faulty steps until then, and the pattern
    first_counted_after: float  # faulty steps
    traced_share: float  # of the steps
    echoes: set  # spikes that got a verdict only because each lap repeats the recording's real stalls


class Player:
    def __init__(self, recording, fault, onset):
        self.recording, self.fault, self.onset = recording, fault, onset
        self.planted = fault and planter(recording, fault)
        self.indices = itertools.chain(range(WARM_UP), itertools.cycle(range(WARM_UP, len(recording.steps))))
        self.now = self.number = self.steps_since_onset = self.faulty_steps = 0
        self.began = None

    def play(self, seconds):
        """Each step comes with its start."""
        played, end = [], self.now + 1e6 * seconds
        while self.now < end:
            index = self.index = next(self.indices)
            one = self.recording.steps[index]
            if self.fault and self.now >= 1e6 * self.onset:
                self.began = self.began or self.now
                if not self.steps_since_onset % self.fault.every:
                    one, self.faulty_steps = self.planted(index), self.faulty_steps + 1
                self.steps_since_onset += 1
            self.number += 1
            played.append((self.now, structs.replace(one.step, number=self.number, mark=self.number), one))
            self.now += one.length
        return played

    def calls(self, played):
        kinds, calls = self.recording.kinds, []
        for began, step, one in played:
            squeeze = min((one.length - 2) / (sum(one.durations) + 1), 1.0)
            starts = one.starts or (int(squeeze * sum_) for sum_ in itertools.accumulate([0, *one.durations]))
            for kind, start, duration in zip(one.kinds, starts, one.durations):
                calls.append(Call(began + min(max(start, 0) + 1, one.length - 1), duration, *kinds[kind]))
            calls.append(Call(began + one.length, 1, f"{STEP_MARK}{step.number}", "cpu/0"))
        return calls

    def rows(self, played):
        by_name = defaultdict(list)
        for _, _, one in played:
            for kind, duration in zip(one.kinds, one.durations):
                by_name[self.recording.kinds[kind][0]].append(duration)
        return [Row("operator", name, len(each), sum(each) / 1e6, 0, max(each) / 1e6) for name, each in by_name.items()]

    def wait_samples(self, played):
        """A window ends with a reading, which here is the next one that was recorded."""
        samples, later = [(played[0][0], 0)], self.recording.steps[self.index + 1 : self.index + 50]
        for began, _, one in played:
            samples += ((began + moment, samples[-1][1] + waited) for moment, waited in one.waits)
        return [*samples, (self.now, samples[-1][1] + next((one.waits[0][1] for one in later if one.waits), 0))]


def replay(recording, fault=None, onset=60, seconds=300, echoes=()):
    """`echoes` are those of the replay without a fault. They count neither for the detector nor against it."""
    player, detector, budget = Player(recording, fault, onset), Detector.create(), CallBudget()
    judging, outcome, traced_steps, end = Judging(detector), Outcome({}, float("inf"), 0.0, set()), 0, onset + seconds
    while player.now < 1e6 * end:
        began = player.now
        played = player.play(1.0 if began else FIRST_WINDOW)
        length, steps = (player.now - began) / 1e6, [step for _, step, _ in played]
        count = sum(len(one.kinds) + 1 for *_, one in played)
        granted = budget.grant(count, len(steps), length, detector.wants_trace())
        window = Window(1, None, 0, player.now / 1e6, player.now / 1e6, length, "running", recorded_seconds=length)
        window.steps, window.traced, window.partly_traced = steps, granted > 0, 0 < granted < count
        window.cpu_wait, window.wait_samples = sum(one.other_wait for *_, one in played), player.wait_samples(played)
        calls = player.calls(played[-(granted * len(played) // count + 2) :])[-granted:] if granted else []
        marks = [*(call.name for call in calls if call.name.startswith(STEP_MARK)), f"{STEP_MARK}{steps[-1].number}"]
        judging.learn_steps(window)
        rows = untraced_rows(player.rows(played), calls) if granted < count else []
        traced_steps += len(judging.add(window, rows, marks, calls))
        detector.expire(window.elapsed)

        if fault and fault.operator in detector.slow_calls and player.faulty_steps < outcome.first_counted_after:
            outcome = outcome._replace(first_counted_after=player.faulty_steps)
        for verdict in detector.verdicts():
            excess, delay = verdict.excess, (player.now - (player.began or 1e6 * onset)) / 1e6
            key = excess.operator, None if excess.operator else excess.device
            is_spikes = verdict.pattern == INTERMITTENT
            if is_spikes and not fault and player.number > len(recording.steps):
                outcome.echoes.add(key)
            elif verdict.pattern != LARGER_INPUT and not (is_spikes and key in echoes):
                outcome.verdicts.setdefault(key, (round(delay), player.faulty_steps, verdict.pattern))
                end = min(end, player.now / 1e6 + AFTERMATH) if fault and is_about(fault, *key) else end
    return outcome._replace(traced_share=traced_steps / player.number)
