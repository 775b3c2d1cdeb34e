"""Keeps the layers of each phase up to date: their times are means over the latest few seconds of its steps."""

from __future__ import annotations

import time
from collections import Counter, deque
from typing import Callable, Iterable, Mapping

from ...model.window import LayerTimes, Step
from .assembly import Assembly
from .passes import Pass
from .sites import Sites

_FEWEST_STEPS, _FEWEST_SECONDS = 5, 2.0  # in a whole period
_SHARE_OF_A_CORE = 0.002  # so a large graph is made anew less often
_MOST_WAITING, _MOST_SHAPES = 100_000, 1000


class _Period:
    def __init__(self, now: float, follows_one: bool, lost_before: int) -> None:
        self.began, self.follows_one, self.lost_before = now, follows_one, lost_before
        self.steps = self.steps_shown = 0
        self.shapes: Counter[tuple[int, str]] = Counter()

    @property
    def has_news(self) -> bool:
        return self.steps > self.steps_shown and (self.steps >= _FEWEST_STEPS or not self.follows_one)


class Periods:
    def __init__(self, sites: Sites, earlier_steps: Mapping[str, int]) -> None:
        self.steps = dict(earlier_steps)  # so far, by phase
        self.is_spoiled = False  # its sites hold calls whose steps were lost, or the time of a suspension
        self.layers: dict[int, str] = {}  # by site
        self._sites, self._due_at = sites, 0.0
        self._waiting: deque[Step] = deque(maxlen=_MOST_WAITING)  # for the engine
        self._periods: dict[str, _Period] = {}
        self._mark: int | None = None  # of the latest step that is counted

    def add_steps(self, steps: Iterable[Step], passed: int | None, now: float) -> None:
        """`passed` is the latest mark that the engine has come to, or None if it has done all its work."""
        self._waiting += steps
        while self._waiting and (passed is None or self._waiting[0].mark <= passed):
            step = self._waiting.popleft()
            self._mark = step.mark
            if step.phase not in self._periods:
                self._periods[step.phase] = _Period(now, False, 0)
                self._periods[step.phase].steps = self.steps.get(step.phase, 0)
            period = self._periods[step.phase]
            period.steps, self.steps[step.phase] = period.steps + 1, self.steps.get(step.phase, 0) + 1
            if len(period.shapes) < _MOST_SHAPES:
                period.shapes[step.size, step.shape] += 1
        if passed is None:  # what its last step did not wait for counts too
            self._mark = None

    def graphs(self, phase_of: Callable[[Pass], str], now: float, at_once: bool) -> list[LayerTimes]:
        if self.is_spoiled:
            self._sites.read(self._mark)
            for site in self._sites.by_number.values():
                site.restart()
            lost, self.is_spoiled = self._sites.calls_without_room, False
            self._periods = {phase: _Period(now, True, lost) for phase in self.steps}
        due = [phase for phase, period in self._periods.items() if period.has_news]
        if not due or (now < self._due_at and not at_once):
            return []
        began = time.thread_time()
        self._sites.read(self._mark)
        graphs = [self._graph(phase, phase_of, now) for phase in due]
        self._due_at = now + (time.thread_time() - began) / _SHARE_OF_A_CORE
        has_lost = self._sites.calls_without_room > 0  # then an empty graph ends an old network's
        return [graph for graph in graphs if graph.nodes or has_lost]

    def _graph(self, phase: str, phase_of: Callable[[Pass], str], now: float) -> LayerTimes:
        period, by_pass = self._periods[phase], self._sites.by_pass
        sites = [site for kind, own in by_pass.items() if phase_of(kind) == phase for site in own if site.calls > 0]
        sites.sort(key=lambda site: site.number)
        _, shape = max(period.shapes, key=lambda one: (period.shapes[one], one))
        times, period.steps_shown = LayerTimes(phase, shape, period.steps), period.steps
        self.layers.update(Assembly(sites, self._sites.by_number, times).layers)
        lost = self._sites.calls_without_room
        if lost > period.lost_before:
            times.work_seconds = 0.0
        if period.steps >= _FEWEST_STEPS and (now - period.began >= _FEWEST_SECONDS or not period.follows_one):
            self._periods[phase] = _Period(now, True, lost)
            for site in sites:
                site.restart()
        return times
