"""Everything that is measured. A new source is one file here, and one line in the list."""

from __future__ import annotations

from importlib import import_module

from .source import Source

# Read in this order: the steps need the profiler's marks and the inferences' ends, and the next two need the steps.
_MODULES = (
    "profiler",
    "inferences",
    "steps",
    "activity",
    "layers",
    "cpu_wait",
    "copies",
    "user_ranges",
    "process",
    "gpus",
    "out_of_memory",
)  # fmt: skip
SOURCES: list[type[Source]] = [import_module(f"{__name__}.{name}").SOURCE for name in _MODULES]
