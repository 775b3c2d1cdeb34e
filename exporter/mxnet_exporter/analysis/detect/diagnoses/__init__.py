"""What is worth saying. A new diagnosis is one file here, and one line in the list.

A file has `check`, which takes the condition of a live job, or `find`, which takes any profile.
"""

from __future__ import annotations

from importlib import import_module
from typing import Iterable

from ....model.report import CRITICAL, INFO, WARNING, Diagnosis, Profile
from ...stats.condition import Condition
from ..costs import AT_STAKE

# Among those that are equally grave, a cause comes before its effect. Those with a share come in its order.
_COSTS = (
    *("repeated_setup", "dense_gradient", "storage_fallback", "python_operator", "slow_arithmetic", "slow_kernel"),
    *("page_faults", "data_wait", "python_time", "small_arrays", "dispatch_bound", "network_wait", "save_time"),
    *("gc_time", "idle_time"),
)
_NAMES = (
    *("out_of_memory", "worker_died", "out_of_descriptors", "hang", "crash", "not_finite", "no_update"),
    *("backlog", "graph_leak", "array_leak", "shape_cache", "too_many_threads", "denormals", "slowdown", "host_leak"),
    *("copies_dominate", *_COSTS, "gpu_idle", "bulking", "operator_dominates", "kernel_dominates", "long_call"),
)
_MODULES = [import_module(f"{__name__}.{name}") for name in _NAMES]
_SEVERITIES = (CRITICAL, WARNING, INFO)


def checked(condition: Condition) -> tuple[Diagnosis, ...]:
    return tuple(one for module in _MODULES if hasattr(module, "check") for one in module.check(condition))


def diagnosed(profile: Profile, standing: Iterable[Diagnosis] = ()) -> Profile:
    """A `find` sees the diagnoses so far in the profile."""
    profile.diagnoses = list(standing)
    for module in _MODULES:
        profile.diagnoses += list(module.find(profile)) if hasattr(module, "find") else []
    profile.diagnoses.sort(key=_precedence)
    profile.findings = [diagnosis.sentences for diagnosis in profile.diagnoses]
    return profile


def _precedence(diagnosis: Diagnosis) -> tuple[int, int, float]:
    """A cost with a known cure is worth more than one without."""
    worth = diagnosis.evidence.get(AT_STAKE, 0.0) * (1 if diagnosis.advice else 0.5)
    name = _COSTS[0] if worth else diagnosis.code
    if "pattern" in diagnosis.evidence:  # one that is only information, as on a larger input, follows the costs
        name = "gpu_idle" if diagnosis.severity == INFO else "slowdown"
    return _SEVERITIES.index(diagnosis.severity), _NAMES.index(name if name in _NAMES else "host_leak"), -worth
