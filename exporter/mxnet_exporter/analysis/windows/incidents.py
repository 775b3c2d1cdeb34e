"""The events that a job notes only rarely: a census of its arrays, a lack of GPU memory, and its last exception."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, List, Optional

import msgspec

from ...model import vitals, window
from ...model.shapes import shape_text
from ..parts.stacks import place_in, stack_text, threads_text
from ..tape.events import Census, Ending, OutOfMemory, Threads

_FEWEST_KEPT, _MOST_GROUPS = 3, 3


def census_of(census: Census, own_package: str | None) -> vitals.Census:
    seconds, kept = max(census.end - census.start, 1e-3), []
    by_place: defaultdict[tuple[vitals.Place | None, str], list[Any]] = defaultdict(list)
    for group in census.groups:
        by_place[place_in(group[2], own_package), group[3]].append(group)
    for (place, device), alike in by_place.items():
        size, count, (*_, shape, may_hold_more) = sum(one[0] for one in alike), sum(one[1] for one in alike), alike[0]
        if count >= _FEWEST_KEPT:
            kept.append(
                vitals.KeptArrays(place, shape_text(shape), device, count / seconds, size / seconds, may_hold_more)
            )
    return vitals.Census(sorted(kept, key=lambda one: -one.bytes_per_second)[:_MOST_GROUPS])


def out_of_memory_of(failure: OutOfMemory, wall_offset: float) -> window.OutOfMemory:
    gpus = msgspec.json.decode(failure.gpus, type=Optional[List[window.GpuReading]]) or []
    return window.OutOfMemory(
        failure.end + wall_offset, failure.device, failure.is_device_certain, failure.requested_bytes, gpus
    )


def ending_of(ending: Ending, threads: Threads | None, own_package: str | None) -> vitals.Ending:
    texts = [
        stack_text(f"{'After' if at else 'Raised'} {kind}", stack) for at, (kind, stack) in enumerate(ending.stacks)
    ]
    others = (
        one for one in (threads.threads if threads else ()) if all(frame.function != "note_threads" for frame in one[2])
    )
    stacks = "\n".join(filter(None, (*texts, threads_text(others))))[: vitals.MOST_STACK_CHARACTERS]
    return vitals.Ending(ending.exception, place_in(ending.stacks[0][1], own_package), stacks)
