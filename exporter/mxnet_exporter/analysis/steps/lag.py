"""How far the engine is behind the loop, by the stamps of the marks that it has passed."""

from __future__ import annotations

from collections import deque
from typing import Iterable

from ...model.vitals import Lag
from .spans import Explicit, Forward, Span, Update

_MOST_PENDING = 500_000
_FEWEST_STEPS = 3


class EngineLag:
    def __init__(self) -> None:
        self.progress = 0  # marks that the engine has passed
        self.was_behind_until = 0.0
        self._pending: deque[Span] = deque(maxlen=_MOST_PENDING)
        self._passed_at = 0.0, 0.0  # the last two
        self._step_seconds: float | None = None

    def read(self, spans: Iterable[Span], stamps: Iterable[tuple[int, float]], now: float) -> Lag | None:
        """None while the engine keeps up."""
        pending, (earlier, later), busy_seconds, busy_steps = self._pending, self._passed_at, 0.0, 0
        pending += (
            one for one in spans if type(one) in (Update, Explicit) or (type(one) is Forward and not one.training)
        )
        for number, moment in stamps:
            while pending and pending[0].number <= number:
                self.progress += 1
                if pending.popleft().end < earlier:  # it was queued already, so the engine never rested
                    busy_seconds += moment - later
                    busy_steps += 1
                    self.was_behind_until = moment
                earlier, later = later, moment
        self._passed_at = (earlier, later)
        self._step_seconds = busy_seconds / busy_steps if busy_steps else self._step_seconds
        if len(pending) < _FEWEST_STEPS:
            return None
        self.was_behind_until = now
        return Lag(len(pending) - 1, now - pending[0].end, self._step_seconds)
