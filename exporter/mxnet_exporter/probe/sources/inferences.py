"""The time and the samples of each call of a network outside training."""

from __future__ import annotations

from ...model.window import Inferences, Window
from ..job import Job
from ..loop.samples import fed
from .source import Source

_UNTIMED = "Some inferences are not counted: nothing waited for their outputs, and the engine could not time them."


class InferencesSource(Source):
    name = "inferences"

    def start(self, job: Job) -> None:
        self.job = job
        self._busy_until = 0.0

    def read(self, window: Window) -> bool:
        job, pending = self.job, self.job.recorder.inferences
        by_model: dict[str, Inferences] = {}
        for call in sorted(pending.take(window.final or job.flushing), key=lambda call: call.start):
            name, samples = job.builder.models.name_of(call.network), fed([call])[1].likely
            model = by_model.get(name) or by_model.setdefault(name, Inferences(name, []))
            model.microseconds.append(round(1e6 * (call.ready - call.start)))
            if samples is not None:
                model.samples = (model.samples or 0) + samples
            window.inference_seconds += max(call.ready - max(call.start, self._busy_until), 0.0)
            self._busy_until = max(self._busy_until, call.ready)
        window.inferences = list(by_model.values())
        job.health(self.name).dropped = pending.untimed
        window.notes += [_UNTIMED] * bool(pending.untimed)
        return True


SOURCE = InferencesSource
