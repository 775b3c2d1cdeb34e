"""Everything that is measured. A new source is one file here, and one line in the list."""

from __future__ import annotations

from importlib import import_module

from .source import Source

# Attached and read in this order. The profiler stands in for a timer that could not attach. The steps need the
# inferences' ends, and the next three need the steps. The ring needs the layers and the ranges.
# Progress needs the process's CPU time. Memory is read after a failure to allocate, so that its peak includes that.
_MODULES = (
    "freeing",
    "out_of_memory",
    "timer",
    "profiler",
    "inferences",
    "steps",
    "activity",
    "layers",
    "parts",
    "cpu_wait",
    "copies",
    "user_ranges",
    "ring",
    "process",
    "progress",
    "stacks",
    "census",
    "gpus",
    "kvstore_rank",
    "overhead",
)  # fmt: skip
SOURCES: list[type[Source]] = [import_module(f"{__name__}.{name}").SOURCE for name in _MODULES]
