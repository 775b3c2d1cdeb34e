"""Our C library, or else the little that Python can do in its place."""

import _posixsubprocess
import ctypes
import mmap
import os
import sys
from _thread import RLock
from ctypes import c_bool, c_char_p, c_double, c_long, c_size_t, c_uint32, c_void_p
from typing import Any, Callable, Optional

from .layout import RECORD_BYTES, Counts, Sizes
from .threads import Flag

LIBRARY = os.path.join(os.path.dirname(__file__), "libtimer.so")
LOOK_UP, FORKED = 0, 1  # places in `flags`
PASS, REASON, DEPTH, BLOCKS, MOST_BLOCKS, FRESH = 0, 1, 2, 3, 32, 1  # of a thread's words, as c/timer.h explains them

_Words = c_uint32 * (BLOCKS + MOST_BLOCKS)
_STATES = (
    "PyInterpreterState_Main",
    "PyInterpreterState_ThreadHead",
    "PyThreadState_Next",
    "PyThreadState_Delete",
    "PyThreadState_GetID",
)
_MAP_FIXED = 0x10
_mmap = ctypes.PyDLL(None, use_errno=True)["mmap"]
_mmap.restype, _mmap.argtypes = c_long, (c_void_p, c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, c_long)


class _Tape(ctypes.Structure):
    _fields_ = [("start", c_void_p), ("size", c_size_t), ("places", c_void_p * 9), ("sizes", c_uint32 * 7)]


def _python(name: str) -> c_void_p:
    return ctypes.cast(getattr(ctypes.pythonapi, name, 0), c_void_p)


class Portable:
    """It sees only the forks that Python tells of, and no ending but an ordinary one."""

    library: Any = None

    def __init__(self, reason: str) -> None:
        self.reason, self.flags = reason, memoryview(bytearray(2))
        self._start = self._size = 0
        self._woken = Flag()
        self._stop_profiler: Optional[Callable[..., int]] = None
        self._awake = awake = RLock()  # the sampler holds it except while it sleeps, so no fork comes amid its work
        if reason:
            os.register_at_fork(before=awake.acquire, after_in_parent=awake.release, after_in_child=awake.release)
            os.register_at_fork(after_in_child=self._in_child)

    def _in_child(self) -> None:
        self.flags[LOOK_UP] = self.flags[FORKED] = 1
        self._woken, stop, self._stop_profiler = Flag(), self._stop_profiler, None
        if self._size:
            self.move_tape(-1, False)
        if stop:
            stop(0, 0, None)

    def reserve_tape(self, sizes: Sizes) -> int:
        """Returns its address."""
        self._size = sizes.places()["events"][1]
        self._start = self._map(0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1)
        return self._start

    def move_tape(self, file: int, with_totals: bool) -> None:
        """To private memory if `file` is -1."""
        self._map(
            self._start, _MAP_FIXED | (mmap.MAP_SHARED if file >= 0 else mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS), file
        )

    def _map(self, start: int, flags: int, file: int) -> int:
        address: int = _mmap(start, self._size, mmap.PROT_READ | mmap.PROT_WRITE, flags, file, 0)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return address

    def thread_words(self) -> memoryview:
        return memoryview(_Words()).cast("B").cast("I")

    def sleep(self, seconds: float) -> bool:
        """For the sampler alone. True if it was woken."""
        self.leave()
        was_woken = self._woken.wait(seconds)
        self._awake.acquire()
        return was_woken

    def wake(self) -> None:
        self._woken.set()

    def leave(self) -> None:
        """As the sampler ends."""
        if self._awake._is_owned():  # type: ignore[attr-defined]
            self._awake.release()

    def watch_ending(self, stacks_path: Optional[str], mode: int = 0) -> None:
        """Until it is given None."""

    def allow_tracer(self, process: int) -> None:
        pass

    def drop_dead_threads(self) -> None:
        pass

    def stop_in_children(self, stop_profiler: Any) -> None:
        self._stop_profiler = stop_profiler


class Native(Portable):
    def __init__(self) -> None:
        super().__init__("")
        library = self.library = ctypes.PyDLL(LIBRARY, use_errno=True)  # its functions are short, so they keep the GIL
        expected = ctypes.sizeof(Counts) + sum(RECORD_BYTES.values()) - RECORD_BYTES["heap"]
        if ctypes.c_uint64.in_dll(library, "timer_record_bytes").value != expected:
            raise ValueError("it is that of another release")
        self.flags = memoryview((ctypes.c_ubyte * 2).in_dll(library, "timer_flags")).cast("B")
        self._sleep = ctypes.CDLL(LIBRARY).timer_sleep
        self._sleep.restype = library.timer_move_tape.restype = c_bool
        library.timer_script.restype, library.timer_take.restype = c_void_p, ctypes.c_int64
        current = _python("_PyThreadState_UncheckedGet") or _python("PyThreadState_GetUnchecked")
        others = map(_python, ("PyGILState_GetThisThreadState", "PyEval_SaveThread", "PyEval_RestoreThread"))
        library.timer_watch_forks((c_void_p * 4)(current, *others))
        if sys.version_info >= (3, 11):
            (c_void_p * len(_STATES)).in_dll(library, "timer_states")[:] = [_python(name).value for name in _STATES]
        starter = ctypes.PyDLL(getattr(_posixsubprocess, "__file__", None))  # it may be built into the interpreter
        library.timer_guard_forks_of(current)
        library.timer_guard_forks_of(ctypes.cast(getattr(starter, "PyInit__posixsubprocess", 0), c_void_p))

    def reserve_tape(self, sizes: Sizes) -> int:
        start, places = super().reserve_tape(sizes), sizes.places()
        tables = tuple(start + places[name][0] for name in ("counts", *RECORD_BYTES))
        self.library.timer_set_tape(ctypes.byref(_Tape(start, self._size, tables, (*sizes[:6], sizes.slow_calls))))
        return start

    def move_tape(self, file: int, with_totals: bool) -> None:
        if not self.library.timer_move_tape(file, with_totals):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def thread_words(self) -> memoryview:
        return memoryview(_Words.from_address(self.library.timer_script())).cast("B").cast("I")

    def sleep(self, seconds: float) -> bool:
        return bool(self._sleep(c_double(max(seconds, 0))))

    def wake(self) -> None:
        self.library.timer_wake()

    def leave(self) -> None:
        self.library.timer_leave()

    def watch_ending(self, stacks_path: Optional[str], mode: int = 0) -> None:
        if stacks_path:
            functions = map(_python, ("PyGILState_GetThisThreadState", "_Py_DumpTracebackThreads"))
            self.library.timer_watch_ending(c_char_p(os.fsencode(stacks_path)), mode, *functions)
        else:
            self.library.timer_forget_ending()

    def allow_tracer(self, process: int) -> None:
        self.library.timer_set_tracer(c_long(process))

    def drop_dead_threads(self) -> None:
        self.library.timer_drop_dead_threads()

    def stop_in_children(self, stop_profiler: Any) -> None:
        c_void_p.in_dll(self.library, "timer_stop_profiler").value = ctypes.cast(stop_profiler, c_void_p).value


def load() -> Portable:
    """Once in a process."""
    try:
        return Native()
    except (OSError, ValueError) as error:
        reason = f"its library does not load ({error})"
    if not os.path.exists(LIBRARY):
        reason = "it was not built when the exporter was installed, which takes Linux on x86-64"
    if not hasattr(os, "register_at_fork"):
        raise OSError(f"Python 3.6 needs the timer, and {reason}")
    return Portable(reason)
