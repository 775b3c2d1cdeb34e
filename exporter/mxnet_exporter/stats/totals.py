"""A live run's counters. A sidecar stores these in its checkpoint, so new fields need defaults."""

from __future__ import annotations

from typing import Dict, Iterable, Optional

from msgspec import Struct, field

from ..pacing import paced
from ..read.records import API_SECTION, OPERATOR_SECTIONS, Call, Row
from ..window import OWN_PREFIX, Step, Window
from .histogram import Histogram
from .kinds import OTHER, live_name
from .operators import Latencies, Tally, add_calls, tally_of
from .usage import LiveMemory

_MOST_HISTOGRAMS = 4000


class PhaseTotals(Struct):
    durations: Histogram = field(default_factory=Histogram)
    samples: Optional[int] = None
    data_wait: Optional[float] = None


class Totals(Struct):
    operators: Dict[str, Tally] = {}
    latencies: Latencies = {}
    c_api: Dict[str, Tally] = {}
    ranges: Dict[str, Dict[str, Tally]] = {}  # by domain, then name
    phases: Dict[str, PhaseTotals] = {}
    memory: Dict[str, LiveMemory] = {}
    recorded_seconds: float = 0.0
    traced_calls: int = 0
    folded_calls: int = 0
    lost_windows: int = 0
    damaged_events: int = 0
    untimed_calls: int = 0
    accepted_baselines: int = 0

    def add_rows(self, rows: Iterable[Row], window: Window) -> tuple[list[Row], list[str]]:
        """Returns the operators' rows under their label values, and the names of our own marks."""
        operators, marks = [], []
        limit = window.run.max_names
        counters = {(counter.domain, counter.name) for counter in window.user_counters}
        for row in paced(rows):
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
                domain = row.section.split(",frame")[0]
                room = sum(map(len, self.ranges.values())) < limit
                self._add(self.ranges.setdefault(domain if room or domain in self.ranges else OTHER, {}), row, room)
        return operators, marks

    def _add(self, tallies: dict[str, Tally], row: Row, room: bool) -> None:
        if not room and row.name not in tallies:
            row.name = OTHER
            self.folded_calls += row.count
        tally_of(tallies, row.name).add(row.count, row.total, row.longest)

    def add_calls(self, calls: list[Call]) -> None:
        """Renames the calls to their label values. Add the window's rows first."""
        known = self.operators
        room = sum(map(len, self.latencies.values())) < _MOST_HISTOGRAMS
        counted = []
        for call in paced(calls, 512):
            if call.name not in known:
                if call.name.startswith(OWN_PREFIX):
                    continue
                name = live_name(call.name)
                call.name = name if name in known else OTHER
            if room or call.device in self.latencies.get(call.name, ()):
                counted.append(call)
        add_calls(self.latencies, counted)
        self.traced_calls += len(counted)

    def add_steps(self, steps: Iterable[Step]) -> None:
        by_phase: dict[str, list[Step]] = {}
        for step in steps:
            by_phase.setdefault(step.phase, []).append(step)
        for name, alike in by_phase.items():
            phase = self.phases.setdefault(name, PhaseTotals())
            phase.durations.add([round(step.seconds * 1e6) for step in alike])
            samples = [step.samples for step in alike if step.samples is not None]
            waits = [step.data_wait for step in alike if step.data_wait is not None]
            if samples:
                phase.samples = (phase.samples or 0) + sum(samples)
            if waits:
                phase.data_wait = (phase.data_wait or 0.0) + sum(waits)

    @property
    def calls(self) -> int:
        return sum(tally.calls for tally in self.operators.values())
