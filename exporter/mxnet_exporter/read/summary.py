"""The table of kernels and copies that one of NVIDIA's profilers prints."""

from __future__ import annotations

import re
from typing import List

from msgspec import Struct

from ..model.records import Copy, Kernel

SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "ks": 1e3}
WHOLE_PERCENT = 98.0
_COPY = re.compile(r"\[CUDA (?:Unified(?: Memory)? )?memcpy (\w)\w*?-?to-?(\w)[\w ]*\]")


class Summary(Struct):
    program: str
    kernels: List[Kernel] = []
    copies: List[Copy] = []
    is_cut: bool = False

    def copy_named(self, name: str) -> Copy | None:
        """That of its direction, which is added if it is new. None for a kernel's name."""
        found = _COPY.match(name)
        if not found:
            return None
        direction = "_to_".join("cpu" if end == "H" else "gpu" for end in found.groups())
        if all(one.direction != direction for one in self.copies):
            self.copies.append(Copy(direction, None, None))
        return next(one for one in self.copies if one.direction == direction)

    def add(self, name: str, calls: int, seconds: float) -> None:
        if copy := self.copy_named(name):
            copy.calls, copy.total_seconds = (copy.calls or 0) + calls, (copy.total_seconds or 0) + seconds
        else:
            self.kernels.append(Kernel(name, calls, seconds))
