"""The events that a job notes only rarely, such as a census of its arrays, a worker's death and its last exception."""

from __future__ import annotations

import signal
from collections import defaultdict
from typing import Any, Iterable, List, Optional

import msgspec

from ...model import vitals, window
from ...model.shapes import shape_text
from ..parts.stacks import place_in, stack_text, threads_text
from ..tape.events import Census, Ending, OutOfMemory, Surroundings, Threads, WorkerDeath

_FEWEST_KEPT, _MOST_GROUPS = 3, 3
_MEANT = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)  # as a pool, a person or a terminal ends a worker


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


def with_deaths(known: vitals.WorkerDeath | None, new: Iterable[WorkerDeath], now: float) -> vitals.WorkerDeath | None:
    signals = [one.signal for one in new if one.signal not in _MEANT]
    return vitals.WorkerDeath(signals[-1], len(signals) + (known.count if known else 0), now) if signals else known


def surroundings_of(noted: Surroundings) -> window.Surroundings:
    variables = {name: value for name, _, value in (one.partition("=") for one in noted.variables)}
    versions = {name: version for name, version in noted.versions if version}
    return window.Surroundings(noted.command, noted.host, noted.cpu, versions, variables)
