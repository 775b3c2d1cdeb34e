"""A run's last anomalies, and their lines in the log."""

from __future__ import annotations

import logging
from collections import deque
from typing import Container, Iterable

from msgspec import structs

from ...log import logger
from ...model.report import DRIFT, INTERMITTENT, LASTING, Anomaly
from ...model.window import RunInfo, Window

_MOST_ENTRIES = 50
_SECONDS_BETWEEN_LINES = 60.0  # for one operator's further spikes


class Journal:
    def __init__(self, info: RunInfo) -> None:
        self._info = info
        self._anomalies: deque[Anomaly] = deque(maxlen=_MOST_ENTRIES)
        self.count = 0
        self._told: dict[int | None, set[str]] = {}  # the causes that were logged, by an entry's number
        self._logged_at: dict[str | None, float] = {}

    def add(self, anomaly: Anomaly, window: Window) -> int | None:
        """Returns the number under which to keep its trace, unless it only repeats a recent one."""
        self.count += 1
        self._told.pop(self.count - _MOST_ENTRIES, None)
        self._anomalies.append(structs.replace(anomaly, time=window.time, trace=self.count, step_pair=self.count))
        grave = anomaly.pattern in (LASTING, DRIFT, INTERMITTENT)
        if not grave and window.elapsed - self._logged_at.get(anomaly.operator, -1e9) < _SECONDS_BETWEEN_LINES:
            logger.debug("rank %s: %s", self._info.rank, anomaly.text)
            return None
        self._logged_at[anomaly.operator] = window.elapsed
        logger.log(logging.WARNING if grave else logging.INFO, "rank %s: %s", self._info.rank, anomaly.text)
        return self.count

    def keep_up_with(self, standing: Iterable[Anomaly]) -> None:
        """A verdict's entry says what the verdict says. Its causes are logged as they become known."""
        for now in standing:
            for index, old in reversed(list(enumerate(self._anomalies))):
                if (old.pattern, old.operator) == (now.pattern, now.operator):
                    if now.causes.keys() - self._told.setdefault(old.trace, set()):
                        self._told[old.trace] |= now.causes.keys()
                        logger.warning("rank %s: %s %s", self._info.rank, now.text, now.advice)
                    self._anomalies[index] = structs.replace(
                        now, time=old.time, trace=old.trace, step_pair=old.step_pair
                    )
                    break

    def recent(self, kept: Container[int]) -> tuple[Anomaly, ...]:
        """Newest first, linked only to traces that are still kept."""
        return tuple(
            anomaly if anomaly.trace in kept else structs.replace(anomaly, trace=None)
            for anomaly in reversed(self._anomalies)
        )
