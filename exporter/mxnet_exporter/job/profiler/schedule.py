"""When the profiler is next drained, and whether its trace is kept."""

import re
from typing import NamedTuple, Optional

from ..marks import NAME_PREFIX

_RESERVE_SECONDS = 120.0  # of budget, saved for when something looks wrong
_MOST_CALLS_AT_ONCE = 100_000  # about 100 MB of trace
_CALLS_IN_A_WINDOW = 8000
_CALLS_IN_A_STRETCH = 2000
_SECTION = re.compile(r"^(?:operator|Custom Operator)\n=+\n(?:.+\n)*", re.MULTILINE)
_COUNT = re.compile(rf"^({NAME_PREFIX})?.*?[ ](\d+)(?: +[\d.]+){{4}}$", re.MULTILINE)


def calls_in(table: str) -> int:
    """Those that are the script's, and not our marks."""
    rows = (row for section in _SECTION.findall(table) for row in _COUNT.findall(section))
    return sum(int(count) for ours, count in rows if not ours)


class Plan(NamedTuple):
    seconds: float
    trace: bool


class Schedule:
    """Half the budget pays for routine traces. The other half fills a reserve, which starts full."""

    def __init__(self, mode: str, budget: float, interval: float) -> None:
        self._mode, self._budget, self._longest = mode, budget, interval
        self._routine = 0.0
        self._reserve = budget * _RESERVE_SECONDS
        self._cost_per_call = 30e-6
        self._call_rate = 0.0
        self._step_seconds = 0.0
        self._stretch_left = 0.0
        self._from_reserve = False

    def observe(self, seconds: float, recorded: float, calls: int, steps: int, trace_cpu: Optional[float]) -> None:
        """`trace_cpu` is what the window's trace cost, if it had one."""
        earned = self._budget * seconds / 2
        self._routine += earned
        self._reserve += earned
        self._stretch_left -= seconds
        if recorded > 0:
            self._call_rate = max(calls / recorded, 0.5 * self._call_rate)
        if steps:
            self._step_seconds = seconds / steps if steps > 1 else max(seconds, 0.8 * self._step_seconds)
        elif self._step_seconds:
            self._step_seconds = min(self._step_seconds + seconds / 2, 30.0)
        if trace_cpu is not None:
            if calls >= 200:
                self._cost_per_call += 0.3 * (trace_cpu / calls - self._cost_per_call)
            routine = min(trace_cpu, max(self._routine, 0.0)) if self._from_reserve else trace_cpu
            self._routine -= routine
            self._reserve -= trace_cpu - routine
        self._reserve = min(self._reserve, self._budget * _RESERVE_SECONDS)
        self._routine = min(self._routine, 2 * self._cost(max(self._stretch_seconds(), self.interval)) + 2 * earned)

    @property
    def interval(self) -> float:
        """Shorter at high call rates: MXNet queues 2 kB for each call until it is drained."""
        return min(self._longest, max(_CALLS_IN_A_WINDOW / max(self._call_rate, 1.0), 0.05))

    def _stretch_seconds(self) -> float:
        """Long enough to hold some whole steps: the two at its edges are lost."""
        calls_per_step = max(self._call_rate * self._step_seconds, 1.0)
        return max(self._step_seconds * min(max(_CALLS_IN_A_STRETCH / calls_per_step, 4), 12), 0.05)

    def _cost(self, seconds: float) -> float:
        return seconds * self._call_rate * self._cost_per_call

    def plan(self, urgent: bool, may_trace: bool = True) -> Plan:
        if not may_trace:
            return Plan(self.interval, False)
        if self._mode == "full":
            return Plan(self.interval, True)
        if self._stretch_left < 0.01 or self._routine + self._reserve < 0:
            self._stretch_left = self._next_stretch(urgent)
        return Plan(min(self._stretch_left, self.interval), True) if self._stretch_left else Plan(self.interval, False)

    def _next_stretch(self, urgent: bool) -> float:
        self._from_reserve = urgent
        credit = self._routine + (self._reserve if urgent else min(self._reserve, 0.0))
        stretch = self._stretch_seconds()
        if credit <= 0 or credit < self._cost(stretch):
            return 0.0
        if stretch >= self.interval:
            return stretch
        # The reserve must outlast the seconds that a verdict takes.
        return (
            self.interval
            if self._cost(self.interval) <= credit / (12 if urgent else 1)
            else max(stretch, min(credit / 12 / max(self._cost(1.0), 1e-9), self.interval))
        )

    def cut_short(self, plan: Plan) -> Plan:
        """The window may hold far more calls than were planned for."""
        return plan if self._mode == "full" else plan._replace(trace=False)

    def too_much(self, seconds: float) -> bool:
        """Tracing slower than training issues calls would make each window longer than the last."""
        most = _MOST_CALLS_AT_ONCE if self._mode == "full" else 2 * _CALLS_IN_A_WINDOW
        return self._call_rate * seconds > most
