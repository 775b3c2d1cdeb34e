"""What the container allows a process, in either version of cgroups."""

from contextlib import suppress
from pathlib import Path
from typing import Iterator, Optional, Tuple

import psutil

_ROOT = Path("/sys/fs/cgroup")


def _groups(controller: str, root: Path, membership: str) -> Iterator[Tuple[Path, bool]]:
    """The folders of its cgroup and its parents, and whether each is of version 1."""
    with suppress(OSError):
        for line in Path(membership).read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                for group in (Path(path), *Path(path).parents):
                    yield root / (controller if controllers else "") / str(group).lstrip("/"), bool(controllers)


def quota_cores(membership: str, root: Path = _ROOT) -> Optional[float]:
    """The tightest limit."""
    limits = []
    for folder, is_old in _groups("cpu", root, membership):
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if is_old else ("cpu.max",)
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
            if quota > 0:
                limits.append(quota / period)
    return min(limits, default=None)


def memory_headroom(membership: str, root: Path = _ROOT) -> int:
    """Bytes that can still be had, from the host and within every limit. The kernel gives up cached files first."""
    rooms = [psutil.virtual_memory().available]
    for folder, is_old in _groups("memory", root, membership):
        names = ("limit_in_bytes", "usage_in_bytes") if is_old else ("max", "current")
        with suppress(OSError, ValueError):
            limit, used = (int((folder / f"memory.{name}").read_text()) for name in names)
            if limit - used < rooms[0]:
                figures = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                cached = (figures.get(f"{'total_' * is_old}{kind}_file", 0) for kind in ("active", "inactive"))
                rooms.append(max(limit - used + sum(map(int, cached)), 0))
    return int(min(rooms))
