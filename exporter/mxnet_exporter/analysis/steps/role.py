"""Tells a process that serves requests from one that runs a loop. Between requests, time is not the model's."""

from __future__ import annotations

from typing import Sequence

from .spans import Backward, Fetch, Forward, Read, Span, Urgency

_PATIENCE_SECONDS = 2.0  # for the first calls of a process that does not train
_SHORTEST_GAP_SECONDS = 0.002
_GAPS, _GAPS_SECONDS, _GAPS_SHARE = 3, 0.1, 0.3  # of the time, which a loop over data would not leave unused
_FIRST_CALLS = 2  # set-up may follow them
_SILENCE_SECONDS = 1.0  # no loop leaves that long between its calls


class _Pace:
    """The gaps between calls, other than those in which a loader gave its next batch."""

    def __init__(self) -> None:
        self.first_at = self._last_at = self._free_since = self._gap_seconds = 0.0
        self._calls = self._gaps = 0
        self._was_silent = False

    def add(self, call: Forward, is_next_batch: bool) -> None:
        self._calls += 1
        gap = call.start - self._free_since
        if self._calls <= _FIRST_CALLS:
            self.first_at = call.start
        elif self._free_since and gap > _SHORTEST_GAP_SECONDS and not is_next_batch:
            self._gaps, self._gap_seconds = self._gaps + 1, self._gap_seconds + gap
        self._was_silent = self.has_waited(call.start)
        self._free_since, self._last_at = call.ready, call.end

    def has_waited(self, now: float) -> bool:
        return self._was_silent or 0 < self._free_since < now - _SILENCE_SECONDS

    @property
    def is_known(self) -> bool:
        return self._calls >= _FIRST_CALLS + _GAPS

    @property
    def is_set_by_others(self) -> bool:
        least = max(_GAPS_SECONDS, _GAPS_SHARE * (self._last_at - self.first_at))
        return self._gaps >= _GAPS and self._gap_seconds > least


class Role:
    def __init__(self, main_thread: int) -> None:
        self.has_optimizer = False
        self.serves = False
        self.is_loop = False  # plainly so: it trains, or it goes through data of its own accord
        self.has_network = False
        self.has_inferred = False  # since it last trained
        self.in_an_epoch = False  # a loader has given it a batch, and has not ended
        self.trained_at = 0.0
        self._main_thread, self._pace = main_thread, _Pace()
        self._held: list[Span] = []
        self._has_trained = self._fed = self._epoch_ended = self._off_the_loop = False
        self._listened = self._listened_in_training = self._holds_a_bare_call = False

    @property
    def trains(self) -> bool:
        return self.has_optimizer or self._has_trained

    def sort(self, spans: Sequence[Span], listens: bool, now: float, urgency: Urgency) -> list[Span]:
        """Marks the calls that are requests, and returns the spans for the step builder."""
        had_inferred = self.has_inferred
        for span in spans:
            kind = type(span)
            # A server may compute gradients too, to explain an answer.
            if kind is Backward and (self.serves or (listens and self.has_inferred)) and not self.trains:
                self.has_network = True
            else:
                self._held.append(span)
                if kind is not Read:
                    self._note(span)
        self._listened = listens
        is_undecided = self.has_inferred and self._decide(listens, now, not had_inferred)
        if is_undecided and not self.serves and urgency == Urgency.ROUTINE:
            return []
        self.is_loop = not self.serves and (self.is_loop or self.trains or self.has_inferred)
        return self._release()

    def _decide(self, listens: bool, now: float, has_just_begun: bool) -> bool:
        """Sets `serves` if there are grounds. True if it is worth waiting for some."""
        is_driven = self._off_the_loop or self._pace.is_set_by_others
        is_early = now - self._pace.first_at < _PATIENCE_SECONDS
        if not self.trains:
            self.serves |= listens or is_driven
            return is_early
        may_serve = listens and not self._listened_in_training and not self._fed
        # Before its first training it may only be validating, with a port open for a debugger or a dashboard.
        self.serves |= may_serve and (self._has_trained or is_driven or self._pace.has_waited(now))
        if may_serve:
            return is_early or not self._pace.is_known
        return has_just_begun and not (self._has_trained or self._fed)  # a port is seen only at the next tick

    def _note(self, span: Span) -> None:
        if type(span) is Fetch:
            self.in_an_epoch = span.delivered
            self._fed |= span.delivered
            self._epoch_ended |= not span.delivered
        elif type(span) is Forward:
            self.has_network, self._holds_a_bare_call = True, self._holds_a_bare_call or span.bare
            if span.phase is None and not (span.recorded or span.training):
                self._pace.add(span, self.in_an_epoch and not self._epoch_ended)
                self._off_the_loop |= span.bare or span.thread != self._main_thread
                self.has_inferred, self._epoch_ended = True, False
        else:
            self._has_trained = self.is_loop = self.has_network = True
            self.serves = self.has_inferred = self._fed = False
            self._listened_in_training, self.trained_at = self._listened_in_training or self._listened, span.end

    def _release(self) -> list[Span]:
        spans, self._held, serving = self._held, [], self.serves
        has_strays, self._holds_a_bare_call = serving or self._holds_a_bare_call, False
        if not has_strays:
            return spans
        kept = []
        for span in reversed(spans):
            if isinstance(span, Forward):
                span.is_request = serving and span.is_inference and span.phase is None
                is_stray = span.bare or (serving and not span.is_inference and not self.trains)
                if is_stray and not span.is_request:
                    continue
            else:
                serving &= isinstance(span, (Fetch, Read))
            kept.append(span)
        return kept[::-1]
