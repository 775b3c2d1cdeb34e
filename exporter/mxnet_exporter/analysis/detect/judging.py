"""Feeds the detector from windows, traced or not, with the steps that each one's calls belong to."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import Iterable, List, Tuple

from ...model.records import Call, Row
from ...model.window import Step, Window
from ..stats.engine_steps import EngineStep, MarkedSteps, is_judged, mark_number
from ..stats.tallies import Tally, add_to
from .detector import Detector

Samples = List[Tuple[int, int]]
_MOST_STEPS = 20_000


class Judging:
    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self._marked = MarkedSteps()
        self.compared_steps = 0  # those in which most calls had a baseline
        self._steps: dict[int, Step] = {}  # by number
        self._new: list[Step] = []
        self._last_mark = 0  # here and below, a mark is known by the number of the last step before it
        self._waits: list[tuple[float, Samples]] = []  # of this window and the one before
        # Untraced calls wait here for the next mark: until then their step's shape may be unknown.
        self._held: dict[str, Tally] = {}
        self._held_after = 0
        self._held_wait = 0.0

    def forget_calls(self) -> None:
        """After a lost window, a pause in recording or a jump of the clock."""
        self._marked.interrupt()
        self._marked.loose.clear()
        self._held, self._held_wait = {}, 0.0

    def learn_steps(self, window: Window) -> None:
        """A window's calls can be added once their steps are known, which may be some windows later."""
        self.detector.note(window.steps, window.elapsed)
        self._new = [*self._new, *window.steps][-_MOST_STEPS:]

    def add(self, window: Window, rows: Iterable[Row], marks: Iterable[str], calls: list[Call]) -> list[EngineStep]:
        """`rows` are of the calls that were not traced. In a window that is partly traced, those came first."""
        self._steps.update((step.number, step) for step in self._new)
        self._new = []
        by_mark = {step.mark: step for step in self._steps.values()}
        known = sorted(by_mark)
        places = {bisect_right(known, mark) for mark in filter(None, map(mark_number, marks))}
        numbers = sorted(by_mark[known[place - 1]].number for place in places if place)
        self._waits = [*self._waits[-1:], (window.cpu_wait or 0.0, window.wait_samples)]
        if window.partly_traced or not window.traced:
            self._marked.interrupt()
        whole = list(self._marked.split(calls, by_mark)) if window.traced else []
        if not self._held:
            self._held_after = self._last_mark
        cpu_wait = max(elsewhere + _longest_wait(samples) for elsewhere, samples in self._waits)
        for call in self._marked.loose:
            self._hold(call.name, 1, call.duration / 1e6, call.duration / 1e6, cpu_wait)
        self._marked.loose.clear()
        for row in rows if window.traced else ():
            self._hold(row.name, row.count, row.total, row.longest, cpu_wait)
        if numbers and self._held:
            gaps = window.traced and numbers[-1] - numbers[0] >= len(numbers)
            self._judge_held(numbers[-1] if gaps else numbers[0], window)
        if not window.traced:
            if not self._held:
                self._held_after = self._last_mark
            for row in rows:
                self._hold(row.name, row.count, row.total, row.longest, cpu_wait)
            if window.calls_sampled and numbers:  # no later mark is to come
                self._held_after = numbers[0]
                self._judge_held(numbers[-1], window)
        starved = starved_share(window)
        for step_run in whole:
            before = self.detector.judged_calls
            self.detector.judge_step(step_run._replace(starved=starved), window.elapsed, self._wait_during(step_run))
            self.compared_steps += 2 * (self.detector.judged_calls - before) > sum(
                is_judged(call.name) for call in step_run.calls
            )
        self._last_mark = max([self._last_mark, *numbers[-1:]])
        self._drop_old_steps()
        return whole

    def _hold(self, name: str, calls: int, seconds: float, longest: float, cpu_wait: float) -> None:
        if is_judged(name):
            add_to(self._held, name, calls, seconds, longest)
            self._held_wait = max(self._held_wait, cpu_wait)

    def _judge_held(self, next_mark: int, window: Window) -> None:
        # One more step on each side: an operator that needs no weights may run early.
        first = max(self._held_after, next_mark - _MOST_STEPS)
        steps = [self._steps[number] for number in range(first, next_mark + 2) if number in self._steps]
        if steps and steps[0].number <= self._held_after + 1:
            self.detector.judge_untraced(self._held, steps, window.elapsed, self._held_wait, starved_share(window))
        self._held, self._held_wait = {}, 0.0

    def _wait_during(self, step: EngineStep) -> float:
        start, end = step.calls[0].start if step.calls else step.end, step.end
        return sum(
            _wait_between(samples, start, end) + elsewhere
            for elsewhere, samples in self._waits
            if not samples or (samples[0][0] <= end and start <= samples[-1][0])
        )

    def _drop_old_steps(self) -> None:
        keep_from = self._held_after if self._held else self._last_mark
        excess = len(self._steps) - _MOST_STEPS
        old = [number for index, number in enumerate(self._steps) if number < keep_from or index < excess]
        for number in old:
            del self._steps[number]


def starved_share(window: Window) -> float:
    """Of the time, for which the busiest thread of the engine had no core."""
    samples = window.wait_samples
    seconds = samples[-1][0] - samples[0][0] if samples else 0
    return min((samples[-1][1] - samples[0][1]) / seconds, 0.95) if seconds > 0 else 0.0


def _wait_between(samples: Samples, start: int, end: int) -> float:
    if not samples:
        return 0.0
    first = max(bisect_left(samples, (start, 0)) - 1, 0)
    last = min(bisect_left(samples, (end, 0)), len(samples) - 1)
    return (samples[last][1] - samples[first][1]) / 1e6


def _longest_wait(samples: Samples) -> float:
    """The most that one call, at an unknown time, can have waited."""
    later = samples[2:] or samples[1:]
    return max((after[1] - before[1] for before, after in zip(samples, later)), default=0) / 1e6
