"""Where the loop's time has gone lately, and how busy the engine was meanwhile."""

from __future__ import annotations

from collections import Counter
from typing import Iterable, NamedTuple, Optional, Sequence

from msgspec.structs import replace

from ...model import kinds
from ...model.records import Row
from ...model.vitals import DISPATCH, ENGINE, NETWORK, Place, Spent, Use
from ...model.window import Window
from .totals import Totals

_SHORTEST_MEMORY, _LONGEST_MEMORY = 120.0, 1800.0  # between them, a third of the run
_MOST_USES = 600
_SHORTEST_RECORDING = 0.02
_STEPS, _READS, _WORK, _EXCHANGE, _RECORDED, _GPU, _GPU_READINGS = range(7)


class Spot(NamedTuple):
    """A function, or a line at the top of a script."""

    place: Optional[Place]  # its heaviest line
    uses: Counter[Use]  # shares of the loop's time

    @property
    def share(self) -> float:
        return sum(self.uses.values())


class RecentTime(NamedTuple):
    seconds: float
    steps: float
    reads: float  # waits for a result
    uses: dict[Use, float]  # shares of the time
    busy: Optional[float]  # the share in which the busiest device ran operators
    gpu_utilization: Optional[float]

    def share(self, part: str) -> float:
        return sum(share for use, share in self.uses.items() if use.part == part)

    def gain(self, share: float) -> float:
        """What removing this share of the loop's own time saves at most. The engine's work remains."""
        return min(share, 1 - (self.busy or 0.0))

    def spots(self, uses: Iterable[Use]) -> list[Spot]:
        """The heaviest first."""
        groups: dict[object, Counter[Use]] = {}
        for use in uses:
            if use.place:
                key = use.place if use.place.function == "<module>" else (use.place.file, use.place.function)
                groups.setdefault(key, Counter())[use] = self.uses[use]  # type: ignore[assignment]
        spots = (Spot(group.most_common(1)[0][0].place, group) for group in groups.values())
        return sorted(spots, key=lambda spot: -spot.share)


class Ledger:
    def __init__(self) -> None:
        self._uses: dict[Use, float] = {}
        self._sums = [0.0] * 7
        self._run_seconds = 0.0
        self._overlap = 1.0  # busy time for each second of operators, which is less where they run side by side

    def add(self, window: Window, rows: Sequence[Row], totals: Totals) -> list[Spent]:
        """Returns the window's time, in which the waits for peers are told from those for the engine."""
        has_begun, sums = self._run_seconds > 0, self._sums
        if has_begun:  # the first steps hold the warm-up
            self._add_operators(window, rows, totals)
        spent = self._with_network(window.vitals.spent) if sums[_EXCHANGE] else window.vitals.spent
        self._run_seconds += sum(one.seconds for one in spent)
        if has_begun:
            sums[_STEPS] += len(window.steps)
            sums[_READS] += window.vitals.reads
            for one in spent:
                self._uses[one.use] = self._uses.get(one.use, 0.0) + one.seconds
            loads = [gpu.values.get("utilization_ratio") for gpu in window.gpus if gpu.in_use]
            if loads and None not in loads:
                sums[_GPU] += max(filter(None, loads), default=0.0) * window.seconds
                sums[_GPU_READINGS] += window.seconds
            self._forget()
        return spent

    def _add_operators(self, window: Window, rows: Sequence[Row], totals: Totals) -> None:
        if window.mapping or window.layer_maps:
            return
        self._sums[_RECORDED] += window.recorded_seconds
        for row in rows:
            kind = kinds.kind_of(row.name)
            if kind != kinds.BOOKKEEPING and kinds.copy_direction(row.name) != "cpu_to_cpu":  # as saving makes
                self._sums[_EXCHANGE if kind == kinds.NETWORK else _WORK] += row.total
        if window.traced and totals.busy:
            traced = sum(one.summed for one in totals.busy.values())
            self._overlap = min(max(one.microseconds for one in totals.busy.values()) / max(traced, 1), 1.0)

    @property
    def _busy(self) -> float | None:
        recorded = self._sums[_RECORDED]
        return min(self._overlap * self._sums[_WORK] / recorded, 1.0) if recorded > _SHORTEST_RECORDING else None

    def _with_network(self, spent: list[Spent]) -> list[Spent]:
        """Of a wait, what computing cannot account for is the peers', as far as the exchange's operators lasted."""
        total, busy = sum(one.seconds for one in spent), self._busy
        waited, dispatching = (sum(one.seconds for one in spent if one.use.part == part) for part in (ENGINE, DISPATCH))
        if not waited or busy is None:
            return spent
        exchange = total * self._sums[_EXCHANGE] / self._sums[_RECORDED]
        share = max(min(waited - max(busy * total - dispatching, 0.0), exchange), 0.0) / waited
        waits = [one for one in spent if one.use.part == ENGINE]
        return [
            *(one for one in spent if one.use.part != ENGINE),
            *(replace(one, seconds=one.seconds * (1 - share)) for one in waits),
            *(Spent(one.phase, Use(NETWORK, one.use.place), one.seconds * share) for one in waits),
        ]

    def _forget(self) -> None:
        seconds, memory = sum(self._uses.values()), min(max(self._run_seconds / 3, _SHORTEST_MEMORY), _LONGEST_MEMORY)
        if seconds > 1.05 * memory:
            self._uses = {use: value * memory / seconds for use, value in self._uses.items()}
            self._sums[:] = (value * memory / seconds for value in self._sums)
        if len(self._uses) > _MOST_USES:
            for use in sorted(self._uses, key=self._uses.__getitem__)[: _MOST_USES // 2]:
                seconds, general = self._uses.pop(use), Use(use.part)
                self._uses[general] = self._uses.get(general, 0.0) + seconds

    def recent(self) -> RecentTime:
        seconds, sums = sum(self._uses.values()), self._sums
        shares = {use: value / seconds for use, value in self._uses.items() if value > 0}
        load = sums[_GPU] / sums[_GPU_READINGS] if sums[_GPU_READINGS] else None
        return RecentTime(seconds, sums[_STEPS], sums[_READS], shares, self._busy, load)
