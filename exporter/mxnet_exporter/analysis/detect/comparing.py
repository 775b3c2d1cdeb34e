"""Holds one reading's calls against their baselines, and lets those learn from the calls that were not slow."""

from __future__ import annotations

from collections import Counter
from typing import Container, Dict, List, Set, Tuple

from ...model.kinds import family_of
from ...model.timings import Timings, Use
from . import numbers
from .baselines import Baseline, Baselines
from .losses import Loss, grouped, lost_in
from .whole_step import typical_ratio

Compared = Tuple[Use, Baseline, int, float]  # with its calls and their time


class Comparison:
    def __init__(self, timings: Timings, baselines: Baselines, trigger: float, now: float) -> None:
        self.compared: List[Compared] = []
        self.doubted: Set[str] = set()  # families that were slow, but may only have been stalled
        self._raised: List[Compared] = []  # without their spikes, and still over the lowest bar
        self._sums: Dict[Tuple[str, str, str], List[float]] = {}  # by phase, device and operator: now, and usually
        self._unclocked: Set[str] = set()  # operators
        self._machines: Dict[Tuple[str, str], float] = {}
        self.trigger, lowest, known = trigger, numbers.LENIENCE * trigger, baselines.by_use
        spikes = grouped((call for call in timings.slow if not call.is_first), lambda call: id(call.use))
        for use, calls, seconds in timings.gains:
            baseline, place = known.get(use.key) or baselines.add(use, now), use.place
            if baseline.due:
                baselines.borrow(use, baseline)
            baseline.earlier_calls, baseline.calls = baseline.calls, baseline.calls + calls
            if baseline.due or not calls:
                continue
            if baseline.usual:
                self.compared.append((use, baseline, calls, seconds))
                sums = self._sums.setdefault((place.phase, place.device, place.operator), [0.0, 0.0])
                sums[0] += seconds
                sums[1] += calls * baseline.usual
                if not use.is_clocked:
                    self._unclocked.add(place.operator)
            own = spikes.get(id(use))
            if own and 2 * len(own) < calls:
                calls, seconds = calls - len(own), seconds - sum(call.seconds for call in own)
            if seconds > lowest * calls * baseline.usual > 0:
                self._raised.append((use, baseline, calls, seconds))
                baseline.latest = seconds / calls if calls > 2 else baseline.latest  # fewer may be one spike
            else:
                baseline.learn(seconds / calls)

    def phases(self) -> set[str]:
        return {phase for phase, _, _ in self._sums}

    def work(self, phase: str) -> tuple[float, float]:
        """What its calls took on the busiest device, and what they usually take."""
        own = (item for item in self._sums.items() if not phase or item[0][0] in ("", phase))
        by_device = grouped(own, lambda item: item[0][1]).values()
        now, usual = (max(sum(sums[at] for _, sums in items) for items in by_device) for at in (0, 1))
        return now, usual

    def slow(self, standing: Container[str], paced: Container[str], wait: float) -> dict[str, list[Loss]]:
        """By family. In the phases that are `paced`, the whole step answers for a device that is slow throughout."""
        found: dict[str, list[Loss]] = {}
        raised = grouped(self._raised, lambda one: (family_of(one[0].place.operator), one[0].place.device))
        for (family, device), own in raised.items():
            bar = self.trigger * (numbers.LENIENCE if family in standing else 1)
            machine = self.machine(device, family) if family not in standing and own[0][0].place.phase in paced else 1
            losses = (Loss.of(*one) for one in own)
            slow = [one for one in losses if one.seconds > bar * one.usual * (1 if one.changes else machine)]
            if slow and (slow[0].use.is_clocked or lost_in(slow) > wait):
                found.setdefault(family, []).extend(slow)
            elif slow:
                self.doubted.add(family)
        return self._with_other_passes(self._of_most_calls(found)) if found else found

    def machine(self, device: str, family: str) -> float:
        """How much slower the other operators on a device are. A GPU's copies mostly wait, and so say little of it."""
        if (device, family) not in self._machines:
            own = ((name, sums) for (_, on, name), sums in self._sums.items() if on == device)
            others = [one for one in own if family_of(one[0]) != family]
            others = [one for one in others if one[0] not in self._unclocked] or others
            self._machines[device, family] = max(typical_ratio((now, usual) for _, (now, usual) in others), 1.0)
        return self._machines[device, family]

    def _of_most_calls(self, found: dict[str, list[Loss]]) -> dict[str, list[Loss]]:
        """A layer that is slow only on a rare input has spikes."""
        surplus: Counter[int] = Counter()
        for loss in (loss for losses in found.values() for loss in losses):
            surplus[_whole(loss.use)] += 2 * loss.calls
        for use, _, calls, _ in self.compared:
            if _whole(use) in surplus:
                surplus[_whole(use)] -= calls
        kept = {family: [one for one in own if surplus[_whole(one.use)] > 0] for family, own in found.items()}
        return {family: own for family, own in kept.items() if own}

    def _with_other_passes(self, found: dict[str, list[Loss]]) -> dict[str, list[Loss]]:
        """What a slow layer loses includes a pass that has slowed by less."""
        slow = {id(loss.use) for own in found.values() for loss in own}
        layers = {_layer(loss.use) for own in found.values() for loss in own if loss.use.place.layer}
        for use, baseline, calls, seconds in self.compared:
            is_slower = seconds > numbers.MACHINE_SWING * calls * baseline.usual
            if is_slower and id(use) not in slow and _layer(use) in layers:
                found[family_of(use.place.operator)].append(Loss.of(use, baseline, calls, seconds))
        return found


def _layer(use: Use) -> tuple[str, str, str]:
    return family_of(use.place.operator), use.place.device, use.place.layer


def _whole(use: Use) -> int:
    return use.place.key if use.place.has_node else use.key
