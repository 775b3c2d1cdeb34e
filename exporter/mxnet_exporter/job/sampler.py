"""Our one thread in the job. It looks at the loop's stack at random moments, and ticks once in each interval."""

import ctypes
import os
import random
import sys
import time
from _thread import start_new_thread  # so that the script's `threading` never lists it
from collections import deque
from contextlib import suppress
from typing import Callable, Deque, Dict, Optional, Tuple

from .events import Events
from .frames import stacks_of
from .health import Part
from .native import Portable
from .process import sleeps_of_this_thread
from .recorder import UPDATE, Recorder
from .threads import Flag, as_ours, signals_blocked, thread_seconds

_FIRST_GAP, _LAST_GAP, _SLOWING = 0.012, 0.2, 0.003  # seconds; each second of sampling adds the last to the gap
_LEAST_NEED, _LONGEST_GAP = 0.15, 0.5
_LATE_SECONDS, _DELAY_SECONDS = 0.0007, 1.0
_ONE_WAIT = (2, 3)  # sleeps, with the timer's. After more, the GIL was let go often and we lost the races for it.
_CORES = os.cpu_count() or 1
_SET_NAME = 15
_HELPING = ("mxnet.operator", "mxnet.io", "mxnet.gluon.data")
_HOLDING_GIL, _RELEASING_GIL = ctypes.PyDLL(None), ctypes.CDLL(None)


class Sampler:
    """`tick` is told whether the script waits for it. `tick_is_due` is given the time, and says in how many seconds."""

    def __init__(
        self,
        native: Portable,
        recorder: Recorder,
        part: Part,
        tick: Callable[[bool], None],
        tick_is_due: Callable[[float], float],
    ) -> None:
        self.need = 1.0  # the reader asks for less where timers explain most of the time
        self.wants_helpers = False  # the stacks of other threads that work for MXNet, as a custom operator's does
        self.cpu_seconds, self.native_id = 0.0, 0
        self._native, self._recorder, self._part = native, recorder, part
        self._tick, self._tick_is_due = tick, tick_is_due
        self._gap, self._dice = _FIRST_GAP, random.Random()
        self._threads: Dict[str, Tuple[int, bytes]] = {}  # by the kind of site, with the path of its state
        self._loop: Optional[Tuple[int, bytes]] = None
        self._state = ctypes.create_string_buffer(64)
        self._waiting: Deque[Flag] = deque()
        self._has_begun, self._is_closed = Flag(), False

    def start(self, events: Events) -> None:
        with signals_blocked():
            start_new_thread(self._run, (events,))
        self._has_begun.wait(1)  # from then on, a fork waits until it sleeps

    def tick_now(self, patience: float, is_last: bool = False) -> None:
        """On the script's own thread, our guards would swallow what its signals raise."""
        if not self._is_closed:
            done = Flag()
            self._waiting.append(done)
            self._is_closed = is_last
            self._native.wake()
            done.wait(patience)

    def close(self) -> None:
        self._is_closed = True
        self._native.wake()

    def _run(self, events: Events) -> None:
        try:
            with as_ours():
                with suppress(OSError):
                    self.native_id = int(os.readlink("/proc/thread-self").rpartition("/")[2])
                _HOLDING_GIL.prctl(_SET_NAME, b"mxnet-exporter")
                self._native.sleep(0)
                self._has_begun.set()
                due, last = 0.0, (time.monotonic(), sleeps_of_this_thread(), time.process_time())
                while self._waiting or not self._is_closed:
                    due, last = self._turn(events, due, last)
        finally:
            self._is_closed = True
            self._native.leave()

    def _turn(
        self, events: Events, due: float, last: Tuple[float, int, float]
    ) -> Tuple[float, Tuple[float, int, float]]:
        """`due` is the time of the next sample, and `last` what we read as we last woke."""
        now, sleeps_before = time.monotonic(), sleeps_of_this_thread()
        seconds = 0.0 if self._waiting else min(self._tick_is_due(now), due - now)
        self._native.sleep(seconds)
        woke = now, sleeps, cpu_seconds = time.monotonic(), sleeps_of_this_thread(), time.process_time()
        try:
            if now - last[0] > max(seconds, 0) + _DELAY_SECONDS:  # the process was suspended, or the GIL held
                events.note(("delay", sleeps - last[1], cpu_seconds - last[2], max(seconds, 0) * _CORES), last[0], now)
            due = due if self._loop else 0.0
            self._take_sites(events)
            if now >= due > 0 and self._loop and self.need and self._part.on:
                self._sample(events, self._loop, due, sleeps - sleeps_before in _ONE_WAIT)
        except Exception as error:
            self._part.failed(error)
        if now >= due:  # counted from when the last was due, or whatever delays a sample would get fewer of them
            gap = self._next_gap()
            due = due + gap if now < due + gap else now + gap
        waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if waiting or (self._tick_is_due(now) <= 0 and not self._is_closed):
            self.cpu_seconds = thread_seconds()
            self._tick(bool(waiting))
        for flag in waiting:
            flag.set()
        return due, woke

    def _take_sites(self, events: Events) -> None:
        sites = self._recorder.sites
        while sites:
            kind, thread, task, stack = sites.popleft()
            self._threads[kind] = thread, os.fsencode(f"/proc/{task}/stat")
            self._loop = self._threads.get(UPDATE, self._threads[kind])
            events.note_now("site", kind, thread, stack)

    def _sample(self, events: Events, loop: Tuple[int, bytes], due: float, waited_for_gil: bool) -> None:
        now, stacks = time.monotonic(), stacks_of(None if self.wants_helpers else loop[0])
        stack = stacks.pop(loop[0], ())
        # After a whole turn the GIL is taken from its holder, whose stack is then the true one.
        was_held_up = waited_for_gil and _LATE_SECONDS < now - due < sys.getswitchinterval()
        moment = due if was_held_up else now
        events.note(("sample", stack, self._is_blocked(loop[1]), was_held_up), moment, moment)
        for other in stacks.values():
            if any(frame.module.startswith(_HELPING) for frame in other):
                events.note(("helper", other), now, now)

    def _next_gap(self) -> float:
        if not (self._loop and self.need):
            return _LONGEST_GAP
        gap = min(self._gap / max(self.need, _LEAST_NEED), _LONGEST_GAP)
        self._gap = min(self._gap + _SLOWING * gap, _LAST_GAP)
        return gap * self._dice.uniform(0.5, 1.5)

    def _is_blocked(self, path: bytes) -> bool:
        """The read gives up the GIL, which wakes a thread that waited only for that."""
        file = _HOLDING_GIL.open(path, os.O_RDONLY | os.O_CLOEXEC)
        if file < 0:
            return False
        size = _RELEASING_GIL.read(file, self._state, len(self._state))
        _HOLDING_GIL.close(file)
        return size > 0 and self._state.raw[:size].rpartition(b") ")[2][:1] in (b"S", b"D")
