"""C functions that no library offers. The engine's threads call them, and one in Python would need the GIL."""

from __future__ import annotations

import ctypes
import mmap
import platform
import struct
import time
from functools import lru_cache

_LIBC = ctypes.CDLL(None)


@lru_cache(maxsize=None)
def clock_writer() -> ctypes.c_void_p | None:
    """`void f(struct timespec *now)`, on the clock of `time.perf_counter`."""
    arguments = b"\x48\x89\xfe" + b"\xbf" + struct.pack("<I", time.CLOCK_MONOTONIC)  # mov rsi, rdi; mov edi, clock
    return _jump(arguments, ctypes.cast(_LIBC.clock_gettime, ctypes.c_void_p).value or 0)


def _jump(arguments: bytes, function: int) -> ctypes.c_void_p | None:
    # endbr64; the arguments; mov rax, function; jmp rax
    return executable(b"\xf3\x0f\x1e\xfa" + arguments + b"\x48\xb8" + struct.pack("<Q", function) + b"\xff\xe0")


def executable(code: bytes) -> ctypes.c_void_p | None:
    """A page of x86-64 code. None where we cannot make it."""
    if platform.machine() != "x86_64" or ctypes.sizeof(ctypes.c_void_p) != 8:
        return None
    _LIBC.valloc.restype = ctypes.c_void_p
    page = ctypes.c_void_p(_LIBC.valloc(mmap.PAGESIZE))
    if not page:
        return None
    ctypes.memmove(page, code, len(code))
    return None if _LIBC.mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC) else page
