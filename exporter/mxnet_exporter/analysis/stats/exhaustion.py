"""Who held a GPU's memory when it ran out."""

from __future__ import annotations

from collections import Counter
from typing import Mapping

from ...model.report import Exhaustion
from ...model.window import OutOfMemory, Window
from .graph import TimedGraph
from .graph_view import layers_of, shares_of
from .usage import LiveMemory

_MOST_LAYERS = 5


def exhaustion_of(
    failure: OutOfMemory, window: Window, memory: Mapping[str, LiveMemory], graph: TimedGraph | None
) -> Exhaustion:
    """MXNet's message names no device. With one GPU in use there is no doubt."""
    used = {gpu.device for gpu in failure.gpus if gpu.in_use} | {name for name in memory if name.startswith("gpu")}
    found = Exhaustion(failure.time, window.elapsed, failure.device, failure.is_device_certain, failure.requested_bytes)
    if len(used) == 1 and found.device in (None, *used) and not found.is_device_certain:
        found.device = next(iter(used))
        found.is_device_certain = found.device is not None
    if found.device is None:
        return found
    if found.device in memory and window.memory_complete and not window.memory_sampled:
        found.arrays_bytes = memory[found.device].peak
    values = next((gpu.values for gpu in failure.gpus if gpu.device == found.device), {})
    found.total_bytes, found.used_bytes, own = (
        None if name not in values else int(values[name])
        for name in ("memory_total_bytes", "memory_used_bytes", "process_memory_bytes")
    )
    found.pool_bytes, found.other_processes_bytes = _rest(own, found.arrays_bytes), _rest(found.used_bytes, own)
    if graph:
        shares = ((layer.layer, shares_of(layer).get(found.device)) for layer in layers_of(graph))
        sizes = Counter({name: sum(share.memory_bytes.values()) for name, share in shares if share})
        found.largest_layers = dict((+sizes).most_common(_MOST_LAYERS))
        found.layers_shape = graph.shape or None
    return found


def _rest(whole: int | None, part: int | None) -> int | None:
    return None if whole is None or part is None or part > whole else whole - part
