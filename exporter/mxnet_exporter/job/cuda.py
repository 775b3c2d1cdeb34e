"""Asks the CUDA driver that the job has already loaded. No call here loads it, starts it or creates a context."""

import ctypes
import os
from typing import List, Optional, Tuple
from uuid import UUID

Device = Tuple[str, bool]  # the UUID of the whole card, also under MIG, and whether the job has a context on it

_NOT_INITIALIZED = 3


class Cuda:
    def __init__(self) -> None:
        self._library: Optional[ctypes.CDLL] = None

    def devices(self) -> Optional[List[Device]]:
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


def _device(library: ctypes.CDLL, number: int) -> Optional[Device]:
    device, flags, active, uuid = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int(), ctypes.create_string_buffer(16)
    failed = (
        library.cuDeviceGet(ctypes.byref(device), number)
        or library.cuDeviceGetUuid(uuid, device)
        or library.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
    )
    return None if failed else (f"GPU-{UUID(bytes=uuid.raw)}", bool(active.value))
