"""Kernels and copies from nvprof's SQLite file."""

from __future__ import annotations

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from ..errors import InputError
from ..model.records import Copy, Kernel

SIGNATURE = b"SQLite format 3\0"
_KERNEL_TABLES = ("CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL", "CUPTI_ACTIVITY_KIND_KERNEL")
_COPY_TABLES = ("CUPTI_ACTIVITY_KIND_MEMCPY", "CUPTI_ACTIVITY_KIND_MEMCPY2")
# By CUpti_ActivityMemcpyKind. The other kinds stay on the GPU side.
_DIRECTIONS = {0: "unknown", 1: "cpu_to_gpu", 3: "cpu_to_gpu", 2: "gpu_to_cpu", 4: "gpu_to_cpu", 9: "cpu_to_cpu"}


def read_nvprof(path: str, source: str) -> tuple[list[Kernel], list[Copy]]:
    kernels: list[Kernel] = []
    copies: dict[str, list[int]] = {}
    try:
        with closing(sqlite3.connect(Path(path).resolve().as_uri() + "?immutable=1", uri=True)) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type='table'")}
            if "StringTable" not in tables:
                raise InputError(f"{source}: an SQLite file, but not nvprof's. Make one with 'nvprof -o FILE'.")
            for table in tables.intersection(_KERNEL_TABLES):
                query = (
                    f"SELECT s.value, k.deviceId, COUNT(*), SUM(k.end - k.start) FROM {table} k "
                    "JOIN StringTable s ON s._id_ = k.name GROUP BY 1, 2"
                )
                for name, device, calls, nanoseconds in database.execute(query):
                    kernels.append(
                        Kernel(str(name), calls, nanoseconds / 1e9, f"gpu/{device}", _function_of(str(name)))
                    )
            for table in tables.intersection(_COPY_TABLES):
                query = f"SELECT copyKind, COUNT(*), SUM(end - start), SUM(bytes) FROM {table} GROUP BY 1"
                for kind, *figures in database.execute(query):
                    sums = copies.setdefault(_DIRECTIONS.get(kind, "gpu_to_gpu"), [0, 0, 0])
                    sums[:] = [old + new for old, new in zip(sums, figures)]
    except (sqlite3.Error, TypeError) as error:
        raise InputError(f"{source}: the nvprof file is damaged ({error}). Copy or record it again.") from None
    kernels.sort(key=lambda kernel: -kernel.total_seconds)
    return kernels, [Copy(way, calls, time / 1e9, size) for way, (calls, time, size) in copies.items()]


def _function_of(mangled: str) -> str:
    """`_ZN5cudnn6detail4convIf…` as `cudnn::detail::conv`: the function, without its parameters."""
    prefix = re.match(r"_ZN?", mangled)
    parts, position = [], prefix.end() if prefix else len(mangled)
    while length := re.match(r"\d{1,4}", mangled[position:]):
        position += length.end() + int(length[0])
        parts.append(mangled[position - int(length[0]) : position])
    return "::".join(parts) or mangled
