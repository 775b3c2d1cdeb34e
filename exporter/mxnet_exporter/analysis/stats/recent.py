"""Where the loop's time has gone lately, as the diagnoses are given it."""

from __future__ import annotations

from collections import Counter
from typing import Iterable, Mapping, NamedTuple, Optional, Sequence

from ...model.report import HotLine
from ...model.vitals import DATA, ENGINE, JUST_BEFORE, NETWORK, Helper, Place, Use

MADE_DENSE, IN_PYTHON = "made dense", "in Python"
_MOST_HOT_LINES, _LEAST_HOT_SHARE = 30, 0.005
_WITHIN = {DATA: "loader", ENGINE: "custom operator"}


class Spot(NamedTuple):
    """A function, or a line at the top of a script."""

    place: Place  # its heaviest line
    share: float  # of the loop's time


class Suspect(NamedTuple):
    """An operator that is known to run in a slow way."""

    how: str
    operator: str  # also for its gradient
    layer: str
    shape: str = ""


class RecentTime(NamedTuple):
    """A server's time is that in which it had work."""

    seconds: float
    steps: float
    reads: float  # waits for a result
    uses: dict[Use, float]  # shares of the time
    helpers: Sequence[Helper]
    busy: Optional[float]  # the share in which the busiest device ran operators
    work_by_phase: Mapping[str, float]  # shares of the operators' time; the phase is empty outside any pass
    suspects: Mapping[Suspect, float]  # the same
    setups: Mapping[tuple[str, Optional[Place]], tuple[float, float]]  # by what and where: how many, and their seconds
    free_cores: Optional[float]
    gpu_utilization: Optional[float]
    page_faults: Optional[float]  # their share of the time

    def share(self, part: str) -> float:
        return sum(share for use, share in self.uses.items() if use.part == part)

    def gain(self, share: float) -> float:
        """What removing this share of the loop's own time saves at most. The networks' work remains."""
        outside = self.work_by_phase.get("", 0.0)
        return min(share, 1 - (self.busy or 0.0) * (1 - outside if outside < 1 else 1))

    def engine_share(self, share_of_work: float) -> float:
        return share_of_work * (self.busy or 0.0)

    def share_of(self, how: str) -> float:
        return self.engine_share(sum(share for suspect, share in self.suspects.items() if suspect.how == how))

    def helping(self, part: str) -> dict[Use, float]:
        """The lines that the loop waits for, with their shares of its time."""
        whole = self.share(DATA) if part == DATA else self.share_of(IN_PYTHON)
        return {one.use: one.share * whole for one in self.helpers if one.use.part == part}

    def hot_lines(self) -> tuple[HotLine, ...]:
        lines: dict[tuple[Place, str | None, bool], Counter[str]] = {}
        for within, uses in ((None, self.uses), *((words, self.helping(part)) for part, words in _WITHIN.items())):
            for use, share in uses.items():
                if use.place:
                    parts = lines.setdefault((use.place, within, use.manner != JUST_BEFORE), Counter())
                    parts.update({use.part: share})
        found = [
            HotLine(place.file, place.line, place.function, _own(parts, within), dict(parts), within, is_exact)
            for (place, within, is_exact), parts in lines.items()
        ]
        found.sort(key=lambda line: -line.share)
        return tuple(line for line in found[:_MOST_HOT_LINES] if line.share >= _LEAST_HOT_SHARE)


def _own(parts: Mapping[str, float], within: str | None) -> float:
    return sum(share for part, share in parts.items() if within or part not in (ENGINE, NETWORK))


def spot_key(place: Place) -> object:
    """Equal for the lines of one function. Each line at the top of a script stands alone."""
    return place if place.function == "<module>" else (place.file, place.function)


def spots_of(uses: Iterable[tuple[Use, float]]) -> list[Spot]:
    """The heaviest first."""
    groups: dict[object, dict[Place, float]] = {}
    for place, share in ((use.place, share) for use, share in uses if use.place):
        lines = groups.setdefault(spot_key(place), {})
        lines[place] = lines.get(place, 0.0) + share
    spots = (Spot(max(lines, key=lines.__getitem__), sum(lines.values())) for lines in groups.values())
    return sorted(spots, key=lambda spot: -spot.share)
