"""What the detector concludes."""

from __future__ import annotations

from typing import List, Optional

from msgspec import Struct

from ...model.window import INFERENCE
from . import numbers

WHOLE_STEP = ""  # in place of an operator
IN_DATA, IN_INPUT, IN_DEVICE, IN_ALL, IN_SOME, OUTSIDE = "data", "input", "device", "all", "some", "outside"


def longest_stall(starved: float) -> float:
    """The most that an overloaded machine takes from a call, by the share of its time that the engine has no core."""
    if starved < numbers.OVERLOADED:
        return 0.0
    return numbers.STALL_TURNS * numbers.LONGEST_HICCUP * starved / (1 - starved)


class Excess(Struct):
    """An operator, or the whole step, took far longer than usual. Times are seconds."""

    operator: str
    ratio: float
    baseline: float
    lost: float
    device: Optional[str] = None
    slow_calls: int = 1
    position: Optional[int] = None  # among the operator's calls in the step, if one stands out
    positions: int = 0
    slow_positions: List[int] = []
    usual_shape: Optional[str] = None  # set when the baseline is that of another input
    step: Optional[int] = None
    phase: str = ""
    shape: str = ""
    end: Optional[int] = None  # of its step, if that was traced
    cpu_wait: float = 0.0  # the most that the engine's threads can have waited for a core meanwhile
    share: float = 1.0  # of the step's work that these calls usually are
    part: str = ""  # of the whole step: where it grew, if that is known
    grown: List[Excess] = []  # and the operators in which it did
    starved: float = 0.0  # the share of its window's time for which the engine had no core
    layer: str = ""  # if the timer has named it, and all the slow calls are its

    @property
    def in_request(self) -> bool:
        return self.phase.startswith(INFERENCE + " ")

    @property
    def is_broad(self) -> bool:
        """The scheduler stalls a call here and there, never nearly all the calls of one operator."""
        return self.slow_calls >= max(3, 0.75 * self.positions)

    @property
    def is_stall(self) -> bool:
        """The scheduler may have done this, even if the same calls are slow in step after step."""
        if numbers.LONGEST_HICCUP <= self.lost < self.slow_calls * longest_stall(self.starved):
            return True
        return self.ratio >= numbers.STALL_RATIO and 2 * self.cpu_wait > self.lost

    @property
    def unexplained(self) -> float:
        return self.lost if self.is_broad and not self.is_stall else self.lost - self.cpu_wait


class Verdict(Struct):
    pattern: str
    excess: Excess
    since: float
    until: Optional[float] = None

    def follow(self, excess: Excess) -> None:
        """Its figures stay as they were told, until they are plainly out of date."""
        if not 1 / numbers.DRIFT < excess.ratio / self.excess.ratio < numbers.DRIFT:
            self.excess = excess


class Event(Struct):
    pattern: str
    excess: Excess


class Bar(Struct, frozen=True):
    """How slow is slow."""

    factor: float = 10.0

    @property
    def trigger(self) -> float:
        return max(numbers.SLOW_SHARE * self.factor, 2.0)

    def is_grave(self, excess: Excess) -> bool:
        return excess.ratio >= numbers.GRAVE_SHARE * self.factor
