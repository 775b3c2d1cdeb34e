"""A run's last anomalies, and their lines in the log."""

from __future__ import annotations

import logging
from collections import deque
from typing import Container

from msgspec import structs

from ..log import logger
from ..model.report import INTERMITTENT, LASTING, Anomaly
from ..model.window import Window

_SECONDS_BETWEEN_LINES = 60.0  # for one operator's further spikes


class Journal:
    def __init__(self, rank: str) -> None:
        self._rank = rank
        self._anomalies: deque[Anomaly] = deque(maxlen=50)
        self._count = 0
        self._logged_at: dict[str | None, float] = {}

    def add(self, anomaly: Anomaly, window: Window) -> int | None:
        """Returns the number under which to keep its trace, unless it only repeats a recent one."""
        self._count += 1
        self._anomalies.append(structs.replace(anomaly, time=window.time, trace=self._count))
        grave = anomaly.pattern in (LASTING, INTERMITTENT)
        if not grave and window.elapsed - self._logged_at.get(anomaly.operator, -1e9) < _SECONDS_BETWEEN_LINES:
            logger.debug("rank %s: %s", self._rank, anomaly.text)
            return None
        self._logged_at[anomaly.operator] = window.elapsed
        logger.log(logging.WARNING if grave else logging.INFO, "rank %s: %s", self._rank, anomaly.text)
        return self._count

    def recent(self, kept: Container[int]) -> tuple[Anomaly, ...]:
        """Newest first, linked only to traces that are still kept."""
        return tuple(
            anomaly if anomaly.trace in kept else structs.replace(anomaly, trace=None)
            for anomaly in reversed(self._anomalies)
        )
