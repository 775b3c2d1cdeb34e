"""A worker was killed. A pool replaces it without a word, and its batch never comes."""

from __future__ import annotations

import signal
from typing import Iterator

from ....model.report import CRITICAL, WARNING, Diagnosis
from ...stats.condition import Condition
from .crash import SIGNAL_NAMES

_NATIVE = "Native code failed in it. With num_workers=0 the same fault shows its line."
_ADVICE: dict[int, str] = {
    signal.SIGBUS: "A worker gets that when /dev/shm is full. Make it larger, or give the DataLoader thread_pool=True.",
    signal.SIGKILL: "The kernel sends that when memory runs out, and then says so in its log.",
    **dict.fromkeys((signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL), _NATIVE),
}


def check(condition: Condition) -> Iterator[Diagnosis]:
    death, has_stopped = condition.recent_death, condition.has_failed or bool(condition.standstill)
    if death:
        name = SIGNAL_NAMES.get(death.signal, "unnamed")
        who = f"{death.count} workers have died, the last" if death.count > 1 else "A worker died"
        yield Diagnosis(
            "worker_died",
            CRITICAL if has_stopped else WARNING,
            f"{who} of signal {death.signal} ({name}), and the work that it held is lost.",
            _ADVICE.get(death.signal, ""),
            evidence={"signal": death.signal, "signal_name": name, "workers": death.count},
        )
