"""A loop spends much of its time waiting for batches."""

from __future__ import annotations

from typing import Iterator

from ....model.report import WARNING, Diagnosis, Profile
from ....model.vitals import DATA, ENGINE, IMAGE_ITER, ITERATOR, LOADER, LOADER_WORKERS, PREFETCHED, Use
from ...stats.condition import Condition
from ...stats.recent import RecentTime
from ..costs import WORTH_A_REMARK, cost_of_part

_FREE_CORE = 0.6
_FOR_A_FREE_CORE = {
    LOADER: "The DataLoader has no workers, and cores are free: set num_workers.",
    LOADER_WORKERS: "Cores are free: raise the DataLoader's num_workers.",
}
_OVERLAPPING = {ITERATOR: "Wrap the iterator in mx.io.PrefetchingIter", "": "Load the next batch in another thread"}
_RECORDS = (
    "Use mx.io.ImageRecordIter, which decodes and augments in C++ what ImageIter does in Python. It reads a .rec file."
)


def check(condition: Condition) -> Iterator[Diagnosis]:
    """A loader that has broken down is not slow."""
    recent, vitals = condition.recent, condition.latest.vitals
    if not (vitals.worker_death or vitals.full_descriptors):
        helping = recent.helping(DATA)
        lines = helping if any(use.place for use in helping) else None
        yield from cost_of_part(
            condition, "data_wait", DATA, "Waiting for data takes", _advice(recent, helping), lines=lines
        )


def _advice(recent: RecentTime, helping: dict[Use, float]) -> str:
    shares: dict[str, float] = {}
    for use in (use for use in recent.uses if use.part == DATA and use.place):
        shares[use.manner] = shares.get(use.manner, 0.0) + recent.uses[use]
    loader, share = max(shares, key=shares.__getitem__, default=PREFETCHED), recent.share(DATA)
    if loader == IMAGE_ITER or sum(part for use, part in helping.items() if use.manner == IMAGE_ITER) > share / 2:
        return _RECORDS
    if loader in _FOR_A_FREE_CORE:
        return _FOR_A_FREE_CORE[loader] if (recent.free_cores or 0) >= _FREE_CORE else ""
    hidden = min(share, recent.share(ENGINE))  # a thread can load only while the loop waits for the engine
    if loader in _OVERLAPPING and hidden >= WORTH_A_REMARK and (recent.free_cores or 0) >= _FREE_CORE:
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
