"""Where the hooks put their spans, from any thread. It decides nothing, and never waits."""

from __future__ import annotations

import itertools
import threading
import time
from collections import deque
from typing import TYPE_CHECKING, Any, Callable, Sequence, TypeVar

from ...faults import ours, suppress_ours
from ...health import Health
from ...model.window import TRAIN, VALIDATION
from ..mxnet.marks import Handle, Marks
from ..mxnet.profiling import Profiling
from .inferences import Inference, Inferences
from .lag import EngineLag
from .sites import UPDATE, Sites
from .spans import Explicit, Forward, Span

if TYPE_CHECKING:
    from ..layers.symbols import Symbols
    from ..timer.passes import Passes

T = TypeVar("T")
NOT_READ, WAITED_FOR, VALUES_READ = range(3)
_MOST_QUEUED = 200_000
_MOST_PHASES = 16
_MARKS_APART = 0.05  # seconds, while the profiler takes no trace
_FIRST_STEPS = 6


class _Thread(threading.local):
    in_network = False
    loading = False  # a block that is called meanwhile is a transform
    scope = 0
    hints: tuple[int, ...] = ()
    inference: Inference | None = None  # its latest, until it has waited for that


class Recorder:
    def __init__(self) -> None:
        self.health = Health("steps")
        self.active = True
        self.thread = _Thread()
        self.marks: Marks | None = None
        self.passes: Passes | None = None  # with the timer
        self.profiling: Profiling | None = None  # this and the next, without it
        self.symbols: Symbols | None = None
        self.inferences = Inferences()
        self.sites, self.lag = Sites(), EngineLag()
        self.reads = 0
        self.has_optimizer = False
        self.hook_seconds = 0.0
        self.numbers = itertools.count(1)  # for spans and for scopes
        self.read = VALUES_READ  # how far the results of the latest pass have been read
        self.ends = 0  # spans so far that may have ended a step
        self.on_mark: Callable[[], None] = lambda: None
        self.on_first_steps: Callable[[], None] = lambda: None
        self.latest_weights: Callable[[], Sequence[Handle]] = tuple  # of the network that was called last
        self.unfreed: deque[Callable[[], None]] = deque()  # for each graph that one of our threads would have freed
        self._spans: deque[Span] = deque()
        self.phase: str | None = None
        self._phases = {TRAIN, VALIDATION}
        self._marked_at = 0.0

    def guarded(self, work: Callable[..., T], *arguments: Any) -> T | None:
        """Runs a hook's own part. A fault in it turns the hooks off for a while; the script's exceptions pass."""
        if not (self.active and self.health.on):
            return None
        started = time.perf_counter()
        try:
            result = work(*arguments)
        except Exception as error:
            self.health.failed(ours(error))
            return None
        self.hook_seconds += time.perf_counter() - started
        return result

    def add(self, span: Span) -> None:
        span.number, span.phase = next(self.numbers), self.phase
        if type(span) is Forward and span.recorded in self.sites.wanted:
            self.sites.note(span.recorded)
        if self.unfreed and type(span) is Forward:
            self.free_graphs()
        if len(self._spans) < _MOST_QUEUED:
            self._spans.append(span)
        else:
            self.health.dropped += 1

    def free_graphs(self) -> None:
        with suppress_ours(IndexError):
            while True:
                self.unfreed.popleft()()

    def take(self) -> list[Span]:
        return [self._spans.popleft() for _ in range(len(self._spans))]

    def mark(self, span: Span, written: Callable[[], Sequence[Handle]]) -> None:
        """After a span that may end a step. `written` gives arrays that are complete when the engine has ended it."""
        if self._is_mark_due(span) and self.marks:
            self.marks.push(span.number, written())

    def infer(self, span: Forward, outputs: Sequence[Handle]) -> None:
        """Instead of `mark`, after a call outside training."""
        mark = span.number if self._is_mark_due(span) else None
        if self.marks:
            self.thread.inference = self.inferences.add(span, outputs, self.marks, mark)
            self.lag.after_step(span.end, self.marks, lambda: outputs)

    def _is_mark_due(self, span: Span) -> bool:
        self.ends += 1
        if self.ends == _FIRST_STEPS:
            self.on_first_steps()
        profiling = self.profiling
        if profiling and profiling.profiler:
            if not (profiling.recording and (profiling.plan.trace or span.end - self._marked_at > _MARKS_APART)):
                return False
            self._marked_at = span.end
            profiling.profiler.pause_if_forgotten()
        self.on_mark()
        return True

    def begin_update(self, name_of: Callable[[Any], str], updater: Any) -> None:
        if self.passes:
            self.passes.begin_update(self.phase, name_of(updater))

    def end(self, span: Span, written: Callable[[], Sequence[Handle]]) -> None:
        """Adds an update, or the script's own end of a step."""
        self.thread.in_network = self.thread.loading = False  # in case a signal's exception cut a hook short
        self.add(span)
        self.read = NOT_READ
        if self.passes:
            self.passes.end_step()
        self.mark(span, written)
        if UPDATE in self.sites.wanted:
            self.sites.note(UPDATE)
        if self.marks:
            self.lag.after_step(span.end, self.marks, written)

    def explicit_step(self, samples: int | None) -> None:
        def add() -> None:
            now, count = time.perf_counter(), None if samples is None else max(int(samples), 0)  # it may be NumPy's
            self.end(Explicit(threading.get_ident(), now, now, samples=count), self.latest_weights)

        self.guarded(add)

    def set_phase(self, name: str | None) -> str | None:
        """Returns the one before."""
        if name is not None and name not in self._phases:
            if len(self._phases) < _MOST_PHASES:
                self._phases.add(name)
            else:
                name = "(other)"
        previous, self.phase = self.phase, name
        return previous
