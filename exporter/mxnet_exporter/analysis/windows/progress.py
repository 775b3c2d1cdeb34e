"""Whether the loop gets anywhere, and where it stands when it does not."""

from __future__ import annotations

import re
from collections import deque
from itertools import takewhile
from typing import Iterable, Iterator, Sequence

from ...job.frames import MXNET, SCRIPT
from ...job.recorder import TRAINING_PASS
from ...model.stack_text import place_in_text, without_ours
from ...model.vitals import DATA, MOST_STACK_CHARACTERS, MissingUpdates, Place, Standstill
from ...model.window import Window
from ..parts.sites import Sites
from ..parts.stacks import Stack, functions_in, place_in, threads_text
from ..parts.uses import use_of
from ..steps.loop import Loop
from ..steps.spans import Backward, Explicit, Fetch, Forward, Span, Update
from ..tape.events import Threads
from ..tape.reading import HostReading, Status

_EXAMINE_FROM_SECONDS, _TELL_FROM_SECONDS = 10.0, 20.0
_ON_CPU_CORES, _MOVING_PLACES = 0.3, 4
_PASSES_END_SECONDS = 10.0
_MOST_PLACES = 64
_FROM_THE_PARENT = re.compile(r'  File ".*/popen_fork.py".*\n(  .*\n?)*')  # a worker's stack at its fork
_CHILDREN = ("multiprocessing.process", "join")
_WAITING_FOR_WORK = {
    ("multiprocessing.pool", "worker"),
    ("concurrent.futures.process", "_process_worker"),
    ("socketserver", "serve_forever"),
    ("socket", "accept"),
    ("asyncio.base_events", "run_forever"),
}


class Progress:
    def __init__(self, sites: Sites, loop: Loop) -> None:
        self.wants_workers = False  # their stacks
        self._sites, self._loop, self._marks = sites, loop, 0
        self._quiet = self._longest_pause = self._cpu = self._cores = 0.0
        self._has_stepped = False
        self._paths: deque[int] = deque(maxlen=30)
        self._passes, self._first_pass, self._last_pass, self._has_backward = 0, 0.0, 0.0, False
        self._usual_passes: int | None = None
        self._passed_at = 0.0
        self._updating_places: set[Place | None] = set()  # of passes that an update has followed

    def read(
        self,
        window: Window,
        spans: Sequence[Span],
        has_calls: bool,
        threads: Threads | None,
        host: HostReading | None,
        status: Status,
    ) -> None:
        vitals, self.wants_workers = window.vitals, False
        self._follow_cpu(window)
        if self._has_progressed(spans) or has_calls or window.inferences or window.idle:
            if self._has_stepped and not window.idle:
                self._longest_pause = max(self._longest_pause, self._quiet + window.seconds)
            self._quiet, self._has_stepped = 0.0, self._loop.ends > 0
            self._paths.clear()
        else:
            self._quiet += window.seconds
        if self._quiet >= _EXAMINE_FROM_SECONDS and threads and not window.final:
            vitals.standstill = self._standstill(threads, host, status)
        vitals.quiet_seconds = self._quiet
        vitals.longest_pause, vitals.missing_updates = self._longest_pause, self._missing_updates(window, spans, status)

    def _follow_cpu(self, window: Window) -> None:
        cpu = sum(window.process.get(f"{whose}_cpu_seconds_total", 0.0) for whose in ("process", "worker"))
        self._cores += 0.2 * ((cpu - self._cpu) / max(window.seconds, 0.1) - self._cores)
        self._cpu = cpu

    def _has_progressed(self, spans: Sequence[Span]) -> bool:
        """A prefetcher's thread may go on for a while without the loop."""
        before, self._marks, loop = self._marks, self._loop.lag.progress, self._sites.loop
        return self._marks != before or any(
            type(one) is not Fetch or not loop or one.thread == loop.thread for one in spans
        )

    def _standstill(self, threads: Threads, host: HostReading | None, status: Status) -> Standstill | None:
        sites, stacks = self._sites, {thread: stack for thread, _, stack in threads.threads}
        thread = sites.loop.thread if sites.loop and sites.loop.thread in stacks else status.main_thread
        stack, is_on_cpu = stacks.get(thread, ()), self._cores > _ON_CPU_CORES
        if _waits_for_work(stack):
            return None
        self._paths.append(hash(tuple(frame.code for frame in stack)))
        use = use_of(stack, not is_on_cpu, sites)
        # With no `watch`, py-spy is the job's own child. A loop that waits for a batch cannot mistake it for a worker.
        self.wants_workers = status.options.watched or use.part == DATA
        if self._quiet < _TELL_FROM_SECONDS:
            return None
        workers = list(_workers_stacks(host, status))
        text = "\n".join([threads_text(threads.threads, thread), *workers])[:MOST_STACK_CHARACTERS]
        is_moving = len(set(self._paths)) >= _MOVING_PLACES or (is_on_cpu and _CHILDREN in functions_in(stack))
        return Standstill(
            self._quiet, use, is_on_cpu, is_moving, text, next(filter(None, map(place_in_text, workers)), None)
        )

    def _missing_updates(self, window: Window, spans: Sequence[Span], status: Status) -> MissingUpdates | None:
        site = self._sites.latest.get(TRAINING_PASS)
        since_update = list(takewhile(_is_no_update, reversed(spans)))[::-1]
        if len(since_update) < len(spans):
            passes = self._passes + len(_passes_in(takewhile(_is_no_update, spans)))
            self._usual_passes, self._passes, self._has_backward = max(self._usual_passes or 0, passes), 0, False
            if site and not _passes_in(since_update) and len(self._updating_places) < _MOST_PLACES:
                self._updating_places.add(place_in(site.stack, self._sites.package))
        if window.elapsed - self._passed_at > max(_PASSES_END_SECONDS, 2 * window.seconds):
            self._first_pass = 0.0
        self._has_backward |= any(type(span) is Backward for span in since_update)
        if moments := _passes_in(since_update):
            self._first_pass = (self._passes and self._first_pass) or moments[0]
            self._passes, self._last_pass, self._passed_at = self._passes + len(moments), moments[-1], window.elapsed
        seconds = self._last_pass - self._first_pass
        is_current = self._passes and self._first_pass and window.elapsed - self._passed_at < _PASSES_END_SECONDS
        if not (is_current and site and seconds > _EXAMINE_FROM_SECONDS):
            return None
        if self._usual_passes is None and not status.has_optimizer:
            return None
        place = place_in(site.stack, self._sites.package)
        is_elsewhere = bool(self._updating_places) and place not in self._updating_places
        return MissingUpdates(self._passes, seconds, self._usual_passes, place, self._has_backward, is_elsewhere)


def _workers_stacks(host: HostReading | None, status: Status) -> Iterator[str]:
    for worker, stacks in host.stacks.items() if host else ():
        if worker != status.process:
            text = re.sub(
                r"(?m)^(Current t|T)hread ", f"Worker {worker}, thread ", _FROM_THE_PARENT.sub("", stacks.text)
            )
            yield without_ours(text or f"Worker {worker} has no stack here, since {stacks.obstacle}.")


def _waits_for_work(stack: Stack) -> bool:
    """It has trained, and now waits for its next task, a request or a person."""
    beyond_the_script = functions_in(takewhile(lambda frame: frame.origin != SCRIPT, stack))
    asks = bool(stack) and stack[0].asks
    return all(frame.origin != MXNET for frame in stack) and (
        asks or not beyond_the_script.isdisjoint(_WAITING_FOR_WORK)
    )


def _is_no_update(span: Span) -> bool:
    return type(span) not in (Update, Explicit)


def _passes_in(spans: Iterable[Span]) -> list[float]:
    return [span.end for span in spans if type(span) is Forward and span.recorded]
