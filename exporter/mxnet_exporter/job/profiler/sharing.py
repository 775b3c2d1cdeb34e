"""A process has one profiler. When the script calls `mx.profiler`, it is the script's until its final dump."""

import ctypes
import itertools
import json
import os
import threading
from contextlib import suppress
from typing import Any, Callable, Dict, Optional, Tuple

from ..faults import suppress_ours
from .profiler import CONFIGURE, DUMP, PAUSE, SET_STATE, Profiler, ProfilerError

# What MXNet does for a script that runs the profiler without configuring it.
_UNCONFIGURED = {"filename": "profile.json", "profile_imperative": "False", "continuous_dump": "False"}


def _number(argument: Any) -> int:
    return int(getattr(argument, "value", argument))


class SharedProfiler(Profiler):
    """Stays for the life of the process: append mode does too, and a script's trace needs our header."""

    _instance: Optional["SharedProfiler"] = None

    @classmethod
    def of(cls, mx: Any, stop_in_children: Callable[[Any], None]) -> "SharedProfiler":
        cls._instance = cls._instance or cls(mx, stop_in_children)
        return cls._instance

    def __init__(self, mx: Any, stop_in_children: Callable[[Any], None]) -> None:
        super().__init__(mx, stop_in_children)
        # ctypes keeps a function on the library once it has been used.
        used_before = CONFIGURE in vars(self.lib) or SET_STATE in vars(self.lib)
        self.with_script = used_before or os.environ.get("MXNET_PROFILER_AUTOSTART", "0") not in ("", "0")
        self.interrupted = self.with_script
        self._wait_for_engine = mx.nd.waitall
        self._script_options: Optional[Dict[str, str]] = None
        self._script_runs = False
        self._header_due = False
        self._script_tables: Dict[Tuple[int, ...], bytes] = {}
        self._answer = b""
        for name, handler in (
            (CONFIGURE, self._on_configure),
            (SET_STATE, self._on_set_state),
            (PAUSE, self._on_pause),
            (DUMP, self._on_dump),
            (self.print_name, self._on_print),
        ):
            setattr(self.lib, name, handler)

    def in_child(self) -> None:
        self.lock = threading.RLock()
        with suppress(ProfilerError):
            self.release(keep_table=False)
        self.drain(None)  # what is left of the parent's window

    def _hand_over(self) -> None:
        if self.held:
            self._wait_for_engine()  # or calls queued before now would land in the script's table
        with self.lock:
            self.with_script = self.interrupted = True
            self._script_tables = {}
            with suppress(ProfilerError):
                self.release()

    def _write_header(self) -> None:
        if self._header_due and self._script_runs and self.devices and self._script_options is not None:
            self._header_due = False
            names = (name if "/" in name else name + "/" for name in self.devices)
            events = (
                json.dumps({"ph": "M", "args": {"name": name}, "pid": pid, "name": "process_name"})
                for pid, name in enumerate(names)
            )
            with suppress_ours(OSError), open(self._script_options.get("filename", "profile.json"), "w") as file:
                file.write('{\n    "traceEvents": [\n' + ",\n".join(events))

    def _on_configure(self, count: int, keys: Any, values: Any, store: Any) -> Any:
        options = {os.fsdecode(keys[index]): os.fsdecode(values[index]) for index in range(count)}
        if options.get("profile_process") == "server":
            return self.functions[CONFIGURE](count, keys, values, store)
        self._hand_over()
        status = self.functions[CONFIGURE](count, keys, values, store)
        self._script_options, self._header_due = options, True
        self._write_header()
        return status

    def _on_set_state(self, state: Any, on_server: Any, store: Any) -> Any:
        if not _number(on_server):
            if _number(state) and not self.with_script:
                self._hand_over()
                if self.devices:
                    self._script_options = self._script_options or _UNCONFIGURED
                    with suppress(ProfilerError):
                        self.configure(self._script_options)
                    self._header_due = True
            self._script_runs = bool(_number(state))
            if self.held:
                return 0
            self._write_header()
        return self.functions[SET_STATE](state, on_server, store)

    def _on_pause(self, paused: Any, on_server: Any, store: Any) -> Any:
        return 0 if self.held and not _number(on_server) else self.functions[PAUSE](paused, on_server, store)

    def _on_dump(self, finished: Any, on_server: Any, store: Any) -> Any:
        if _number(on_server):
            return self.functions[DUMP](finished, on_server, store)
        with self.lock:
            if self.held:
                return 0
            # Without a continuous dump, every dump is a whole file.
            continuous = (self._script_options or {}).get("continuous_dump", "1").lower() in ("1", "true")
            finished = _number(finished) or int(not continuous)
            status = self.functions[DUMP](finished, on_server, store)
            if finished and not status:
                # The script may still ask for its table, in any form, after we have reset it.
                forms = itertools.product(range(2), range(5), range(2))
                with suppress(ProfilerError):
                    self._script_tables = {form: self.table(False, *form) for form in forms}
                self.with_script = self._script_runs = False
            return status

    def _on_print(self, out: Any, reset: Any, *form: Any) -> Any:
        with self.lock:
            if not self.held and not self._script_tables:
                return self.functions[self.print_name](out, reset, *form)
            self._answer = self._script_tables.get(tuple(map(_number, form)), b"")
            ctypes.cast(out, ctypes.POINTER(ctypes.c_char_p))[0] = self._answer
            if _number(reset):
                self._script_tables = {}
                if not self.held:
                    self.table(reset=True)
            return 0
