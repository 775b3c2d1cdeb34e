"""What the detector concludes."""

from __future__ import annotations

from typing import Dict, List, Optional

from msgspec import Struct

from ...model.window import INFERENCE
from . import numbers

WHOLE_STEP = ""  # in place of an operator
IN_DATA, IN_INPUT, IN_DEVICE, IN_ALL, IN_SOME, OUTSIDE = "data", "input", "device", "all", "some", "outside"


class Excess(Struct):
    """An operator, or the whole step, took far longer than usual. Times are seconds."""

    operator: str
    ratio: float
    baseline: float  # of one call, or of a step
    lost: float  # in a step; or in a call, where there are no steps
    device: Optional[str] = None
    layer: str = ""
    layer_shape: str = ""
    position: Optional[int] = None  # see Place
    positions: int = 0
    other_layers: int = 0  # that are slow too, and have their part in `lost`
    has_forward: bool = False  # this and the next: whether `lost` includes that pass
    has_backward: bool = False
    changes: Dict[str, List[str]] = {}  # by cause: how its input was, and how it is
    step: Optional[int] = None
    phase: str = ""
    shape: str = ""  # of the step's input
    usual_shape: Optional[str] = None  # if that was larger than usual
    end: Optional[int] = None  # of a slow call, in microseconds of the wall clock
    part: str = ""  # of the whole step: where it grew, if that is known
    grown: List[Excess] = []  # and the operators in which it did

    @property
    def in_request(self) -> bool:
        return self.phase.startswith(INFERENCE + " ")


class Verdict(Struct):
    """Or a single spike."""

    pattern: str
    excess: Excess
    since: float
    until: Optional[float] = None
    times: int = 1  # spikes so far. Its figures are their mean.
    number: int = 0  # of the anomaly with which it began


class Bar(Struct, frozen=True):
    """How slow is slow."""

    factor: float = 10.0

    @property
    def trigger(self) -> float:
        return max(numbers.SLOW_SHARE * self.factor, 2.0)

    def is_grave(self, ratio: float) -> bool:
        return ratio >= numbers.GRAVE_SHARE * self.factor
