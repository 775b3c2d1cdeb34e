"""Tells a process that serves requests from one that runs a loop. Between requests, time is not the model's."""

from __future__ import annotations

from typing import Iterable

from .spans import Fetch, Forward, Read, Span, Urgency

_PATIENCE_SECONDS = 2.0  # for the first calls of a process that does not train
_SHORTEST_GAP_SECONDS = 0.002
_GAPS_SECONDS, _GAPS_SHARE = 0.1, 0.3  # of the time, which a loop over data would not leave unused
_FIRST_CALLS = 2  # set-up may follow them


class Role:
    def __init__(self, main_thread: int) -> None:
        self.serves = False
        self.trains = False
        self.is_loop = False  # plainly so: it trains, or it goes through data of its own accord
        self.has_network = False
        self.has_inferred = False  # since it last trained
        self.active_at: float | None = None
        self._main_thread = main_thread
        self._held: list[Span] = []
        self._fed = False  # a loader has given it a batch
        self._listened = self._listened_in_training = False
        self._calls = 0
        self._free_since = self._gap_seconds = self._first_at = 0.0

    def sort(self, spans: Iterable[Span], listens: bool, now: float, urgency: Urgency) -> list[Span]:
        """Marks the calls that are requests, and returns the spans for the step builder."""
        calls: list[Forward] = []  # since the last span of training
        for span in spans:
            self._held.append(span)
            if isinstance(span, Fetch):
                self._fed |= span.delivered
            elif isinstance(span, Forward) and span.is_inference and span.phase is None:
                calls.append(span)
            elif not isinstance(span, (Forward, Read)):
                self.trains = self.is_loop = True
                self.serves = self.has_inferred = self._fed = False
                self._listened_in_training |= self._listened
                calls.clear()
            self.has_network |= not isinstance(span, (Fetch, Read))
            self.active_at = span.end
        self._listened = listens
        self.has_inferred |= bool(calls)
        self.serves = self.serves or (self.has_inferred and self._looks_like_a_server(calls, listens))
        is_undecided = self.has_inferred and not (self.serves or self.trains or self._fed)
        if is_undecided and urgency == Urgency.ROUTINE and now - self._first_at < _PATIENCE_SECONDS:
            return []
        self.is_loop = not self.serves and (self.is_loop or self.trains or self.has_inferred)
        return self._release()

    def _looks_like_a_server(self, calls: list[Forward], listens: bool) -> bool:
        if self.trains:
            return listens and not self._listened_in_training and not self._fed
        for call in calls:
            self._calls += 1
            gap = call.start - self._free_since
            if self._calls <= _FIRST_CALLS:
                self._first_at = call.start
            elif self._free_since and gap > _SHORTEST_GAP_SECONDS:
                self._gap_seconds += gap
            self._free_since = call.ready or 0.0
        if listens or any(call.thread != self._main_thread or call.bare for call in calls):
            return True
        seconds = (self.active_at or 0.0) - self._first_at
        return not self._fed and self._gap_seconds > max(_GAPS_SECONDS, _GAPS_SHARE * seconds)

    def _release(self) -> list[Span]:
        spans, self._held, is_request = self._held, [], self.serves
        kept = []
        for span in reversed(spans):
            if isinstance(span, Forward):
                span.is_request = is_request and span.is_inference and span.phase is None
                if span.bare and not span.is_request:
                    continue
            else:
                is_request &= isinstance(span, (Fetch, Read))
            kept.append(span)
        return kept[::-1]
