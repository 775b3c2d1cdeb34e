"""What the diagnoses of growing memory share: when growth is a leak, which kind it is, and when memory runs out."""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple, Optional

from ...model.report import INFO, WARNING, Diagnosis
from ...model.vitals import HOST, WORKERS, KeptArrays
from ...units import rough_duration, size
from ..stats.condition import Condition
from ..stats.growth import Growing
from ..stats.trend import Rise

ARRAYS, GRAPH, SHAPES, OTHER = "arrays", "graph", "shapes", "other"
_LEAST_BYTES = 50e6
_STEADY_SECONDS, _SHORT_SECONDS = 37.0, 17.0  # the second where the cause is plain, or the job has ended
_URGENT_SHARE = 0.2  # of the headroom: a rise shows at least half of what has gone
_MANY_SHAPES, _PLAIN_SHAPES, _ENDLESS_SHAPES = 20, 200, 500
_EXPLAINED = 0.25  # of the growth
_FAR_OFF_SECONDS = 7 * 86400


class Leak(NamedTuple):
    kind: str
    growing: Growing
    rise: Rise  # the longest
    rate: float  # the latest
    kept: Optional[KeptArrays]
    new_shapes: int

    def diagnosis(self, code: str, cause: str, advice: str, where: str | None = None, **facts: Any) -> Diagnosis:
        memory, room = self.growing.memory, self.growing.headroom_bytes
        left = None if room is None else room / self.rate
        whose = {HOST: "Host memory", WORKERS: "The workers' memory"}.get(memory, f"Memory on {memory}")
        text = f"{whose} has grown by {size(self.rate)} a second, for at least {rough_duration(self.rise.seconds)}."
        end = f" At this rate the {size(room)} left run out in {rough_duration(left)}." if room and left else ""
        evidence = {"memory": memory, "bytes_per_second": self.rate, "held_bytes": self.growing.held_bytes}
        evidence.update(headroom_bytes=room, exhaustion_seconds=left, **facts)
        severity = INFO if left and left > _FAR_OFF_SECONDS else WARNING
        return Diagnosis(code, severity, f"{text} {cause}".strip() + end, advice, where=where, evidence=evidence)


def leaks(condition: Condition, kind: str) -> Iterator[Leak]:
    found = (_leak(condition, growing) for growing in condition.growth.growing if growing.rises)
    return (leak for leak in found if leak and leak.kind == kind and not condition.growth.backlog)


def _leak(condition: Condition, growing: Growing) -> Leak | None:
    rise, room, now = growing.rises[-1], growing.headroom_bytes, condition.latest.elapsed
    recent = next((one for one in growing.rises if one.seconds >= _SHORT_SECONDS), rise)
    rate, is_own = recent.amount / recent.seconds, growing.memory != WORKERS
    ages = [now - moment for moment in condition.growth.new_shapes if is_own and now - moment <= rise.seconds]
    shapes = len(ages) if ages and ages[-1] < rise.seconds / 3 else 0
    arrays = condition.growth.arrays
    keeps_a_graph = is_own and condition.growth.kept_graph and (arrays is None or arrays.rises())
    least_seconds = 0.0 if keeps_a_graph else _least_seconds(condition.has_ended, shapes)
    is_steady = rise.seconds >= least_seconds and rise.amount >= _LEAST_BYTES
    if not (is_steady or (room is not None and rise.amount > _URGENT_SHARE * (room + rise.amount))):
        return None
    census = condition.growth.census
    device = "cpu" if growing.memory == HOST else growing.memory
    own = [one for one in census.kept if one.device.startswith(device)] if census else []
    if own and sum(one.bytes_per_second for one in own) > _EXPLAINED * rate:
        return Leak(ARRAYS, growing, rise, rate, own[0], shapes)
    if keeps_a_graph:
        return Leak(GRAPH, growing, rise, rate, None, shapes)
    if shapes >= _MANY_SHAPES:
        return Leak(SHAPES, growing, rise, rate, None, shapes)
    holder = next((one for one in own if one.may_hold_more), None)
    return Leak(ARRAYS if holder else OTHER, growing, rise, rate, holder, shapes)


def _least_seconds(has_ended: bool, shapes: int) -> float:
    if has_ended and shapes >= _PLAIN_SHAPES:
        return 0.0  # nothing more will be seen, and a faster machine only gets there sooner
    return _SHORT_SECONDS if has_ended or shapes >= _ENDLESS_SHAPES else _STEADY_SECONDS
