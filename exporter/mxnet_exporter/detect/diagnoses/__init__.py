"""What is worth saying about a profile. A new diagnosis is one file here, and one line in the list."""

from __future__ import annotations

from importlib import import_module
from typing import Callable, Iterable

from ...model.report import Diagnosis, Profile

_MODULES = (
    "out_of_memory",
    "slowdown",
    "copies_dominate",
    "data_wait",
    "bulking",
    "operator_dominates",
    "long_call",
)  # fmt: skip
DIAGNOSES: list[Callable[[Profile], Iterable[Diagnosis]]] = [
    import_module(f"{__name__}.{name}").find for name in _MODULES
]


def diagnosed(profile: Profile) -> Profile:
    profile.diagnoses = [diagnosis for find in DIAGNOSES for diagnosis in find(profile)]
    profile.findings = [f"{diagnosis.text} {diagnosis.advice}" for diagnosis in profile.diagnoses]
    return profile
