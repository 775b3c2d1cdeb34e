"""What the detector concludes. docs/detection.md gives the reasons for its figures."""

from __future__ import annotations

from typing import Optional

from msgspec import Struct, structs

from ..model.kinds import BACKWARD
from .excess import Excess

HEAVY_SECONDS = 0.0002  # a lesser baseline is multiplied by any hiccup
_SMALLEST_LOSS = 0.001


class Verdict(Struct):
    pattern: str
    excess: Excess
    since: float
    until: Optional[float] = None


class Event(Struct):
    pattern: str
    excess: Excess


class Bar(Struct, frozen=True):
    """How slow is slow."""

    factor: float = 10.0

    @property
    def trigger(self) -> float:
        """For one call: half the factor, so that noise cannot pull a true slowdown under it."""
        return max(self.factor / 2, 2.0)

    def is_grave(self, excess: Excess) -> bool:
        """For a verdict: page faults alone can hold a small operator at 5x."""
        large = excess.ratio >= 0.65 * self.factor and excess.lost >= _SMALLEST_LOSS
        return large and excess.operator_lost >= excess.lost / 2


def combined(excesses: list[Excess], cpu_wait: float) -> Excess:
    """One for the family, under the forward operator's name if that has a fair part of the loss."""
    lost = sum(excess.lost for excess in excesses)
    main = max(
        excesses,
        key=lambda excess: (not excess.operator.startswith(BACKWARD) and excess.lost > 0.05 * lost, excess.lost),
    )
    operator_lost = sum(excess.operator_lost for excess in excesses)
    return structs.replace(main, lost=lost, operator_lost=operator_lost, cpu_wait=cpu_wait)
