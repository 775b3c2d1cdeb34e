"""Where the time of each step went."""

from __future__ import annotations

from itertools import groupby
from operator import attrgetter
from typing import Iterable, Iterator, Sequence

from ...model.vitals import DISPATCH, ENGINE, IN_A_NETWORK, JUST_BEFORE, PYTHON, Spent, Use
from ...model.window import Step, Window
from ..steps.loop import Loop
from ..steps.spans import Fetch, Read, Span
from ..tape.events import Collection, Sample
from .sites import Sites
from .split import Seen, Splitter
from .uses import use_of

_SHORTEST_OVERRUN, _WARM_UP_STEPS = 0.05, 2
_ROUNDING_SECONDS = _LEAST_NEED = 1e-3


class Parts:
    def __init__(self, sites: Sites, loop: Loop) -> None:
        self.need = 1.0  # for samples
        self._sites, self._loop, self._splitter = sites, loop, Splitter()
        self._split_until, self._phase, self._has_overrun = 0.0, "", False

    def read(
        self, window: Window, spans: Sequence[Span], samples: Iterable[Sample], collections: Iterable[Collection]
    ) -> None:
        loop, splitter = self._sites.loop, self._splitter
        window.vitals.has_passes = any(type(one) not in (Fetch, Read) for one in spans)
        if window.serving:
            self._splitter = Splitter()
            return self._read_server(window, samples)
        splitter.spans += [
            one for one in spans if type(one) not in (Fetch, Read) or not loop or one.thread == loop.thread
        ]
        splitter.seen += (self._seen(sample) for sample in samples if sample.stack)
        splitter.collections += ((one.start, one.end) for one in collections)
        steps = [step for step in window.steps if not step.is_request]
        cold = sum(step.number <= _WARM_UP_STEPS for step in steps[:_WARM_UP_STEPS])
        warm_up = list(self._split_steps(window, steps[:cold]))
        window.vitals.spent = [*warm_up, *self._split_steps(window, steps[cold:]), *self._split_overrun(window)]
        window.vitals.warm_up = len(warm_up)
        self.need = 0.0 if window.idle else splitter.need

    def _read_server(self, window: Window, samples: Iterable[Sample]) -> None:
        """Its wait for work is no part of its time. Samples are few, unless they find its own code at work."""
        seen = [(self._seen(one).use, one.is_blocked) for one in samples if one.stack]
        working = [use for use, is_blocked in seen if not is_blocked or use.part == ENGINE]
        window.vitals.spent = [Spent("", use, window.seconds / len(seen)) for use in working]
        own = [use for use in working if use.part != ENGINE and use.manner not in (IN_A_NETWORK, JUST_BEFORE)]
        self.need = 0.0 if window.idle else max(len(own) / max(len(seen), 1), _LEAST_NEED)

    def _seen(self, sample: Sample) -> Seen:
        """Python that held the GIL is seen only once it has let go, so the stack may be that of what came after."""
        use = use_of(sample.stack, sample.is_blocked, self._sites)
        is_late = sample.was_held_up and use.part in (ENGINE, DISPATCH, PYTHON) and not sample.is_blocked
        return Seen(sample.end, Use(PYTHON, use.place, JUST_BEFORE) if is_late else use)

    def _split_steps(self, window: Window, all_steps: Iterable[Step]) -> Iterator[Spent]:
        for phase, alike in groupby(all_steps, attrgetter("phase")):
            steps = list(alike)
            start = steps[0].start / 1e6 - self._loop.builder.wall_offset
            end = start + sum(step.seconds for step in steps)
            if self._has_overrun and start < self._split_until - _ROUNDING_SECONDS:
                window.vitals.earlier_overrun = Spent(phase, Use(ENGINE), self._split_until - start)
                start = self._split_until
            self._phase, self._has_overrun = phase, False
            yield from self._split(start, end)

    def _split_overrun(self, window: Window) -> Iterator[Spent]:
        """A loop that ran ahead waits for its last steps after they were counted, and no step may follow."""
        wait = next((span for span in self._splitter.spans if type(span) is not Fetch), None)
        was_ahead = self._phase and self._loop.lag.was_behind_until > self._split_until
        if was_ahead and not self._has_overrun and type(wait) is Read and wait.end - wait.start > _SHORTEST_OVERRUN:
            window.vitals.overrun = Spent(self._phase, Use(ENGINE), wait.end - self._split_until)
            self._has_overrun = True
            yield from self._split(self._split_until, wait.end)

    def _split(self, start: float, end: float) -> Iterator[Spent]:
        self._split_until = end
        return (Spent(self._phase, use, seconds) for use, seconds in self._splitter.split(start, end).items())
