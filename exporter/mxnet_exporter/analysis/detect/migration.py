"""Reads the detector in a checkpoint of release 0.1, whose baselines and verdicts carry over."""

from __future__ import annotations

from typing import Dict, List, Optional, Tuple

import msgspec
from msgspec import Struct

from ...model.shapes import sizes_in
from ..stats.tallies import Tally
from . import numbers
from .baselines import Baseline, Input, Inputs, has_positions
from .detector import Detector
from .lasting import Streak
from .pace import Sums
from .verdicts import WHOLE_STEP, Bar, Verdict

_ITS_MOST_POSITIONS = 256  # it kept more calls as one sum, without their number


class _Shape(Struct):
    shape: str
    ordinary_steps: int = 0
    step: Optional[Baseline] = None
    operators: Dict[Tuple[str, str, int], Baseline] = {}


class _Phase(Struct):
    steps: int = 0
    shapes: Dict[str, _Shape] = {}
    recent: List[Tuple[int, str]] = []
    usual_input: Tuple[int, str] = (0, "")


class _Verdicts(Struct):
    standing: Dict[str, Verdict] = {}
    intermittent: Dict[str, Verdict] = {}
    larger: Dict[str, Verdict] = {}
    _certain_times: Dict[str, List[float]] = {}


class _Released(Struct):
    bar: Bar
    hold: float
    _lasting: _Verdicts
    _spikes: _Verdicts
    judged_steps: int = 0
    judged_calls: int = 0
    slow_calls: Dict[str, Tally] = {}
    _phases: Dict[str, _Phase] = {}
    _networks: Dict[int, int] = {}


def from_version_1(stored: bytes, now: float) -> Detector:
    old = msgspec.msgpack.decode(stored, type=_Released)
    new = Detector.create(old.bar.factor, old.hold)
    new.judged_steps, new.judged_calls, new.slow_calls = old.judged_steps, old.judged_calls, old.slow_calls
    new.networks, new.spikes.certain = old._networks, old._spikes._certain_times
    new.spikes.intermittent, new.spikes.larger = old._spikes.intermittent, old._spikes.larger
    for name, phase in old._phases.items():
        inputs = new.phases[name] = Inputs(phase.steps, recent=phase.recent, usual_class=phase.usual_input[1])
        for key, shape in phase.shapes.items():
            inputs.by_class[key], inputs.first_steps[shape.shape] = _input(shape), 0
            if shape.step and shape.step.usual:
                new.whole_step(name).pace.usual[key] = Sums(
                    1e6 * numbers.REFERENCE / shape.step.total, numbers.REFERENCE
                )
    for family, verdict in old._lasting.standing.items():
        if family == WHOLE_STEP:
            whole = new.whole_step(verdict.excess.phase)
            whole.verdict, whole.pace.score, whole.pace.rises = verdict, numbers.DRIFT_SCORE, [verdict.excess]
        else:
            new.lasting.standing[family] = verdict
            streak = Streak(verdict.since, now, 2 * numbers.LASTING_SCORE, [verdict.excess] * numbers.LASTING_SCORE)
            new.lasting.streaks[verdict.excess.phase, family] = streak
    return new


def _input(shape: _Shape) -> Input:
    own = Input(shape.shape, sum(sizes_in(shape.shape)) if shape.shape else 0, shape.ordinary_steps)
    for (name, device, calls), old in shape.operators.items():
        if old.usual and calls <= _ITS_MOST_POSITIONS and has_positions(name, calls):
            baseline = own.baseline(name, device, calls)
            baseline.usual, baseline.total, baseline.is_settled = old.usual, old.total, True
    return own
