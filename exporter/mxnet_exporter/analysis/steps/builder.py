"""Makes steps of spans. It is pure: it knows neither MXNet nor a clock."""

from __future__ import annotations

from functools import lru_cache
from math import prod
from typing import Iterable, Iterator, NamedTuple, Sequence

from msgspec.structs import replace

from ...model.shapes import shape_text
from ...model.vitals import DATA
from ...model.window import INFERENCE, TRAIN, VALIDATION, Step
from .batches import QUIET_SECONDS, Batch, Batches
from .models import Models
from .repeats import Repeats
from .samples import Layouts
from .spans import Backward, Explicit, Fetch, Forward, Read, Shapes, Span, Update, Urgency
from .turns import Turns, Work, most
from .waits import Waits

_FIX = "Add this line at the end of each turn of the loop: mxnet_exporter.step(samples=batch_size)"
_NO_UPDATES = f"Steps cannot be followed: backward passes run, but no Trainer or Module makes an update. {_FIX}"
_NO_SAMPLES = f"Samples are not counted: it is not clear how many the network is fed. {_FIX}"
_NO_LOADER = "Data wait is sampled, not timed: the loop's batches come from the script's own code."
_WRAPPED_LOADER = "Data wait is partly sampled: the loader is inside another iterator, which cannot be timed."
_PASSES_WITHOUT_UPDATE, _ACCUMULATED_WITHOUT_UPDATE, _WITHOUT_UPDATE_AT_THE_END = 40, 1100, 3
_STEPS_BEFORE_A_NOTE = 10


class Note(NamedTuple):
    text: str
    logged: bool  # else it is only on the page


class StepBuilder:
    def __init__(self, is_explicit: bool = False) -> None:
        self.models = Models()
        self._batches, self._turns, self._waits = Batches(), Turns(), Waits()
        self._work = Work()
        self.is_explicit = is_explicit  # the script calls step(), so nothing else ends one
        self._saw_backward = self._serves = False
        self._number = self._number_at_turn = 0
        self._repeats = Repeats()
        self._ended_at: float | None = None
        self._latest_span_at = 0.0
        self.wall_offset = 0.0
        self._loop_threads: set[int] = set()
        self._update_thread = 0
        self._passes_since_update = 0
        self._accumulates = False
        self._steps_without_samples = 0
        self._layouts = Layouts()
        self._last_turn: list[Work] = []
        self._steps: list[Step] = []

    def build(
        self, spans: Sequence[Span], now: float, wall_offset: float = 0.0, urgency: Urgency = Urgency.ROUTINE
    ) -> list[Step]:
        """`wall_offset` turns a span's time into the wall clock's."""
        self.wall_offset = wall_offset
        at, repeats = 0, self._repeats
        while at < len(spans):
            turn = spans[at : at + repeats.length]
            if repeats.step and repeats.matches(turn):
                self._repeat(repeats.step, turn)
                at += len(turn)
            else:
                self._follow(spans[at])
                at += 1
        if not self.is_explicit:
            quiet = now - self._latest_span_at
            self._validate(self._batches.release(quiet, urgency))
            if urgency >= Urgency.FLUSH or quiet > QUIET_SECONDS:
                self._train(self._turns.settle())
        steps, self._steps = self._steps, []
        return steps

    def interrupt(self) -> None:
        """Some spans were lost, so the time until the next belongs to no step that we know."""
        self._ended_at, self._work, self._repeats = None, Work(), Repeats()

    @property
    def signatures(self) -> set[tuple[int, bool, bool]]:
        """Of the forward calls of the latest training step."""
        return {signature for work in self._last_turn for signature in work.signatures}

    @property
    def undecided_from(self) -> int | None:
        return None if self.is_explicit else self._turns.first_marked or self._batches.first_marked

    def notes(self, at_the_end: bool) -> Iterator[Note]:
        limit = _ACCUMULATED_WITHOUT_UPDATE if self._accumulates else _PASSES_WITHOUT_UPDATE
        if at_the_end and not self._last_turn:
            limit = _WITHOUT_UPDATE_AT_THE_END
        if self._passes_since_update >= limit:
            yield Note(_NO_UPDATES, True)
        if self._steps_without_samples >= _STEPS_BEFORE_A_NOTE:
            yield Note(_NO_SAMPLES, True)
        if (
            self._number >= _STEPS_BEFORE_A_NOTE
            and not self._serves
            and (self._waits.is_hidden or not self._waits.seen)
        ):
            yield Note(_WRAPPED_LOADER if self._waits.is_hidden else _NO_LOADER, False)

    def _follow(self, span: Span) -> None:
        self._repeats.note(span)
        self._add(span)
        if self._number != self._number_at_turn:
            step = self._steps[-1] if self._steps and self._number == self._number_at_turn + 1 else None
            is_clean = isinstance(span, (Update, Explicit)) and not (self._batches.holds_any or self._turns.is_open)
            self._repeats.turn_ended(step if is_clean and step and step.mark == span.number else None)
            self._number_at_turn = self._number

    def _repeat(self, model: Step, turn: Sequence[Span]) -> None:
        last = turn[-1]
        if self._waits.is_in_use:
            for span in turn:
                if isinstance(span, Fetch):
                    self._waits.add(span)
                elif span.thread in self._loop_threads:
                    self._waits.note(span)
        start, self._latest_span_at = self._ended_at or last.end, last.end
        self._ended_at = max(last.end, start)
        self._number_at_turn = self._number = self._number + 1
        self._steps_without_samples += model.samples is None and not self.is_explicit
        step = replace(
            model,
            number=self._number,
            start=int((start + self.wall_offset) * 1e6),
            seconds=self._ended_at - start,
            mark=last.number,
            parts=self._parts(self._waits.take((last.thread,), last.end)) if self._waits.is_in_use else {},
        )
        self._keep(step)

    def _parts(self, waits: list[Fetch]) -> dict[str, float]:
        if not waits or (self._waits.is_hidden and any(fetch.wrapped for fetch in waits)):
            return {}
        return {DATA: sum(fetch.end - fetch.start for fetch in waits)}

    def _add(self, span: Span) -> None:
        if isinstance(span, (Fetch, Read)) and self._loop_threads and span.thread not in self._loop_threads:
            if isinstance(span, Fetch):  # its thread may be about to join the loop
                self._waits.add(span)
            return
        self._latest_span_at = span.end
        if isinstance(span, Forward) and span.is_request:
            return self._add_request(span)
        if isinstance(span, Fetch):
            self._waits.add(span)
            if span.delivered:
                self._work.fetched = True
                self._batches.note_fetch()
            return
        self._waits.note(span)
        if isinstance(span, Read):
            return self._batches.note_read(span)
        if len(self._loop_threads) > 1000:
            self._loop_threads.clear()
        self._loop_threads.add(span.thread)
        if isinstance(span, Forward):
            self._accumulates = span.network.accumulates if span.recorded else self._accumulates
            self._batches.add(span)
            self._validate(self._batches.release())
        elif isinstance(span, Backward):
            self._saw_backward = True
            self._passes_since_update += 1
            self._take_pass()
        elif isinstance(span, Update):
            self._update(span)
        elif isinstance(span, Explicit):
            self._end_explicit_step(span)

    def _add_request(self, call: Forward) -> None:
        self._train(self._turns.settle())
        if self._batches.holds_any:  # the server's warm-up
            self._batches.take_all()
        self._number += 1
        start, seconds = int((call.start + self.wall_offset) * 1e6), max(call.ready, call.end) - call.start
        step = Step(self._number, f"{INFERENCE} {self.models.name_of(call.network)}", start, seconds, mark=call.number)
        step.shape, step.size = _describe((call.shapes,))
        step.is_request, step.crowded, self._ended_at = True, call.crowded, None
        self._keep(step)

    def _take_pass(self) -> None:
        validation, training = self._batches.sort_out()
        self._validate(validation)
        self._work.add_pass(training, self._layouts.batched)

    def _update(self, span: Update) -> None:
        self._passes_since_update = 0
        if self.is_explicit:
            return
        if self._batches.holds_any or not self._saw_backward:
            self._take_pass()
        work, self._work = self._work, Work()
        work.optimizer, work.told, work.last, self._update_thread = span.optimizer, span.told, span, span.thread
        work.teach(self._layouts)
        self._train(self._turns.add(work))
        if work.optimizer == self._turns.leader:
            self._batches.step_ended(work.trained)

    def _end_explicit_step(self, span: Explicit) -> None:
        self.is_explicit, self._passes_since_update = True, 0
        work, self._work = self._work, Work()
        work.add_pass(self._batches.take_all(), self._layouts.batched)
        work.last, self._update_thread = span, span.thread
        self._last_turn = [*self._turns.take_all(), work]
        self._emit(self._last_turn, TRAIN, span.samples)
        self._steps_without_samples = 0

    def _train(self, turns: Iterable[list[Work]]) -> None:
        for self._last_turn in turns:
            known = self._emit(self._last_turn, TRAIN).samples is not None
            self._steps_without_samples = 0 if known else self._steps_without_samples + 1

    def _validate(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            if self.is_explicit:
                self._work.add_pass(batch.calls, self._layouts.batched)
                continue
            self._train(self._turns.settle())
            work = Work()
            work.add_pass(batch.calls, self._layouts.batched)
            work.last, work.fingerprint = batch.calls[-1], 0
            self._emit([work], VALIDATION)

    def _emit(self, works: list[Work], phase: str, samples: int | None = None) -> Step:
        last = works[-1].last
        waits = self._waits.take((last.thread, self._update_thread), last.end)
        if self._ended_at is None:
            starts = (*(work.start for work in works), *(fetch.start for fetch in waits))
            self._ended_at = min((start for start in starts if start is not None), default=last.start)
        start, self._ended_at = self._ended_at, max(last.end, self._ended_at)
        shape, size = _describe(tuple(shapes for work in works for shapes in work.shapes))
        self._number += 1
        step = Step(
            self._number,
            last.phase or phase,
            int((start + self.wall_offset) * 1e6),
            self._ended_at - start,
            most(work.samples(self._layouts) for work in works) if samples is None else samples,
            shape=shape,
            size=size,
            network=next((work.fingerprint for work in works if work.optimizer == self._turns.leader), 0),
            mark=last.number,
            parts=self._parts(waits),
        )
        self._keep(step)
        return step

    def _keep(self, step: Step) -> None:
        self._steps.append(step)
        self._serves = step.is_request


@lru_cache(maxsize=512)
def _describe(calls: tuple[Shapes, ...]) -> tuple[str, int]:
    shapes = [shape for call in dict.fromkeys(calls) for shape in call]
    if len(shapes) > 16:
        shapes = list(dict.fromkeys(shapes))[:32]
    return ", ".join(map(shape_text, shapes)), sum(map(prod, shapes))
