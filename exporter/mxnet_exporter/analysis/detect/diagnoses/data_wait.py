"""A loop spends much of its time waiting for batches."""

from __future__ import annotations

from typing import Iterator

from ....model.report import WARNING, Diagnosis, Profile
from ....model.vitals import DATA, ITERATOR, LOADER, LOADER_WORKERS
from ...stats.condition import Condition
from ..costs import cost, of_part

_ADVICE = {
    LOADER: "The DataLoader has no workers: set num_workers, or prepare the data beforehand.",
    LOADER_WORKERS: "Raise the DataLoader's num_workers if cores are free, or make each sample cheaper to load.",
    ITERATOR: "Wrap the iterator in mx.io.PrefetchingIter, or make each batch cheaper to load.",
}
_FOR_ANY_OTHER = "Load the next batches in other threads or processes while the network works, or make them cheaper."


def check(condition: Condition) -> Iterator[Diagnosis]:
    recent = condition.recent
    share, spot, at = of_part(recent, DATA)
    uses = [use for use in recent.uses if use.part == DATA and use.place]
    loader = max(uses, key=recent.uses.__getitem__).manner if uses else ""
    text = f"The loop waits for data {share:.0%} of its time{at}"
    return cost("data_wait", recent, share, spot, text, _ADVICE.get(loader, _FOR_ANY_OTHER))


def find(profile: Profile) -> Iterator[Diagnosis]:
    """For a run of release 0.1, which has the wait and no other part."""
    for phase in profile.phases:
        waited, total = phase.data_wait_seconds or 0.0, phase.total_seconds
        if not phase.parts and phase.steps >= 20 and waited > 0.3 * total:
            text = f"The {phase.phase} loop waits for data {waited / total:.0%} of its time."
            share = waited / sum(other.total_seconds for other in profile.phases)
            evidence = {"phase": phase.phase, "data_wait_seconds": waited, "total_seconds": total}
            yield Diagnosis("data_wait", WARNING, text, _FOR_ANY_OTHER, share, evidence=evidence)
