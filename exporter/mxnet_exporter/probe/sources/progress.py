"""Whether the loop gets anywhere, and where it stands when it does not."""

from __future__ import annotations

import linecache
import re
import threading
from collections import deque
from itertools import takewhile
from typing import Iterable

from ...model.stack_text import place_in_text, without_ours
from ...model.vitals import MOST_STACK_CHARACTERS, Drought, Place, Standstill
from ...model.window import Window
from ..children import worker_pids
from ..job import Job
from ..loop.sites import TRAINING_PASS
from ..loop.spans import Backward, Explicit, Fetch, Forward, Span, Update
from ..parts.uses import use_of
from ..stacks.frames import Frame, Origin, Stack, place_in, scripts_stacks, threads_text
from .source import Source

_EXAMINE_FROM_SECONDS, _TELL_FROM_SECONDS = 10.0, 20.0
_LONGEST_LESSON = 120.0  # from one window: the process may have been suspended
_ON_CPU_CORES, _MOVING_PLACES = 0.3, 4
_MOST_WORKERS = 16
_DROUGHT_ENDS_SECONDS = 10.0
_MOST_PLACES = 64
_CHILDREN = ("multiprocessing.process", "join")
_WAITING_FOR_WORK = {
    ("multiprocessing.pool", "worker"),
    ("concurrent.futures.process", "_process_worker"),
    ("socketserver", "serve_forever"),
    ("socket", "accept"),
    ("asyncio.base_events", "run_forever"),
}


class ProgressSource(Source):
    name = "progress"
    present = False

    def start(self, job: Job) -> None:
        self.job = job
        self._counts = (0, 0)
        self._quiet = self._longest_pause = self._cpu = self._cores = 0.0
        self._has_stepped = False
        self._paths: deque[int] = deque(maxlen=30)
        self._passes, self._first_pass, self._last_pass, self._has_backward = 0, 0.0, 0.0, False
        self._usual_passes: int | None = None
        self._passed_at = 0.0
        self._updating_places: set[Place | None] = set()  # of passes that an update has followed

    def attach(self, mx: object, patches: object) -> None:
        self.present = True

    def read(self, window: Window) -> bool:
        vitals = window.vitals
        self._follow_cpu(window)
        if self._has_progressed(window) or window.idle:
            if self._has_stepped and not window.idle:
                self._longest_pause = max(self._longest_pause, self._quiet + min(window.seconds, _LONGEST_LESSON))
            self._quiet, self._has_stepped = 0.0, self.job.recorder.ends > 0
            self._paths.clear()
            self.job.withdraw_question()
        else:
            self._quiet += min(window.seconds, 2 * window.run.interval)
        if self._quiet >= _EXAMINE_FROM_SECONDS and not window.final:
            vitals.standstill = self._standstill()
        vitals.quiet_seconds = self._quiet
        vitals.longest_pause, vitals.drought = self._longest_pause, self._drought(window)
        return True

    def _follow_cpu(self, window: Window) -> None:
        cpu = sum(window.process.get(f"{whose}_cpu_seconds_total", 0.0) for whose in ("process", "worker"))
        self._cores += 0.2 * ((cpu - self._cpu) / max(window.seconds, 0.1) - self._cores)
        self._cpu = cpu

    def _has_progressed(self, window: Window) -> bool:
        """A prefetcher's thread may go on for a while without the loop."""
        recorder, before = self.job.recorder, self._counts
        self._counts, loop = (recorder.reads, recorder.lag.progress), recorder.sites.loop
        has_spans = any(type(span) is not Fetch or not loop or span.thread == loop.thread for span in self.job.spans)
        return bool(has_spans or self._counts != before or window.inferences or window.calls)

    def _standstill(self) -> Standstill | None:
        sites, stacks = self.job.recorder.sites, scripts_stacks()
        is_known = sites.loop and sites.loop.thread in stacks
        thread = sites.loop.thread if sites.loop and is_known else threading.main_thread().ident or 0
        stack = stacks.get(thread, ())
        if _waits_for_work(stack):
            return None
        self._paths.append(hash(tuple(frame.code for frame in stack)))
        answers = self.job.ask_workers(worker_pids()[:_MOST_WORKERS])
        if self._quiet < _TELL_FROM_SECONDS:
            return None
        texts = [threads_text(stacks, thread)]
        texts += [without_ours(text or f"Worker {worker} has not answered.") for worker, text in answers.items()]
        places = (place_in_text(text) for text in answers.values() if text)
        is_on_cpu = self._cores > _ON_CPU_CORES
        return Standstill(
            self._quiet,
            use_of(stack, not is_on_cpu, sites),
            is_on_cpu,
            len(set(self._paths)) >= _MOVING_PLACES or (is_on_cpu and _CHILDREN in _functions(stack)),
            "\n".join(texts)[:MOST_STACK_CHARACTERS],
            next(filter(None, places), None),
        )

    def _drought(self, window: Window) -> Drought | None:
        spans, recorder = self.job.spans, self.job.recorder
        site = recorder.sites.latest.get(TRAINING_PASS)
        since_update = list(takewhile(_is_no_update, reversed(spans)))[::-1]
        if len(since_update) < len(spans):
            passes = self._passes + len(_passes_in(takewhile(_is_no_update, spans)))
            self._usual_passes, self._passes, self._has_backward = max(self._usual_passes or 0, passes), 0, False
            if site and not _passes_in(since_update) and len(self._updating_places) < _MOST_PLACES:
                self._updating_places.add(place_in(site.stack, recorder.sites.package))
        if window.elapsed - self._passed_at > max(_DROUGHT_ENDS_SECONDS, 2 * window.seconds):
            self._first_pass = 0.0
        self._has_backward |= any(type(span) is Backward for span in since_update)
        if moments := _passes_in(since_update):
            self._first_pass = (self._passes and self._first_pass) or moments[0]
            self._passes, self._last_pass, self._passed_at = self._passes + len(moments), moments[-1], window.elapsed
        seconds = self._last_pass - self._first_pass
        is_current = self._passes and self._first_pass and window.elapsed - self._passed_at < _DROUGHT_ENDS_SECONDS
        if not (is_current and site and seconds > _EXAMINE_FROM_SECONDS):
            return None
        if self._usual_passes is None and not recorder.has_optimizer:
            return None
        place = place_in(site.stack, recorder.sites.package)
        is_elsewhere = bool(self._updating_places) and place not in self._updating_places
        return Drought(self._passes, seconds, self._usual_passes, place, self._has_backward, is_elsewhere)


def _functions(frames: Iterable[Frame]) -> set[tuple[str, str]]:
    return {(frame.module, frame.code.co_name) for frame in frames}


def _waits_for_work(stack: Stack) -> bool:
    """It has trained, and now waits for its next task, a request or a person."""
    beyond_the_script = _functions(takewhile(lambda frame: frame.origin is not Origin.SCRIPT, stack))
    is_in_mxnet = any(frame.origin is Origin.MXNET for frame in stack)
    asks = bool(stack) and re.search(r"\binput\(", linecache.getline(stack[0].code.co_filename, stack[0].line))
    return not is_in_mxnet and (bool(asks) or not beyond_the_script.isdisjoint(_WAITING_FOR_WORK))


def _is_no_update(span: Span) -> bool:
    return type(span) not in (Update, Explicit)


def _passes_in(spans: Iterable[Span]) -> list[float]:
    return [span.end for span in spans if type(span) is Forward and span.recorded]


SOURCE = ProgressSource
