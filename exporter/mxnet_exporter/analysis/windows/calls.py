"""A window's calls, memory and copies, as the timer has counted them."""

from __future__ import annotations

from typing import Mapping

from ...job.hooks import copies
from ...job.layout import DIRECTIONS
from ...log import logger
from ...model import copies as reasons
from ...model.records import TraceBatch
from ...model.window import Window
from ..detect.numbers import LARGE_SPIKE
from ..tape.gains import Gains, Seen, without_suspension
from ..tape.reading import Status
from ..tape.ring import CallBudget, RingReader
from ..tape.tables import Tables

_NOTES = {  # by the count on the tape that calls for each
    "unseen_calls": "Some calls are not counted: their Module or static block was bound before start(), or their "
    "operator is from a library that was loaded after it. For the first, call start() sooner, or use watch.",
    "gpu_captures": "The job replays CUDA graphs, whose calls are not counted. "
    "Unset MXNET_ENABLE_CUDA_GRAPHS to see them.",
    "gpu_errors": "CUDA could not time some calls, so the times of operators on GPUs may be too low.",
}
_REASONS = {
    copies.INPUT: reasons.INPUT,
    copies.RESULTS: reasons.RESULTS,
    copies.GRADIENTS: reasons.GRADIENTS,
    copies.CHECKPOINT: reasons.CHECKPOINT,
    copies.PARAMETERS: reasons.PARAMETERS,
    copies.GRAPH: reasons.GRAPH,
}
_USUAL = {"cpu_to_gpu": reasons.INPUT, "gpu_to_cpu": reasons.RESULTS}


def _reason_of(number: int, direction: str) -> str:
    if number == copies.RECORDED and direction == "gpu_to_gpu":
        return reasons.GRAPH
    return (
        _USUAL.get(direction) if number in (copies.BY_DIRECTION, copies.RECORDED) else _REASONS.get(number)
    ) or reasons.OTHER


class TimedCalls:
    def __init__(self, tables: Tables, seen: Seen, ring_read: int) -> None:
        self.gains, self.ring = Gains(tables, seen), RingReader(tables, ring_read)
        self._tables, self._budget = tables, CallBudget()
        self._said: set[str] = set()

    def read(self, window: Window, status: Status, suspended: float) -> None:
        counts = self._tables.counts
        window.mark, window.operators = counts.mark, self.gains.operators()
        window.calls = sum(one.calls for one in window.operators)
        window.untimed_calls = sum(without_suspension(one, suspended) for one in window.operators) if suspended else 0
        if status.options.mode != "light":
            window.memory = self.gains.memory()

    def describe(self, window: Window, status: Status) -> None:
        """What holds for the whole run so far."""
        counts, by_direction = self._tables.counts, window.copy_reasons
        window.memory_complete = None if status.options.mode == "light" else status.sees_all_memory
        window.gpu_times_estimated = counts.gpu_estimates > 0 if counts.gpu_events else None
        for direction, by_reason in zip(DIRECTIONS, counts.copied):
            for number, size in enumerate(by_reason):
                if size:
                    sizes, reason = by_direction.setdefault(direction, {}), _reason_of(number, direction)
                    sizes[reason] = sizes.get(reason, 0) + size
        window.copy_bytes = reasons.by_direction(by_direction)
        window.uncounted_copies = sorted(status.uncounted_copies + ["NCCL"] * status.uses_nccl)
        for count, note in _NOTES.items():
            window.notes += [note] * bool(getattr(counts, count))
            if getattr(counts, count) and count not in self._said:
                self._said.add(count)
                logger.warning("%s", note)

    def trace(self, window: Window, is_urgent: bool, layers: Mapping[int, str], wall_offset: float) -> TraceBatch:
        """The latest calls, one by one, for the timeline."""
        wanted = new = self.ring.advance()
        if window.run.mode != "full":
            has_spike = bool(window.timings and any(call.seconds > LARGE_SPIKE for call in window.timings.slow))
            wanted = self._budget.grant(new, len(window.steps), window.seconds, is_urgent, has_spike)
        if (new and not wanted) or window.untimed_calls:
            return TraceBatch()
        batch = self.ring.latest(wanted, self.gains.name_of, layers, round(1e9 * wall_offset))
        window.traced, window.partly_traced = True, not self.ring.gave_all
        return batch
