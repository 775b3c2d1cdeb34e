"""MXNet's profiler, through its C functions. docs/internals.md explains each move."""

import ctypes
import os
import re
import tempfile
import threading
import time
from typing import Any, Callable, Dict, List, Mapping, Optional, Tuple

from ..faults import ours

CONFIGURE = "MXSetProcessProfilerConfig"
SET_STATE = "MXSetProcessProfilerState"
PAUSE = "MXProcessProfilePause"
DUMP = "MXDumpProcessProfile"
_GPUS_IN_A_CUDA_BUILD = 32
_FORGOTTEN_SECONDS = 60.0
_DEVICE_IN_HEADER = re.compile(rb'"args": \{\s*"name": "([cg]pu[ /]\w+/?)"')


class ProfilerError(RuntimeError):
    pass


class Profiler:
    """Every call needs `lock`. `stop_in_children` is given the function that stops it, while it records for us."""

    def __init__(self, mx: Any, stop_in_children: Callable[[Any], None]) -> None:
        self.lock = threading.RLock()
        self._stop_in_children = stop_in_children
        self.held = False
        self.keeps_bulking = False
        self.interrupted = False  # it has been stopped, so its memory counters have drifted
        self.devices: List[str] = []  # known once the header is spent, which happens once per process
        self.untimed_calls = 0
        self.lib = mx.base._LIB
        # Version 2 dropped the suffix. Indexing gives functions that no patch on `lib` touches.
        self.print_name = "MXAggregateProfileStatsPrint" + ("Ex" if mx.__version__.startswith("1") else "")
        self.functions = {name: self.lib[name] for name in (CONFIGURE, SET_STATE, PAUSE, DUMP, self.print_name)}
        self._has_cuda = mx.runtime.Features().is_enabled("CUDA")
        self._options: Dict[str, object] = {}
        self._applied: Dict[str, object] = {}
        self._recorded = 0.0
        self._since = self._paused_at = self._drained_at = 0.0
        self._marks_undrained = 0
        self._tables: List[str] = []

    def _check(self, status: int) -> None:
        if status:
            message = self.lib.MXGetLastError().decode(errors="replace")
            raise ProfilerError(" ".join(message.split())[-300:])

    def configure(self, options: Mapping[str, object]) -> None:
        strings = ctypes.c_char_p * len(options)
        keys, values = (strings(*(os.fsencode(str(item)) for item in items)) for items in zip(*options.items()))
        self._check(self.functions[CONFIGURE](len(options), keys, values, None))

    def table(self, reset: bool, *form: int) -> bytes:
        """Also writes what is queued to the trace file. `form` is format, sort key and direction."""
        text = ctypes.c_char_p()
        self._check(self.functions[self.print_name](ctypes.byref(text), int(reset), *(form or (0, 0, 0))))
        return text.value or b""

    def _write_to(self, filename: str, aggregates: bool = True) -> None:
        """MXNet unlinks `filename`, so it is only ever a file of ours."""
        options = {**self._options, "filename": filename, "aggregate_stats": aggregates}
        if options != self._applied:
            self._applied = {}
            self.configure(options)
            self._applied = options

    def _settle(self) -> None:
        """Bulking is off exactly while aggregates are on. They are needed only at the moment of a drain."""
        if self.keeps_bulking:
            self._write_to("", aggregates=False)

    def take(self, *, c_api: bool, memory: bool) -> None:
        calls = dict.fromkeys(("profile_symbolic", "profile_imperative"), True)
        self._options = {**calls, "profile_memory": memory, "profile_api": c_api, "continuous_dump": False}
        self._set_state(False)
        if not self.devices:
            # Append mode outlives the timer thread that it starts. Without it, a dump turns output off.
            self.configure({**self._options, "filename": "", "continuous_dump": True, "dump_period": 0.001})
        self._applied = {}
        self._outlast_timer()
        self.held = True
        self._stop_in_children(self.functions[SET_STATE])
        self._set_state(True)
        self._since = self._drained_at = time.monotonic()
        if self.devices:
            self.table(reset=True)
        else:
            self._spend_header()
        self._settle()

    def _outlast_timer(self) -> None:
        for attempts_left in range(20, -1, -1):
            try:
                self._write_to("")
                time.sleep(0.003)
                self._applied = {}
                return self._write_to("")
            except ProfilerError:
                if not attempts_left:
                    raise
                time.sleep(0.003)

    def _spend_header(self) -> None:
        header = b""
        try:
            with tempfile.TemporaryDirectory(prefix="mxnet-exporter-header-") as directory:
                path = os.path.join(directory, "trace")
                self._write_to(path)
                self.table(reset=True)
                with open(path, "rb") as file:
                    header = file.read(1 << 20)
        except OSError as error:
            ours(error)
        self._write_to("")
        self.table(reset=True)
        self.devices = [name.decode().rstrip("/") for name in _DEVICE_IN_HEADER.findall(header)]
        if "cpu shared" not in self.devices:  # a full disk, or the script had the header first
            gpus = [f"gpu/{index}" for index in range(_GPUS_IN_A_CUDA_BUILD * self._has_cuda)]
            self.devices = [*(f"cpu/{index}" for index in range(cpu_slots())), *gpus, "cpu pinned", "cpu shared"]

    def _set_state(self, running: bool) -> None:
        self._check(self.functions[SET_STATE](int(running), 0, None))

    @property
    def undrained_seconds(self) -> float:
        return self._recorded + (time.monotonic() - self._since) * self.held

    def _count_time(self) -> None:
        now = time.monotonic()
        self._recorded += (now - self._since) * self.held
        self._since = now

    def _queue_table(self, filename: str) -> None:
        for attempts_left in range(64, -1, -1):
            try:
                self._write_to(filename)
                return self._tables.append(self.table(reset=True).decode(errors="replace"))
            except ProfilerError as error:
                # A call during which the clock went back fails a check, and the dump stops there.
                if not attempts_left or "timestamp_" not in str(error):
                    raise
                self.untimed_calls += 1

    def pause_if_forgotten(self) -> None:
        """For the training thread, and free of locks: if the sampler is stuck, MXNet's queue must not grow for ever."""
        self._marks_undrained += 1
        is_forgotten = self._marks_undrained > 200 and time.monotonic() - self._drained_at > _FORGOTTEN_SECONDS
        if is_forgotten and not self._paused_at:
            self._paused_at = time.monotonic()
            self.functions[PAUSE](1, 0, None)

    def drain(self, fragment: Optional[str]) -> Tuple[str, float]:
        """The tables since the last drain, and the seconds they cover. Appends the trace to `fragment`."""
        if self.held:
            self._count_time()
            self._marks_undrained, self._drained_at = 0, self._since
            if self._paused_at:
                self.functions[PAUSE](0, 0, None)
                self._recorded, self._paused_at = max(self._recorded - (self._since - self._paused_at), 0.0), 0.0
            self._queue_table(fragment or "")
            self._settle()
        result = "\n".join(self._tables), self._recorded
        self._tables, self._recorded = [], 0.0
        return result

    def release(self, *, keep_table: bool = True) -> None:
        """Leaves the profiler stopped, with nothing to write at exit."""
        if not self.held:
            return
        try:
            self._set_state(False)
            self._count_time()
            if keep_table:
                self._queue_table("")
        finally:
            self.held = False
            self._stop_in_children(None)
            self.interrupted, self._applied = True, {}
            self._set_state(False)
            self.configure({**self._options, "filename": "", "aggregate_stats": False})
            if keep_table:
                self.functions[DUMP](1, 0, None)


def cpu_slots() -> int:
    """The profiler has a slot for each core that OpenMP sees."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
