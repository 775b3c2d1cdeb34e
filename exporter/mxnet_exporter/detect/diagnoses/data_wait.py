"""A loop spends much of its time waiting for batches."""

from __future__ import annotations

from typing import Iterator

from ...model.report import WARNING, Diagnosis, Profile


def find(profile: Profile) -> Iterator[Diagnosis]:
    for phase in profile.phases:
        waited = phase.data_wait_seconds or 0.0
        if phase.steps >= 20 and waited > 0.3 * phase.total_seconds:
            yield Diagnosis(
                "data_wait",
                WARNING,
                f"The {phase.phase} loop waits for data {waited / phase.total_seconds:.0%} of its time.",
                "Raise the DataLoader's num_workers, or prepare the data beforehand.",
                share=waited / sum(other.total_seconds for other in profile.phases),
                evidence={"phase": phase.phase, "data_wait_seconds": waited, "total_seconds": phase.total_seconds},
            )
