"""Adds up calls that took longer than their baselines, and says which layer lost most."""

from __future__ import annotations

from typing import Callable, Dict, Hashable, Iterable, List, TypeVar

from msgspec import Struct

from ...model.kinds import BACKWARD
from ...model.timings import Use
from .baselines import Baseline
from .verdicts import Excess

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Loss(Struct, gc=False):
    """Some calls at one place."""

    use: Use
    calls: int
    seconds: float
    usual: float  # of them all
    changes: Dict[str, List[str]] = {}

    @classmethod
    def of(cls, use: Use, baseline: Baseline, calls: int, seconds: float) -> Loss:
        return cls(use, calls, seconds, calls * baseline.usual, baseline.changes_in(use))

    @property
    def lost(self) -> float:
        return self.seconds - self.usual


def add_up(losses: Iterable[Loss], by_place: dict[int, Loss]) -> dict[int, Loss]:
    for loss in losses:
        whole = by_place.setdefault(loss.use.place.key, Loss(loss.use, 0, 0.0, 0.0))
        whole.calls, whole.seconds = whole.calls + loss.calls, whole.seconds + loss.seconds
        whole.usual, whole.changes = whole.usual + loss.usual, whole.changes or loss.changes
    return by_place


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def lost_in(losses: Iterable[Loss]) -> float:
    return sum(loss.lost for loss in losses)


def lost_by_device(losses: Iterable[Loss]) -> dict[str, float]:
    return {device: lost_in(own) for device, own in grouped(losses, lambda one: one.use.place.device).items()}


def lost_side_by_side(losses: Iterable[Loss]) -> float:
    """Devices work at the same time, so a step loses what the worst of them does."""
    return max(lost_by_device(losses).values())


def worst_of(losses: Iterable[Loss]) -> Loss:
    """Of the layer that lost most: its forward call, if that has a fair part of the loss."""
    layer = max(grouped(losses, lambda loss: loss.use.place.layer).values(), key=lost_in)
    least = lost_in(layer) / 20 / len(layer)
    return max(layer, key=lambda one: (not one.use.place.operator.startswith(BACKWARD) and one.lost > least, one.lost))


def excess_of(losses: list[Loss], steps: int, main: Loss | None = None) -> Excess:
    """For losses of one operator and its gradient. Its ratio is that of `main`, and its loss that of them all."""
    main = main or worst_of(losses)
    place, places = main.use.place, [loss.use.place for loss in losses]
    passes = {one.operator.startswith(BACKWARD) for one in places}
    return Excess(
        place.operator,
        main.seconds / main.usual,
        main.usual / main.calls,
        lost_side_by_side(losses) / (steps or main.calls),
        place.device or None,
        place.layer,
        main.use.shape if place.position is None else "",
        place.position
        if all(one.position == place.position or one.operator != place.operator for one in places)
        else None,
        place.positions,
        len({one.layer for one in places} - {place.layer, ""}),
        False in passes,
        True in passes,
        main.changes,
        phase=place.phase,
    )
