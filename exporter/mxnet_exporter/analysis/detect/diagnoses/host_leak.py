"""Memory grows that is neither in kept arrays nor for new shapes."""

from __future__ import annotations

from typing import Iterator

from msgspec import structs

from ....model.report import INFO, Diagnosis
from ....model.vitals import HOST, WORKERS
from ...stats.condition import Condition
from ..leaks import OTHER, leaks

_A_CACHE = "A cache that fills up looks the same, and this ends when it is full."
_ADVICE = {
    HOST: f"Look for a list or a dictionary that keeps NumPy arrays or other objects. memray can help. {_A_CACHE}",
    WORKERS: f"Look for what the data set or its transforms keep from sample to sample. {_A_CACHE}",
}
_WITH_THE_INPUT = "Unless batches are sorted by size, look for what is appended to the input."
_ON_A_GPU = "Look for executors or networks that are made again and again, and for other processes on that GPU."


def check(condition: Condition) -> Iterator[Diagnosis]:
    for leak in leaks(condition, OTHER):
        memory = leak.growing.memory
        cause = "Arrays that the script keeps do not account for it." * bool(
            condition.growth.census and memory != WORKERS
        )
        code = "host_leak" if memory in _ADVICE else "gpu_growth"
        where = None if memory == HOST else memory
        if any(rise.seconds >= leak.rise.seconds / 2 for rise in condition.growth.input_size.rises()):
            found = leak.diagnosis(code, "So has the network's input, which may be all.", _WITH_THE_INPUT, where)
            yield structs.replace(found, severity=INFO)
        else:
            yield leak.diagnosis(code, cause, _ADVICE.get(memory, _ON_A_GPU), where)
