"""Where the loop's time has gone lately, and how busy the engine was meanwhile."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, Optional, Sequence

from msgspec.structs import replace

from ...model import kinds
from ...model.records import Row
from ...model.timings import Timings
from ...model.vitals import DISPATCH, ENGINE, NETWORK, Helper, Place, Spent, Use
from ...model.window import Window
from .recent import IN_PYTHON, MADE_DENSE, RecentTime, Suspect
from .totals import Totals

_SHORTEST_MEMORY, _LONGEST_MEMORY = 120.0, 1800.0  # between them, a third of the run
_MOST_USES = 600
_SHORTEST_RECORDING = 0.02
_STEPS, _READS, _WORK, _EXCHANGE, _RECORDED, _REQUESTS, _GPU, _GPU_READINGS, _FREE, _CPU_READINGS, _FAULTS, _WALL = (
    range(12)
)


class Ledger:
    """All that it holds are sums, which it forgets at the same rate."""

    def __init__(self) -> None:
        self._uses: defaultdict[Use, float] = defaultdict(float)
        self._sums: defaultdict[int, float] = defaultdict(float)
        self._phases: defaultdict[str, float] = defaultdict(float)
        self._suspects: defaultdict[Suspect, float] = defaultdict(float)
        self._setups: defaultdict[tuple[str, Optional[Place]], float] = defaultdict(float)
        self._setup_seconds: defaultdict[tuple[str, Optional[Place]], float] = defaultdict(float)
        self._helpers: Sequence[Helper] = ()
        self._has_begun = self._serves = False
        self._set_up_at: dict[tuple[str, Optional[Place]], int] = {}  # the run's steps at the latest
        self._run_seconds, self._run_steps = 0.0, 0
        self._cpu_seconds: float | None = None
        self._overlap = 1.0  # busy time for each second of operators, which is less where they run side by side

    def add(self, window: Window, rows: Sequence[Row], totals: Totals) -> list[Spent]:
        """Returns the window's time, in which the waits for peers are told from those for the engine."""
        sums, vitals, self._serves = self._sums, window.vitals, window.serving
        if self._has_begun:  # the window of the first pass holds the start-up
            self._add_operators(window, rows, totals)
            self._add_calls(window.timings or Timings())
            self._add_loads(window)
        self._has_begun |= bool(vitals.has_passes or window.steps)
        warm_up, spent = vitals.spent[: vitals.warm_up], vitals.spent[vitals.warm_up :]
        spent = self._with_network(spent) if sums[_EXCHANGE] else spent
        self._run_seconds += sum(one.seconds for one in spent)
        self._run_steps += len(window.steps)
        sums[_STEPS] += len(window.steps)
        sums[_READS] += vitals.reads * self._has_begun
        sums[_REQUESTS] += window.inference_seconds * window.serving
        for one in spent:
            self._uses[one.use] += one.seconds
        for setup in vitals.setups:
            key = setup.what, setup.place
            self._setup_seconds[key] += setup.seconds * (key in self._setups)  # the first is no repeat
            self._setups[key], self._set_up_at[key] = self._setups.get(key, -1) + 1, self._run_steps
        self._helpers = vitals.helpers
        self._forget()
        return warm_up + spent

    def _add_calls(self, timings: Timings) -> None:
        for use, _, seconds in timings.gains:
            place = use.place
            self._phases[place.phase] += seconds
            if use.made_dense or place.is_python:
                how, shape = (IN_PYTHON, "") if place.is_python else (MADE_DENSE, use.made_dense)
                suspect = Suspect(how, kinds.family_of(place.operator), place.layer, shape)
                is_kept = suspect in self._suspects or len(self._suspects) < _MOST_USES
                self._suspects[suspect if is_kept else suspect._replace(layer="", shape="")] += seconds

    def _add_loads(self, window: Window) -> None:
        sums, figures = self._sums, window.process
        loads = [gpu.values.get("utilization_ratio") for gpu in window.gpus if gpu.in_use]
        if loads and None not in loads:
            sums[_GPU] += max(filter(None, loads), default=0.0) * window.seconds
            sums[_GPU_READINGS] += window.seconds
        sums[_WALL] += window.seconds
        sums[_FAULTS] += window.vitals.faulting_seconds / (window.busy_threads or 1)
        before, cores = self._cpu_seconds, figures.get("process_cpu_limit_cores")
        used = figures.get("process_cpu_seconds_total", 0.0) + figures.get("worker_cpu_seconds_total", 0.0)
        self._cpu_seconds = used if cores else None
        if cores and before is not None:
            sums[_FREE] += cores * window.seconds - (used - before)
            sums[_CPU_READINGS] += window.seconds

    def _add_operators(self, window: Window, rows: Sequence[Row], totals: Totals) -> None:
        if window.mapping or window.layer_maps:
            return
        self._sums[_RECORDED] += window.recorded_seconds
        for row in rows:
            kind = kinds.kind_of(row.name)
            if kind != kinds.BOOKKEEPING and kinds.copy_direction(row.name) != "cpu_to_cpu":  # as saving makes
                self._sums[_EXCHANGE if kind == kinds.NETWORK else _WORK] += row.total
        if window.traced and totals.busy:
            traced = sum(one.summed for one in totals.busy.values())
            self._overlap = min(max(one.microseconds for one in totals.busy.values()) / max(traced, 1), 1.0)

    @property
    def _seconds(self) -> float:
        """A server has few samples, and may have had none amid its work."""
        timed = self._sums[_REQUESTS] + sum(self._setup_seconds.values()) if self._serves else 0.0
        return max(sum(self._uses.values()), timed)

    @property
    def _busy(self) -> float | None:
        recorded = self._seconds if self._serves else self._sums[_RECORDED]
        return min(self._overlap * self._sums[_WORK] / recorded, 1.0) if recorded > _SHORTEST_RECORDING else None

    def _with_network(self, spent: list[Spent]) -> list[Spent]:
        """Of a wait, what computing cannot account for is the peers', as far as the exchange's operators lasted."""
        total, busy = sum(one.seconds for one in spent), self._busy
        waited, dispatching = (sum(one.seconds for one in spent if one.use.part == part) for part in (ENGINE, DISPATCH))
        if not waited or busy is None:
            return spent
        exchange = total * self._sums[_EXCHANGE] / self._sums[_RECORDED]
        share = max(min(waited - max(busy * total - dispatching, 0.0), exchange), 0.0) / waited
        waits = [one for one in spent if one.use.part == ENGINE]
        return [
            *(one for one in spent if one.use.part != ENGINE),
            *(replace(one, seconds=one.seconds * (1 - share)) for one in waits),
            *(Spent(one.phase, Use(NETWORK, one.use.place), one.seconds * share) for one in waits),
        ]

    def _forget(self) -> None:
        seconds, memory = self._seconds, min(max(self._run_seconds / 3, _SHORTEST_MEMORY), _LONGEST_MEMORY)
        if seconds > 1.05 * memory:
            tables: Any = self._uses, self._sums, self._phases, self._suspects, self._setups, self._setup_seconds
            for table in tables:
                table.update({key: value * memory / seconds for key, value in table.items()})
        if len(self._uses) > _MOST_USES:
            for use in sorted(self._uses, key=self._uses.__getitem__)[: _MOST_USES // 2]:
                seconds = self._uses.pop(use)
                self._uses[Use(use.part)] += seconds

    def _still_recurs(self, key: tuple[str, Place | None]) -> bool:
        """Unlike the set-up of each model of an ensemble, at the start."""
        return (self._run_steps - self._set_up_at[key]) * self._setups[key] <= 2 * self._sums[_STEPS]

    def recent(self) -> RecentTime:
        seconds, sums, work = self._seconds, self._sums, sum(self._phases.values())
        return RecentTime(
            seconds,
            sums[_STEPS],
            sums[_READS],
            {use: value / seconds for use, value in self._uses.items() if value > 0},
            self._helpers,
            self._busy,
            {phase: value / work for phase, value in self._phases.items() if work},
            {suspect: value / work for suspect, value in self._suspects.items() if work},
            {key: (count, self._setup_seconds[key]) for key, count in self._setups.items() if self._still_recurs(key)},
            sums[_FREE] / sums[_CPU_READINGS] if sums[_CPU_READINGS] else None,
            sums[_GPU] / sums[_GPU_READINGS] if sums[_GPU_READINGS] else None,
            min(sums[_FAULTS] / sums[_WALL], 1.0) if sums[_WALL] > _SHORTEST_RECORDING else None,
        )
