"""Our use of the profiler: when it is ours, when we must leave it, and what each drain puts on the tape."""

import ctypes
import os
import re
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Deque, Dict, Optional, Tuple

from ..destination import Destination
from ..events import Events
from ..faults import suppress_ours
from ..hooks.patches import Patches
from ..layout import TRACE_PREFIX
from ..native import Portable
from ..process import peak_kilobytes
from ..threads import thread_seconds
from .contexts import Existing, find_existing, watch_cpu_contexts
from .profiler import cpu_slots
from .schedule import Plan, Schedule, calls_in
from .sharing import SharedProfiler

if TYPE_CHECKING:
    from ..recording import Recording

_BULKING_VARIABLES = ("MXNET_EXEC_BULK_EXEC_TRAIN", "MXNET_EXEC_BULK_EXEC_INFERENCE")
_OLDEST = (1, 6)
_UNBULKED = (
    "MXNet's profiler turns bulking off. That slows a network of small operators, lets a loop that runs ahead of the "
    "engine hold more memory, and can change the BatchNorm statistics that Module.fit reads."
)
_WITH_SCRIPT = "the script uses mx.profiler: operator and memory metrics rest until its final dump()"
_MARKS_APART = 0.05  # seconds, while no trace is taken
_SECONDS_BETWEEN_GLANCES, _MOST_GROWTH_KILOBYTES = 0.1, 6000
_PATIENCE_SECONDS = 0.6


class Profiling:
    def __init__(self, mx: Any, recording: "Recording", native: Portable, destination: Destination) -> None:
        self.profiler: Optional[SharedProfiler] = None
        self._mx, self._recording, self._native, self._destination = mx, recording, native, destination
        self._options, self._part, self._trace = recording.options, recording.part("profiler"), recording.part("trace")
        self._existing, self._refusal, self._is_on = Existing(), "", False
        self._variables_set = [name for name in _BULKING_VARIABLES if name not in os.environ]
        self._symbol, self._is_trained = "", False
        self._restart()

    def _restart(self) -> None:
        mode, budget, interval = (self._options[name] for name in ("mode", "trace_budget", "interval"))
        self._schedule = Schedule(mode, budget, interval)
        self._plan = Plan(min(interval, 0.3), mode == "full" or budget > 0)
        self._drained_at, self._marked_at, self._peak = time.monotonic(), 0.0, peak_kilobytes()
        self._ends, self._has_new_symbol = self._recording.recorder.ends, bool(self._symbol)
        self._unread: Deque[Tuple[int, str, int]] = deque()  # traces: the number of each one's event, its path and size

    def attach(self, patches: Patches, is_late: bool) -> None:
        mx, recorder = self._mx, self._recording.recorder
        if tuple(map(int, re.findall(r"\d+", mx.__version__)[:2])) < _OLDEST:
            self._refusal = f"no operator metrics: they need MXNet 1.6 or later, and this is {mx.__version__}"
            return
        profiler = self.profiler = SharedProfiler.of(mx, self._native.stop_in_children)
        profiler.keeps_bulking, recorder.names_mark = not self._options["uses_profiler"], self._names_mark
        if self._options["layers"] != "off" and mx.__version__.startswith("1"):
            recorder.on_symbol = self._note_symbol
        self._existing = find_existing(mx) if is_late else Existing()
        slots = sum(device.startswith("cpu/") for device in profiler.devices) or cpu_slots()
        watch_cpu_contexts(mx, patches, slots, self._step_aside_for)
        if self._existing.highest_cpu >= slots:
            self._step_aside_for(self._existing.highest_cpu)
        elif not profiler.keeps_bulking:
            mx.autograd.is_recording()  # autograd reads the variables once, and must keep its bulking for stop()
            os.environ.update(dict.fromkeys(self._variables_set, "0"))
            self._recording.say(_UNBULKED)
        if self._existing.arrays and self._options["mode"] != "light":
            self._recording.say("started after arrays were allocated: memory figures leave those out")

    def begin(self) -> None:
        """Only now may C API events be on: a later start could race a call on another thread, and abort."""
        self._is_on = True
        try:
            self._take_if_free(self._options["c_api"])
        except Exception as error:
            self._part.failed(error)

    def in_child(self) -> None:
        """The fork has stopped the profiler, so it misses what the child allocates until it is taken again."""
        self._is_on = False
        self._restart()
        if self.profiler:
            self.profiler.in_child()

    def is_held_by_this_thread(self) -> bool:
        return bool(self.profiler and self.profiler.lock._is_owned())  # type: ignore[attr-defined]

    @property
    def _absence(self) -> str:
        """Why the profiler is not ours, when that is no fault."""
        return self._refusal or (_WITH_SCRIPT if self.profiler and self.profiler.with_script else "")

    def _step_aside_for(self, cpu: int) -> None:
        if not self._refusal and self.profiler:
            with self.profiler.lock:
                self._refusal = f"no more operator metrics: MXNet's profiler would abort on mx.cpu({cpu})"
                with suppress_ours():
                    self.profiler.release()
                self._part.stood_aside(self._refusal)

    def _take_if_free(self, c_api: bool = False) -> None:
        if self.profiler:
            with self.profiler.lock:
                if self._is_on and not (self.profiler.held or self._absence):
                    self.profiler.take(c_api=c_api, memory=self._options["mode"] != "light")

    def _names_mark(self, now: float) -> bool:
        """Our marks have no place in the script's own profile."""
        if not (self.profiler and self.profiler.held and (self._plan.trace or now - self._marked_at > _MARKS_APART)):
            return False
        self._marked_at = now
        self.profiler.pause_if_forgotten()
        return True

    def _note_symbol(self, symbol: Any, recorded: bool) -> None:
        """That of the first network that is trained, or else of the first one. `tojson` drops AMP's casts."""
        text, is_wanted = ctypes.c_char_p(), symbol is not None and (not self._symbol or recorded > self._is_trained)
        if is_wanted and not self._mx.base._LIB.MXSymbolSaveToJSON(symbol.handle, ctypes.byref(text)):
            self._symbol, self._is_trained = (text.value or b"").decode(errors="replace"), recorded
            self._has_new_symbol = True

    def drain_is_due(self, now: float) -> float:
        """Sooner if memory reaches a new peak: the profiler's queue may be filling faster than expected."""
        if not (self.profiler and self.profiler.held and self._part.on):
            return self._options["interval"]  # type: ignore[no-any-return]
        if peak_kilobytes() - self._peak > _MOST_GROWTH_KILOBYTES:
            self._plan = self._schedule.cut_short(self._plan)
            return 0.0
        return min(self._drained_at + self._plan.seconds - now, _SECONDS_BETWEEN_GLANCES)

    def tick(self, events: Events, requests: Dict[str, Any]) -> None:
        if self._absence:
            self._part.stood_aside(self._absence)
        elif self._part.is_aside and self.profiler and self.profiler.held:
            self._part.succeeded()
        if self._has_new_symbol or (self._symbol and requests.get("lacks_symbol")):
            self._has_new_symbol = False
            events.note_text("symbol", self._symbol)
        while self._unread and self._unread[0][0] <= requests.get("read_until", 0):
            with suppress(OSError):
                os.unlink(self._unread.popleft()[1])
        if not self.profiler:
            return
        try:
            self._drain(self.profiler, events, requests.get("parse_seconds", 15e-6))
            has_room = sum(size for *_, size in self._unread) < self._options["spool_limit"] / 4
            self._plan = self._schedule.plan(bool(requests.get("trace", True)), has_room and self._trace.on)
            self._take_if_free()
        except Exception:  # whatever broke, a profiler that nobody drains grows without bound
            with suppress(Exception), self.profiler.lock:
                self.profiler.release()
            raise

    def _drain(self, profiler: SharedProfiler, events: Events, parse_seconds: float) -> None:
        """`parse_seconds` is what the reader spends on each traced call."""
        began, before, self._drained_at = thread_seconds(), self._drained_at, time.monotonic()
        with profiler.lock:
            has_memory, path = self._options["mode"] != "light" and profiler.held, self._trace_path(profiler)
            is_complete = not (self._existing.arrays or profiler.interrupted) if has_memory else None
            table, recorded = profiler.drain(path)
            untimed, profiler.untimed_calls = profiler.untimed_calls, 0
        calls, size, self._peak = calls_in(table), self._check(path, table) if path else 0, peak_kilobytes()
        cost, name = thread_seconds() - began + calls * parse_seconds if path else None, os.path.basename(path or "")
        self._recording.tape.counts.calls += calls
        events.note_text("table", table)
        devices = tuple(profiler.devices) if path else ()
        number = events.note_now("drain", recorded, calls, untimed, name, devices, is_complete, cost or 0.0)
        if path:
            self._unread.append((number, path, size))
        steps, self._ends = self._recording.recorder.ends - self._ends, self._recording.recorder.ends
        self._schedule.observe(self._drained_at - before, recorded, calls, steps, cost)

    def _trace_path(self, profiler: SharedProfiler) -> Optional[str]:
        if self._plan.trace and self._schedule.too_much(profiler.undrained_seconds):
            self._trace.dropped += 1
        elif self._plan.trace and profiler.held and self._trace.on:
            try:
                return os.path.join(self._destination.trace_directory(), TRACE_PREFIX + os.urandom(8).hex())
            except OSError as error:
                self._trace.failed(error)
        return None

    def _check(self, path: str, table: str) -> int:
        """MXNet reports no failed write. A whole trace ends with the brace of an event. Returns its size."""
        is_whole, size = False, 0
        with suppress(OSError), open(path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 7, 0))
            is_whole = file.read().endswith(b"\n    }\n") or not (size or "\noperator\n" in table)
        if not is_whole:
            self._trace.failed(f"the trace could not be written to {os.path.dirname(path)}")
            self._trace.dropped += 1
        return size

    def close(self) -> None:
        self._is_on, profiler = False, self.profiler
        for name in self._variables_set if profiler and not profiler.keeps_bulking else ():
            os.environ.pop(name, None)
        self._variables_set = []
        if profiler and profiler.lock.acquire(timeout=_PATIENCE_SECONDS):
            try:
                profiler.release()
                profiler.drain(None)
            finally:
                profiler.lock.release()
