"""What the sampler notes once in each interval. The reader makes a window of the events up to a tick."""

import ctypes
import sys
import time
from typing import Any, Dict, Tuple

from . import process
from .collector import Collections
from .events import Events
from .frames import stacks_of
from .layout import Device
from .recorder import Recorder
from .tape import Tape
from .threads import OURS

_SHORTEST_COLLECTION = 0.0002
_MOST_THREADS = 64


class Ticks:
    def __init__(self, tape: Tape, library: Any, recorder: Recorder, interval: float) -> None:
        self.due = 0.0
        self._tape, self._library, self._recorder, self._interval = tape, library, recorder, interval
        self._collections, self._ends = Collections(), -1

    def note(self, events: Events, with_stacks: bool, sampler_seconds: float, is_flush: bool) -> None:
        recorder, header = self._recorder, self._tape.header
        for start, end in self._collections.take():
            if end - start > _SHORTEST_COLLECTION:
                events.note(("collection",), start, end)
        if with_stacks and recorder.ends == self._ends:  # the loop may be stuck
            note_threads(events)
        self._ends, counts = recorder.ends, (recorder.reads, self._tape.counts.calls)
        listens, peaks, now = process.listens(), self._peaks(), time.monotonic()
        facts = "tick", *counts, time.time() - now, listens, peaks, time.process_time(), sampler_seconds, is_flush
        events.note((*facts, process.kernel_work()), now, now)
        header.ticked_at, header.ticks = now, header.ticks + 1

    def schedule(self) -> None:
        """All processes tick at once, and their reader looks just afterwards."""
        self.due = (time.monotonic() // self._interval + 1) * self._interval

    def _peaks(self) -> Tuple[int, ...]:
        """By device, since the last tick."""
        devices = self._tape.counts.devices[: self._tape.counts.device_count] if self._library else ()
        return tuple(self._library.timer_take(ctypes.byref(device, Device.peak.offset)) for device in devices)

    def close(self) -> None:
        self._collections.close()


def python_threads() -> Dict[int, Any]:
    return {one.ident: one for one in getattr(sys.modules.get("threading"), "_active", {}).copy().values()}


def note_threads(events: Events) -> None:
    named = python_threads()
    stacks = sorted(
        (item for item in stacks_of().items() if item[0] not in OURS), key=lambda item: item[0] not in named
    )
    threads = ((thread, str(getattr(named.get(thread), "name", hex(thread)))[:100], stack) for thread, stack in stacks)
    events.note_now("threads", tuple(threads)[:_MOST_THREADS])
