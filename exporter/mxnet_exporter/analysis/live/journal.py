"""A run's last anomalies, and their lines in the log."""

from __future__ import annotations

import logging
from typing import Container, Mapping

from msgspec import structs

from ...log import logger
from ...model.report import DRIFT, LASTING, Anomaly
from ...model.window import RunInfo, Window

_MOST_ENTRIES = 50
_SECONDS_BETWEEN_LINES = 60.0  # for one operator's further spikes


class Journal:
    def __init__(self, info: RunInfo) -> None:
        self._info = info
        self._anomalies: dict[int, Anomaly] = {}  # by number
        self._standing: dict[int, set[str]] = {}  # by number: the causes that were logged
        self._logged_at: dict[str | None, float] = {}

    def add(self, number: int, anomaly: Anomaly, stands: bool, window: Window) -> bool:
        """False if it only repeats a recent one."""
        self._anomalies[number] = structs.replace(anomaly, time=window.time, trace=number, step_pair=number)
        for old in [old for old in self._anomalies if old not in self._standing][:-_MOST_ENTRIES]:
            del self._anomalies[old]
        if stands:
            self._standing[number] = set(anomaly.causes)
        elif window.elapsed - self._logged_at.get(anomaly.operator, -1e9) < _SECONDS_BETWEEN_LINES:
            logger.debug("rank %s: %s", self._info.rank, anomaly.text)
            return False
        self._logged_at[anomaly.operator] = window.elapsed
        is_grave = anomaly.pattern in (LASTING, DRIFT) or (stands and not anomaly.usual_shape)
        self._log(logging.WARNING if is_grave else logging.INFO, anomaly)
        return True

    def _log(self, level: int, anomaly: Anomaly) -> None:
        text = f"{anomaly.text} {anomaly.advice}" if anomaly.causes else anomaly.text
        logger.log(level, "rank %s: %s", self._info.rank, text)

    def keep_up_with(self, standing: Mapping[int, Anomaly], time: float, is_accepted: bool) -> None:
        """A lasting verdict's entry says what the verdict says. A spike's keeps its own figures."""
        for number, told in list(self._standing.items()):
            old, now = self._anomalies[number], standing.get(number)
            if now is None:
                self._anomalies[number] = structs.replace(old, ended=time, accepted=is_accepted)
                del self._standing[number]
                how = "is the new normal" if is_accepted else "has ended"
                logger.info(
                    "rank %s: the slowdown of %s %s", self._info.rank, old.layer or old.operator or "the step", how
                )
            elif now.pattern in (LASTING, DRIFT):
                self._anomalies[number] = structs.replace(now, time=old.time, trace=old.trace, step_pair=old.step_pair)
                if now.causes.keys() - told:
                    told.update(now.causes)
                    self._log(logging.WARNING, now)

    def recent(self, kept: Container[int]) -> tuple[Anomaly, ...]:
        """Newest first, linked only to traces that are still kept."""
        return tuple(
            anomaly if anomaly.trace in kept else structs.replace(anomaly, trace=None)
            for anomaly in reversed(self._anomalies.values())
        )
