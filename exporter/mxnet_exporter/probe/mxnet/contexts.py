"""What exists before we attach, and CPU contexts that the profiler has no slot for."""

from __future__ import annotations

import gc
from contextlib import suppress
from typing import Any, Callable, NamedTuple

from ..patches import Function, Patches

_CPU = 1


class Existing(NamedTuple):
    arrays: bool = False
    highest_cpu: int = 0


def find_existing(mx: Any) -> Existing:
    """One pass over the heap: nothing else tells whether arrays were allocated before we came."""
    array_type, context_type = mx.nd.NDArray, type(mx.cpu())
    arrays, highest = False, 0
    for item in gc.get_objects():
        kind = type(item)
        if issubclass(kind, (array_type, context_type)):
            arrays |= kind is not context_type
            with suppress(Exception):  # an array that was freed, or never filled
                context = item if kind is context_type else item.context
                highest = max(highest, context.device_id * (context.device_typeid == _CPU))
    return Existing(arrays, highest)


def watch_cpu_contexts(mx: Any, patches: Patches, slots: int, on_beyond: Callable[[int], None]) -> None:
    """An operator on a CPU past the slots aborts the process, so we must step aside before it runs."""

    def wrap(original: Function) -> Function:
        def construct(context: Any, device_type: Any, device_id: int = 0) -> None:
            original(context, device_type, device_id)
            if device_id and context.device_typeid == _CPU and context.device_id >= slots:
                on_beyond(context.device_id)

        return construct

    patches.wrap(type(mx.cpu()), "__init__", wrap)
