"""Kernels and copies from nvprof's SQLite file, or from Nsight Systems' export, which has the same tables."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Iterable

from ..errors import InputError
from ..model.kinds import COMPUTE, COPY
from ..model.records import Copy, Kernel
from ..model.report import Profile
from .kernels import named

SIGNATURE = b"SQLite format 3\0"
_KERNEL_TABLES = ("CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL", "CUPTI_ACTIVITY_KIND_KERNEL")
_COPY_TABLES = ("CUPTI_ACTIVITY_KIND_MEMCPY", "CUPTI_ACTIVITY_KIND_MEMCPY2")
_NAMES = {  # by the table that holds them: the program, and how a kernel's name is found
    "StringTable": ("nvprof", "s._id_ = k.name"),
    "StringIds": ("Nsight Systems", "s.id = k.demangledName"),
}
# By CUpti_ActivityMemcpyKind. The other kinds stay on the GPU side.
_DIRECTIONS = {0: "unknown", 1: "cpu_to_gpu", 3: "cpu_to_gpu", 2: "gpu_to_cpu", 4: "gpu_to_cpu", 9: "cpu_to_cpu"}
_DIRECTIONS.update({11: "cpu_to_gpu", 12: "gpu_to_cpu"})  # Nsight Systems' own, for unified memory


def read_nvprof(path: str, source: str) -> Profile:
    kernels: list[Kernel] = []
    copies: dict[str, list[int]] = {}
    elapsed: dict[str, float] = {}
    try:
        with closing(sqlite3.connect(Path(path).resolve().as_uri() + "?immutable=1", uri=True)) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type='table'")}
            strings = next((name for name in _NAMES if name in tables), None)
            if strings is None:
                raise InputError(
                    f"{source}: an SQLite file, but not nvprof's or Nsight Systems'. Make one with 'nvprof -o FILE' "
                    "or 'nsys export --type sqlite'."
                )
            program, match = _NAMES[strings]
            for table in tables.intersection(_KERNEL_TABLES):
                query = (
                    f"SELECT s.value, k.deviceId, COUNT(*), SUM(k.end - k.start) FROM {table} k "
                    f"JOIN {strings} s ON {match} GROUP BY 1, 2"
                )
                for name, device, calls, nanoseconds in database.execute(query):
                    kernels.append(Kernel(str(name), calls, nanoseconds / 1e9, f"gpu/{device}"))
            for table in tables.intersection(_COPY_TABLES):
                query = f"SELECT copyKind, COUNT(*), SUM(end - start), SUM(bytes) FROM {table} GROUP BY 1"
                for kind, *figures in database.execute(query):
                    sums = copies.setdefault(_DIRECTIONS.get(kind, "gpu_to_gpu"), [0, 0, 0])
                    sums[:] = [old + new for old, new in zip(sums, figures)]
            if tables.intersection(_COPY_TABLES):
                spans = (f"SELECT start, end, copyKind FROM {table}" for table in tables.intersection(_COPY_TABLES))
                elapsed = _elapsed(database.execute(" UNION ALL ".join(spans) + " ORDER BY 1"))
            for table in tables.intersection(_KERNEL_TABLES) if copies else ():
                spans_of_kernels = database.execute(f"SELECT start, end, NULL FROM {table} ORDER BY 1")
                elapsed[COMPUTE] = elapsed.get(COMPUTE, 0.0) + _elapsed(spans_of_kernels).get(COMPUTE, 0.0)
    except (sqlite3.Error, TypeError) as error:
        raise InputError(f"{source}: the SQLite file is damaged ({error}). Copy or record it again.") from None
    profile = Profile(source, program, kernels=named(kernels))
    profile.copies = [Copy(way, n, time / 1e9, size, {}, elapsed.get(way)) for way, (n, time, size) in copies.items()]
    profile.elapsed_by_kind = {kind: elapsed[kind] for kind in (COMPUTE, COPY) if kind in elapsed}
    return profile


def _elapsed(spans: Iterable[tuple[int, int, int | None]]) -> dict[str, float]:
    """By kind and by direction: the seconds in which any was under way. They come in order. A kernel has no kind."""
    busy: dict[str, tuple[int, int]] = {}
    for start, end, kind in spans:
        for key in (COMPUTE,) if kind is None else (COPY, _DIRECTIONS.get(kind, "gpu_to_gpu")):
            total, until = busy.get(key, (0, start))
            busy[key] = total + max(end - max(start, until), 0), max(end, until)
    return {key: total / 1e9 for key, (total, _) in busy.items()}
