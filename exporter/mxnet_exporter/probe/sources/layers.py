"""The layers of each phase, with their times and their memory."""

from __future__ import annotations

from typing import Any

from ...model.window import INFERENCE, TRAIN, VALIDATION, Window
from ..layers.periods import Periods
from ..layers.sites import Sites
from ..layers.symbols import Symbols
from ..patches import Patches
from ..timer.passes import FORWARD, Pass, Passes
from .source import Source

_NO_ROOM = "Some calls have no layer: the job has run more nodes or networks than the timer has room for."


class LayersSource(Source):
    name = "layers"
    present = False
    _symbols: Symbols | None = None

    def attach(self, mx: Any, patches: Patches) -> None:
        job = self.job
        if job.settings.layers == "off" or not mx.__version__.startswith("1"):
            return
        if job.timer and job.gains:
            self._tape, self._sites = job.timer.tape, Sites(job.timer.tape, job.gains.name_of)
            self._periods = Periods(self._sites)
            self._passes = job.recorder.passes = Passes(job.timer)
            self._lost_before, job.layers = self._sites.calls_without_room, self._periods.layers
        else:
            self._symbols = job.recorder.symbols = Symbols(mx)
        self.present = True

    def read(self, window: Window) -> bool:
        job = self.job
        if self._symbols:
            window.graphs = self._symbols.graphs(window.steps, window.elapsed)
            return True
        at_once = job.flushing or window.final
        self._periods.add_steps(window.steps, None if job.flushing else self._tape.mark, window.elapsed)
        window.graphs = self._periods.graphs(self._phase_of, window.elapsed, at_once)
        lost = job.health(self.name).dropped = self._sites.calls_without_room - self._lost_before
        window.notes += [_NO_ROOM] * bool(lost)
        return True

    def _phase_of(self, kind: Pass) -> str:
        """As the step builder has it: a teacher's pass is part of training, and validation may be inside `record()`."""
        job, network = self.job, self._passes.networks.get(kind.network)
        if kind.phase is not None:
            return kind.phase
        if job.role.serves and network and not kind.recorded:
            return f"{INFERENCE} {job.builder.models.known_name(network)}"
        in_training = (
            (recorded, training) == (kind.recorded, kind.training) and (network is None or key == network.key)
            for key, recorded, training in job.builder.signatures
        )
        is_training = kind.stage != FORWARD or (kind.recorded and kind.training) or any(in_training)
        return TRAIN if is_training else VALIDATION


SOURCE = LayersSource
