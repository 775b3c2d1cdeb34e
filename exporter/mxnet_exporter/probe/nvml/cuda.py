"""Asks the CUDA driver that the job has already loaded. No call here loads it, starts it or creates a context."""

from __future__ import annotations

import ctypes
import os
from typing import NamedTuple
from uuid import UUID

_NOT_INITIALIZED = 3


class CudaDevice(NamedTuple):
    uuid: str  # of the whole card, also under MIG
    has_context: bool


class Cuda:
    def __init__(self) -> None:
        self._library: ctypes.CDLL | None = None

    def devices(self) -> list[CudaDevice] | None:
        """In the order of gpu/0, gpu/1 and so on. Empty until the job first uses CUDA; None if CUDA cannot tell."""
        try:
            self._library = self._library or ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
        except OSError:
            return []
        count = ctypes.c_int()
        try:
            status = self._library.cuDeviceGetCount(ctypes.byref(count))
            if status:
                return [] if status == _NOT_INITIALIZED else None
            devices = [_device(self._library, number) for number in range(count.value)]
        except AttributeError:  # a driver from before CUDA 9.2
            return None
        return list(filter(None, devices)) if all(devices) else None


def _device(library: ctypes.CDLL, number: int) -> CudaDevice | None:
    device, flags, active, uuid = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int(), ctypes.create_string_buffer(16)
    failed = (
        library.cuDeviceGet(ctypes.byref(device), number)
        or library.cuDeviceGetUuid(uuid, device)
        or library.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
    )
    return None if failed else CudaDevice(f"GPU-{UUID(bytes=uuid.raw)}", bool(active.value))
