"""Reads the detector in a checkpoint of release 0.1 or 0.2, whose baselines and verdicts carry over."""

from __future__ import annotations

from typing import Dict, Iterable, List, Optional, Tuple

import msgspec
from msgspec import Struct, field

from ...model.window import Step
from ..stats.tallies import Tally
from . import numbers
from .detector import Memory
from .lasting import Streak
from .pace import Pace, Sums
from .spikes import Series
from .traced import uses_of
from .verdicts import WHOLE_STEP, Bar, Verdict
from .whole_step import WholeStep


class _Baseline(Struct):
    """Microseconds of each call of one operator in a step."""

    usual: List[float] = []
    total: float = 0.0
    is_lumped: bool = False


class _Verdicts(Struct):
    standing: Dict[str, Verdict] = {}
    intermittent: Dict[str, Verdict] = {}
    larger: Dict[str, Verdict] = {}
    certain: Dict[str, List[float]] = {}
    _certain_times: Dict[str, List[float]] = {}


class _Released(Struct):
    bar: Bar
    hold: float
    judged_steps: int = 0
    judged_calls: int = 0
    slow_calls: Dict[str, Tally] = {}


class _Shape1(Struct):
    shape: str
    ordinary_steps: int = 0
    step: Optional[_Baseline] = None
    operators: Dict[Tuple[str, str, int], _Baseline] = {}


class _Phase1(Struct):
    steps: int = 0
    shapes: Dict[str, _Shape1] = {}


class _Version1(_Released):
    _lasting: _Verdicts = field(default_factory=_Verdicts)
    _spikes: _Verdicts = field(default_factory=_Verdicts)
    _phases: Dict[str, _Phase1] = {}
    _networks: Dict[int, int] = {}


class _Shape2(Struct):
    shape: str
    ordinary_steps: int = 0
    operators: Dict[Tuple[str, str], Dict[int, _Baseline]] = {}


class _Phase2(Struct):
    steps: int = 0
    by_class: Dict[str, _Shape2] = {}


class _Version2(_Released):
    lasting: _Verdicts = field(default_factory=_Verdicts)
    spikes: _Verdicts = field(default_factory=_Verdicts)
    phases: Dict[str, _Phase2] = {}
    whole: Dict[str, WholeStep] = {}
    networks: Dict[int, int] = {}


def from_version_1(stored: bytes, now: float) -> Memory:
    old = msgspec.msgpack.decode(stored, type=_Version1)
    new = _with_verdicts(old, old._lasting, old._spikes, old._networks, now)
    for name, phase in old._phases.items():
        whole = new.whole.setdefault(name, WholeStep(Pace(numbers.BLOCK)))
        whole.steps = phase.steps
        for key, shape in phase.shapes.items():
            _add_input(new, name, shape, ((*place, baseline) for place, baseline in shape.operators.items()))
            if shape.step and shape.step.usual:
                whole.pace.usual[key] = Sums(1e6 * numbers.REFERENCE / shape.step.total, numbers.REFERENCE)
    return new


def from_version_2(stored: bytes, now: float) -> Memory:
    old = msgspec.msgpack.decode(stored, type=_Version2)
    new = _with_verdicts(old, old.lasting, old.spikes, old.networks, now)
    new.whole = old.whole
    for name, phase in old.phases.items():
        new.whole.setdefault(name, WholeStep(Pace(numbers.BLOCK))).steps = phase.steps
        for shape in phase.by_class.values():
            places = shape.operators.items()
            _add_input(new, name, shape, ((*place, *one) for place, by_calls in places for one in by_calls.items()))
    return new


def _with_verdicts(
    old: _Released, lasting: _Verdicts, spikes: _Verdicts, networks: Dict[int, int], now: float
) -> Memory:
    """They keep the figures with which they were told."""
    new = Memory.create(old.bar.factor, old.hold)
    new.readings, new.judged_calls, new.slow_calls = old.judged_steps, old.judged_calls, old.slow_calls
    new.networks, new.spikes.larger = networks, next(iter(spikes.larger.values()), None)
    large = {**spikes.certain, **spikes._certain_times}
    for family in {*large, *spikes.intermittent}:
        new.spikes.series[family] = Series(large.get(family, []), verdict=spikes.intermittent.get(family))
    for family, verdict in lasting.standing.items():
        if family == WHOLE_STEP:
            pace = Pace(numbers.BLOCK, numbers.DRIFT_SCORE, rises=[verdict.excess])
            new.whole[verdict.excess.phase] = WholeStep(pace, verdict=verdict)
        else:
            new.lasting.streaks[family] = Streak(verdict.since, now, verdict.excess.phase, verdict=verdict)
    return new


def _add_input(
    new: Memory, phase: str, old: _Shape1 | _Shape2, baselines: Iterable[tuple[str, str, int, _Baseline]]
) -> None:
    new.inputs.add(Step(0, phase, 0, 0.0, shape=old.shape), old.ordinary_steps)
    new.steps += old.ordinary_steps
    for name, device, calls, stored in baselines:
        usual = [stored.total] if stored.is_lumped else stored.usual * (len(stored.usual) == calls)
        for use, microseconds in zip(uses_of(phase, old.shape, name, device, len(usual)), usual * bool(stored.usual)):
            baseline = new.baselines.add(use, 0.0)
            baseline.usual, baseline.is_settled, baseline.calls = microseconds / 1e6, True, old.ordinary_steps
