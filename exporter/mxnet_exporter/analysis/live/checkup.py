"""Keeps a run's condition, diagnoses it, and logs what is new."""

from __future__ import annotations

from collections import deque
from math import inf
from statistics import median_low
from typing import Sequence

from ...health import Health
from ...log import logger
from ...model.kinds import BOOKKEEPING, kind_of
from ...model.records import Call, Row
from ...model.report import HANG, INFO, Diagnosis
from ...model.vitals import LOADER_WORKERS, PREFETCHED, Crowding, Spent, Vitals
from ...model.window import OWN_PREFIX, RunInfo, Step, Window
from ..detect.diagnoses import checked
from ..stats.condition import Condition, Outside
from ..stats.graphs import Graphs
from ..stats.growth import Growth
from ..stats.ledger import Ledger
from ..stats.recent import IN_PYTHON, RecentTime
from ..stats.totals import Totals

_LAST = 10  # steps and operators
_RHYTHM = 3  # steps or inferences
_CROWDING_READINGS = 3
_AFTERMATH_SECONDS = 5.0  # in which a failure counts as the end of a standstill
_WORTH_A_LOOK = 0.15  # of the loop's time
_SECONDS_BETWEEN_LINES = 1800.0  # for one diagnosis


class Checkup:
    def __init__(self, info: RunInfo) -> None:
        self.health = Health("diagnoses")
        self.outside = Outside()
        self.growth = Growth()
        self.wants_helpers = False  # samples of their stacks
        self._info, self._ledger, self._has_read = info, Ledger(), False
        self._crowding: deque[Crowding] = deque(maxlen=_CROWDING_READINGS)
        self._steps: deque[Step] = deque(maxlen=_LAST)
        self._operators: Sequence[str] = ()
        self._stood = Vitals(), 0.0  # at the latest standstill, and when
        self._logged_at: dict[str, float] = {}

    def add(self, window: Window, rows: Sequence[Row], calls: Sequence[Call], totals: Totals) -> list[Spent]:
        """Returns the window's time by part."""
        spent, self._has_read = window.vitals.spent, True
        with self.health.attempt():
            spent = self._ledger.add(window, rows, totals)
            self.growth.add(window)
            self._steps += window.steps[-_LAST:]
            self._crowding += filter(None, [window.vitals.crowding])
            if calls or not self._operators:
                names = [one.name for one in calls[-20 * _LAST :] or rows]
                working = [name for name in names if kind_of(name) != BOOKKEEPING and not name.startswith(OWN_PREFIX)]
                self._operators = working[-_LAST:] or self._operators
        return spent

    def diagnoses(self, window: Window, totals: Totals, graphs: Graphs) -> tuple[Diagnosis, ...]:
        try:
            condition = self._condition(window, totals, graphs)
            found, totals.hot_lines = checked(condition), condition.recent.hot_lines() or totals.hot_lines
            totals.page_fault_share = condition.recent.page_faults if self._has_read else totals.page_fault_share
            self.wants_helpers = _waits_for_helpers(condition.recent)
        except Exception as error:
            self.health.failed(error)
            return ()
        if self._has_read:
            totals.diagnoses = found
        else:  # restored from a checkpoint, which holds the diagnoses and not their grounds
            found = (
                *totals.diagnoses,
                *(one for one in found if all(one.code != old.code for old in totals.diagnoses)),
            )
        if self._has_read and not window.final:  # a traceback or a summary follows
            self._log(found, window.elapsed)
        return found

    def _condition(self, window: Window, totals: Totals, graphs: Graphs) -> Condition:
        stood, until = self._stood = (window.vitals, window.elapsed) if window.vitals.standstill else self._stood
        is_its_end = window.state == "failed" and window.elapsed - until < _AFTERMATH_SECONDS
        vitals = stood if is_its_end else window.vitals
        crowding = None
        if len(self._crowding) == _CROWDING_READINGS:
            threads, waiting = zip(*((one.threads, one.waiting) for one in self._crowding))
            crowding = Crowding(median_low(threads), median_low(waiting))
        return Condition(
            window,
            self.outside,
            self._ledger.recent(),
            graphs,
            self.growth,
            crowding,
            vitals.standstill,
            vitals.longest_pause,
            totals.steps_and_inferences >= _RHYTHM,
            self._steps,
            self._operators,
        )

    def _log(self, found: Sequence[Diagnosis], now: float) -> None:
        if all(one.code != HANG for one in found):  # the next is another, with other stacks
            self._logged_at.pop(HANG, None)
        for one in found:
            if one.severity != INFO and now - self._logged_at.get(one.code, -inf) >= _SECONDS_BETWEEN_LINES:
                self._logged_at[one.code] = now
                logger.warning("rank %s: %s", self._info.rank, one.sentences)
                for line in (one.evidence.get("stacks") or "").splitlines():
                    logger.warning("    %s", line)


def _waits_for_helpers(recent: RecentTime) -> bool:
    loading = sum(share for use, share in recent.uses.items() if use.manner in (LOADER_WORKERS, PREFETCHED))
    return max(loading, recent.share_of(IN_PYTHON)) >= _WORTH_A_LOOK
