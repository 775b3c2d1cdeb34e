"""One live training process: folds its windows, and publishes a snapshot after each."""

from __future__ import annotations

import threading
import time
from operator import itemgetter
from typing import Any, Callable, Iterable

from msgspec import structs

from ...log import logger
from ...model.copies import added
from ...model.records import TraceBatch
from ...model.window import OutOfMemory, Window
from ...read.trace import TraceReader
from ..detect.detector import Memory
from ..detect.diagnoses.out_of_memory import diagnose
from ..pacing import yielding_gil
from ..stats.engine_steps import by_start
from ..stats.exhaustion import exhaustion_of
from ..stats.history import History
from ..stats.snapshot import Snapshot
from ..stats.totals import Totals
from .analysis import Analysis
from .checkup import Checkup
from .counting import Evidence, count_profiled, count_timed
from .profile import all_diagnoses


class Run:
    """Readers take `snapshot`, and no lock. The lock is for what changes the run: a fold, or a new baseline."""

    def __init__(self, first: Window, totals: Totals | None = None, memory: Memory | None = None) -> None:
        self.info = first.run
        self._lock = threading.Lock()
        self._totals = totals or Totals()
        self._analysis = Analysis(first.run, memory)
        self._history, self._checkup = History(), Checkup(first.run)
        self._next_sequence = first.sequence + 1 if totals else 0
        self._publish(first, time.monotonic() - (max(time.time() - first.time, 0.0) if totals else 0.0))

    def successor(self, first: Window) -> Run:
        """The next process with this rank. A server's keeps the baselines, or workers that restart would have none."""
        run, last = Run(first), self.snapshot.latest
        run._totals, run._history = self._totals.handed_on(last), self._history
        if last.serving:
            run._analysis = self._analysis.handed_on(first.run)
        return run

    def fold(self, window: Window, trace: Iterable[bytes] = (), age: float = 0.0) -> None:
        if window.sequence < self._next_sequence:
            return
        reader, merged = TraceReader(window.devices), TraceBatch()
        for batch in yielding_gil(reader.read(trace)):
            merged.extend(batch)
        self._totals.damaged_events += reader.damaged
        self.fold_read(window, merged, age)

    def fold_read(self, window: Window, trace: TraceBatch, age: float = 0.0) -> None:
        window = self._continued(window)
        trace.calls.sort(key=by_start)
        for samples in trace.memory.values():
            samples.sort(key=itemgetter(0))
        with self._lock:
            self.info.rank = window.run.rank
            self._analysis.add(self._count(window, trace))
            if window.out_of_memory:
                self._note_out_of_memory(window.out_of_memory, window)
            self._publish(window, time.monotonic() - age)

    def _continued(self, window: Window) -> Window:
        """Its figures for the whole run, with those of the rank's earlier processes."""
        totals = self._totals
        earlier, own = totals.earlier_copy_reasons, window.copy_reasons
        return structs.replace(
            window,
            elapsed=window.elapsed + totals.earlier_seconds,
            copy_bytes=added(totals.earlier_copy_bytes, window.copy_bytes),
            copy_reasons={way: added(earlier.get(way, {}), own.get(way, {})) for way in {**earlier, **own}},
        )

    def _note_out_of_memory(self, failure: OutOfMemory, window: Window) -> None:
        found = exhaustion_of(failure, window, self._totals.memory, self._analysis.graphs.latest())
        if not self.snapshot.out_of_memory:  # a search for the largest batch fails many times
            diagnosis = diagnose(found)
            logger.warning("rank %s: %s", self.info.rank, diagnosis.sentences)
        self._totals.out_of_memory = found

    def _count(self, window: Window, trace: TraceBatch) -> Evidence:
        totals = self._totals
        lost, self._next_sequence = window.sequence - self._next_sequence, window.sequence + 1
        totals.lost_windows += lost
        totals.recorded_seconds += window.recorded_seconds
        totals.add_steps(window.steps)
        totals.add_inferences(window)
        totals.add_finished(window)
        evidence, peaks = (count_timed if window.by_timer else count_profiled)(totals, window, trace)
        window = evidence.window
        totals.add_spent(self._checkup.add(window, evidence.rows, evidence.trace.calls, totals), window.vitals)
        self._history.add(window, totals, peaks)
        return evidence._replace(interrupted=bool(lost or window.clock_jump or not window.recorded_seconds))

    def _publish(self, window: Window, received_at: float) -> None:
        analysis, lasting = self._analysis, structs.replace(window.vitals, spent=[])
        self._totals.accepted_baselines += analysis.take_resets()
        diagnoses = self._checkup.diagnoses(window, self._totals, analysis.graphs)
        snapshot = Snapshot(
            structs.replace(
                window,
                table="",
                operators=[],
                ranges=[],
                steps=[],
                finished=[],
                graphs=[],
                timings=None,
                layer_maps=[],
                inferences=[],
                vitals=lasting,
            ),
            received_at,
            self._checkup.outside.is_dead,
            self._totals.copy(),
            self._history.points,
            analysis.graphs,
            analysis.timeline,
            analysis.detection(),
            diagnoses,
            {health.name: health.report() for health in (*analysis.healths, self._checkup.health)},
        )
        self._complete(snapshot)

    def _complete(self, snapshot: Snapshot) -> None:
        """Adds the diagnoses that any profile can have to those of the run's condition."""
        try:
            snapshot = snapshot._replace(diagnoses=all_diagnoses(snapshot))
        except Exception as error:
            self._checkup.health.failed(error)
        self.snapshot = snapshot

    def observe(self, **facts: Any) -> None:
        """Takes fields of `Outside`."""
        with self._lock:
            checkup, before = self._checkup, self._checkup.outside
            checkup.outside = before._replace(**facts)
            if checkup.outside != before:
                diagnoses = checkup.diagnoses(self.snapshot.latest, self._totals, self._analysis.graphs)
                self._complete(self.snapshot._replace(crashed=checkup.outside.is_dead, diagnoses=diagnoses))

    def accept_baseline(self) -> None:
        with self._lock:
            self._analysis.slowdowns.detector.accept()
            self._publish(self.snapshot.latest, self.snapshot.received_at)

    def take_request(self) -> tuple[bool, bool, bool]:
        """Whether it wants more calls traced, a census of arrays, and samples of the helpers' stacks."""
        with self._lock:
            census, self._checkup.growth.wants_census = self._checkup.growth.wants_census, False
            return self._analysis.wants_trace(), census, self._checkup.wants_helpers

    def encode_state(self, encode: Callable[[Window, Totals, Memory], bytes]) -> bytes:
        """For a checkpoint: what the constructor needs to go on from here."""
        with self._lock:
            return encode(self.snapshot.latest, self._totals, self._analysis.slowdowns.detector.memory)
