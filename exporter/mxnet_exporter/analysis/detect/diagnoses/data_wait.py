"""A loop spends much of its time waiting for batches."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterator

from ....model.report import WARNING, Diagnosis, Profile
from ....model.vitals import DATA, ENGINE, IMAGE_ITER, ITERATOR, LOADER, LOADER_WORKERS, PER_SAMPLE, PREFETCHED, Use
from ...stats.condition import Condition
from ...stats.recent import RecentTime
from ..costs import WORTH_A_REMARK, cost_of_part

_FREE_CORE = 0.6
_MOST_WORKERS = 8
_WHOLE_BATCH = (
    "Its transform calls MXNet's operators on one sample at a time. "
    "Apply what treats all samples alike to the whole batch instead, after the loader."
)
_OVERLAPPING = {ITERATOR: "Wrap the iterator in mx.io.PrefetchingIter", "": "Load the next batch in another thread"}
_RECORDS = (
    "Use mx.io.ImageRecordIter, which decodes and augments in C++ what ImageIter does in Python. It reads a .rec file."
)


def check(condition: Condition) -> Iterator[Diagnosis]:
    """A loader that has broken down is not slow."""
    recent, vitals = condition.recent, condition.latest.vitals
    if not (condition.recent_death or vitals.full_descriptors):
        helping = recent.helping(DATA)
        lines = helping if any(use.place for use in helping) else None
        yield from cost_of_part(
            condition, "data_wait", DATA, "Waiting for data takes", _advice(recent, helping), lines=lines
        )


def _advice(recent: RecentTime, helping: dict[Use, float]) -> str:
    shares: defaultdict[str, float] = defaultdict(float)
    for use, part in (*recent.uses.items(), *((use, part) for use, part in helping.items() if use.manner)):
        shares[use.manner] += part if use.part == DATA and (use.place or use.manner) else 0
    share, free = recent.share(DATA), recent.free_cores or 0
    if shares.pop(IMAGE_ITER, 0) > share / 2:
        return _RECORDS
    if shares.pop(PER_SAMPLE, 0) > share / 3:
        return _WHOLE_BATCH
    loader = max(shares, key=shares.__getitem__) if any(shares.values()) else PREFETCHED
    hidden = min(share, recent.share(ENGINE))  # a thread can load only while the loop waits for the engine
    if free < _FREE_CORE:
        return ""
    if loader == LOADER:  # a single worker would only move the work
        workers = min(max(round(free + 1), 2), _MOST_WORKERS)
        return f"The DataLoader has no workers, and cores are free: set num_workers={workers}."
    if loader == LOADER_WORKERS:
        return "Cores are free: raise the DataLoader's num_workers."
    if loader in _OVERLAPPING and hidden >= WORTH_A_REMARK:
        return f"{_OVERLAPPING[loader]}, which can hide up to {hidden:.0%} of the time behind the engine's work."
    return ""


def find(profile: Profile) -> Iterator[Diagnosis]:
    """For a run of release 0.1, which has the wait and no other part."""
    for phase in profile.phases:
        waited, total = phase.data_wait_seconds or 0.0, phase.total_seconds
        if not phase.parts and phase.steps >= 20 and waited > 0.3 * total:
            text = f"The {phase.phase} loop waits for data {waited / total:.0%} of its time."
            share = waited / sum(other.total_seconds for other in profile.phases)
            evidence = {"phase": phase.phase, "data_wait_seconds": waited, "total_seconds": total}
            yield Diagnosis("data_wait", WARNING, text, "", share, evidence=evidence)
