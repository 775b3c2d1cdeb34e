"""What NVML can say of one GPU, on drivers old and new."""

import ctypes
from typing import Any, Callable, Dict, Mapping, Optional, Tuple, Union

GPU_IS_LOST = 15
_NOT_OFFERED = (3, 4, 6, 13, 25)  # not supported, no permission, not found, no such function, wrong version
_MOST_INSTANCES = 7
_MOST_PROCESSES = 1024
_NOT_AVAILABLE = 2**64 - 1


def text(value: Union[str, bytes]) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def code_of(error: Exception) -> Optional[int]:
    return getattr(error, "value", None)


def first_offered(*reads: Callable[[], Any]) -> Any:
    """None if the driver and the bindings have none of these calls in common, or the GPU has no such reading."""
    for read in reads:
        try:
            return read()
        except Exception as error:
            unbound = isinstance(error, (AttributeError, TypeError)) or "LibraryMismatch" in type(error).__name__
            if not unbound and code_of(error) not in _NOT_OFFERED:
                raise
    return None


class Card:
    def __init__(self, nvml: Any, index: int, process: int, variables: Mapping[str, str]) -> None:
        self._nvml, self._process, self._variables = nvml, process, variables
        self.handle = nvml.nvmlDeviceGetHandleByIndex(index)
        self.uuid = text(nvml.nvmlDeviceGetUUID(self.handle))
        try:
            self.model = text(nvml.nvmlDeviceGetName(self.handle))
        except UnicodeDecodeError:
            self.model = ""
        mig = first_offered(lambda: nvml.nvmlDeviceGetMigMode(self.handle))
        self._own_part = self._instance() if mig and mig[0] else self.handle  # whose memory the job can use

    def is_at(self, handle: Any) -> bool:
        return ctypes.cast(handle, ctypes.c_void_p).value == ctypes.cast(self.handle, ctypes.c_void_p).value

    def _instance(self) -> Any:
        """The MIG instance that CUDA was given, or the only one in sight, as in a container. Else None."""
        nvml, named = self._nvml, self._variables.get("CUDA_VISIBLE_DEVICES", "").split(",")[0].strip()
        if named.startswith("MIG-"):
            instance = first_offered(lambda: nvml.nvmlDeviceGetHandleByUUID(named.encode()))
            whole = instance and first_offered(lambda: nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(instance))
            return instance if whole and self.is_at(whole) else None
        instances = list(filter(None, map(self._instance_at, range(_MOST_INSTANCES))))
        return instances[0] if len(instances) == 1 else None

    def _instance_at(self, index: int) -> Any:
        try:
            return self._nvml.nvmlDeviceGetMigDeviceHandleByIndex(self.handle, index)
        except self._nvml.NVMLError:
            return None

    def utilization(self) -> Optional[float]:
        share: Optional[float] = first_offered(lambda: self._nvml.nvmlDeviceGetUtilizationRates(self.handle).gpu / 100)
        return share

    def memory(self) -> Any:
        nvml, part = self._nvml, self._own_part
        return part and first_offered(
            lambda: nvml.nvmlDeviceGetMemoryInfo(part, version=nvml.nvmlMemory_v2),
            lambda: nvml.nvmlDeviceGetMemoryInfo(part),
        )

    def own_memory(self) -> Optional[int]:
        """Unknown, not zero, when the job is not listed: in a container the driver reports the host's pids."""
        if not self._own_part:
            return None
        listed = first_offered(
            lambda: {
                one.pid: one.usedGpuMemory for one in self._nvml.nvmlDeviceGetComputeRunningProcesses(self._own_part)
            },
            lambda: self._old_process_list("_v2", words=3),
            lambda: self._old_process_list("", words=2),
        )
        size: Optional[int] = (listed or {}).get(self._process)
        return None if size == _NOT_AVAILABLE else size

    def _old_process_list(self, version: str, words: int) -> Dict[int, int]:
        """Recent bindings have dropped the calls that drivers before 510 have. An entry is a pid, then its bytes."""
        call = getattr(ctypes.CDLL("libnvidia-ml.so.1"), f"nvmlDeviceGetComputeRunningProcesses{version}")
        count, entries = ctypes.c_uint(_MOST_PROCESSES), (ctypes.c_uint64 * words * _MOST_PROCESSES)()
        status = call(self._own_part, ctypes.byref(count), entries)
        if status:
            raise self._nvml.NVMLError(status)
        return {entry[0] & 0xFFFFFFFF: entry[1] for entry in entries[: count.value]}

    def slow_fields(self) -> Dict[str, Tuple[Callable[[], Any], ...]]:
        """By metric, or after a colon by another name: the calls to try, newest first."""
        nvml, handle = self._nvml, self.handle
        return {
            "process_memory_bytes": (self.own_memory,),
            "power_watts": (lambda: nvml.nvmlDeviceGetPowerUsage(handle) / 1000,),
            "power_limit_watts": (lambda: nvml.nvmlDeviceGetEnforcedPowerLimit(handle) / 1000,),
            "energy_joules_total": (lambda: nvml.nvmlDeviceGetTotalEnergyConsumption(handle) / 1000,),
            "temperature_celsius": (
                lambda: nvml.nvmlDeviceGetTemperatureV(handle, 0),
                lambda: nvml.nvmlDeviceGetTemperature(handle, 0),
            ),
            "sm_clock_hertz": (lambda: nvml.nvmlDeviceGetClockInfo(handle, nvml.NVML_CLOCK_SM) * 1e6,),
            "memory_clock_hertz": (lambda: nvml.nvmlDeviceGetClockInfo(handle, nvml.NVML_CLOCK_MEM) * 1e6,),
            ":throttle": (
                lambda: nvml.nvmlDeviceGetCurrentClocksEventReasons(handle),
                lambda: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle),
            ),
            ":corrected": (lambda: nvml.nvmlDeviceGetTotalEccErrors(handle, 0, nvml.NVML_VOLATILE_ECC),),
            ":uncorrected": (lambda: nvml.nvmlDeviceGetTotalEccErrors(handle, 1, nvml.NVML_VOLATILE_ECC),),
            "pcie_transmit_bytes_per_second": (lambda: nvml.nvmlDeviceGetPcieThroughput(handle, 0) * 1000,),
            "pcie_receive_bytes_per_second": (lambda: nvml.nvmlDeviceGetPcieThroughput(handle, 1) * 1000,),
        }
