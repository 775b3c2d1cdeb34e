"""Which memories of a job grow, and what else grew meanwhile: its input shapes, or the engine's queue."""

from __future__ import annotations

from collections import deque
from typing import Iterator, NamedTuple, Optional

from ...model.vitals import Census, Lag, Place
from ...model.window import Window
from .trend import Rise, Trend

_MOST_SHAPES = 50_000
_SUSPECT = Rise(9.0, 10e6)
_FIRST_CENSUS_REST, _LONGEST_CENSUS_REST = 60.0, 3600.0
_LAG_READINGS = 4


class Growing(NamedTuple):
    memory: str  # HOST, WORKERS or a GPU
    held_bytes: float
    headroom_bytes: Optional[float]
    rises: list[Rise]


class Backlog(NamedTuple):
    lag: Lag
    grown_bytes: float  # since the engine fell behind


class Growth:
    def __init__(self) -> None:
        self.growing: list[Growing] = []
        self.census: Census | None = None
        self.kept_graph: Place | None = None
        self.arrays: Trend | None = None  # the memory in MXNet's arrays, where that is known
        self.backlog: Backlog | None = None
        self.wants_census = False
        self.new_shapes: deque[float] = deque(maxlen=2000)  # when each came
        self._trends: dict[str, Trend] = {}
        self.input_size = Trend()
        self._shapes: set[int] = set()
        self._census_at, self._census_rest = 0.0, _FIRST_CENSUS_REST
        self._behind: deque[int] = deque(maxlen=_LAG_READINGS)
        self._held_in_step = self._peak_behind = self._drained_behind = 0.0

    def add(self, window: Window) -> None:
        if not (self._trends or window.steps or window.inferences):  # setting up takes memory
            return
        self.growing = []
        for memory, held, headroom in _memories(window):
            trend = self._trends.get(memory) or self._trends.setdefault(memory, Trend())
            trend.add(window.elapsed, held)
            self.growing.append(Growing(memory, held, headroom, trend.rises()))
        if window.memory:
            self.arrays = self.arrays or Trend()
            self.arrays.add(window.elapsed, sum(one.used for one in window.memory))
        if window.steps:
            self.input_size.add(window.elapsed, window.steps[-1].size)
        for shape in {hash(step.shape) for step in window.steps} - self._shapes:
            self.new_shapes.append(window.elapsed)
            if len(self._shapes) < _MOST_SHAPES:
                self._shapes.add(shape)
        self._follow_lag(window)
        self._follow_census(window)

    def _follow_lag(self, window: Window) -> None:
        """A loop that waits now and then has a queue that levels off, which is healthy."""
        lag, held = window.vitals.lag, sum(one.held_bytes for one in self.growing)
        if lag is None or lag.steps < self._peak_behind / 2:
            self._drained_behind = max(self._drained_behind, self._peak_behind)
            self._held_in_step, self._peak_behind, self.backlog = held, 0, None
            return self._behind.clear()
        self._held_in_step = self._held_in_step or held
        self._peak_behind = max(self._peak_behind, lag.steps)
        if window.steps or not self._behind or lag.steps < self._behind[-1]:
            self._behind.append(lag.steps)
        steps = list(self._behind)
        is_rising = len(steps) == _LAG_READINGS and all(earlier < later for earlier, later in zip(steps, steps[1:]))
        if self.backlog or (is_rising and lag.seconds > 2 and lag.steps > max(20, 1.5 * self._drained_behind)):
            self.backlog = Backlog(lag, max(held - self._held_in_step, 0.0))

    def _follow_census(self, window: Window) -> None:
        self.census = window.vitals.census or self.census
        if window.vitals.kept_graph is not None:
            self.kept_graph = next(iter(window.vitals.kept_graph), None)
        rises = (rise for one in self.growing for rise in one.rises)
        is_suspect = any(rise.seconds >= _SUSPECT.seconds and rise.amount >= _SUSPECT.amount for rise in rises)
        if is_suspect and window.elapsed >= self._census_at and not self.backlog:
            self.wants_census, self._census_at = True, window.elapsed + self._census_rest
            self._census_rest = min(2 * self._census_rest, _LONGEST_CENSUS_REST)


def _memories(window: Window) -> Iterator[tuple[str, float, float | None]]:
    for memory, held in window.vitals.held_bytes.items():
        yield memory, held, window.process.get("process_memory_headroom_bytes")
    for gpu in window.gpus:
        total, used = gpu.values.get("memory_total_bytes"), gpu.values.get("memory_used_bytes")
        if gpu.device and gpu.in_use and total and used:
            yield gpu.device, gpu.values.get("process_memory_bytes", used), total - used
