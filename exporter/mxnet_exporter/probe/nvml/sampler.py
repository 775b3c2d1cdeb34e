"""Samples one GPU on a thread of its own: a call into a wedged driver never returns."""

from __future__ import annotations

import os
import threading
import time
from typing import Any, Callable, Iterator

from ...health import Health
from ...model.peak import TrailingPeak
from ...model.window import GpuReading

FAST_SECONDS = 0.2  # the driver itself averages utilization over 1/6 to 1 s
_SLOW_SECONDS = 2.0
_STALE_SECONDS = 5.0
_THROTTLE_BITS = {"power_cap": 0x04, "hardware_slowdown": 0x08, "thermal": 0x20 | 0x40, "power_brake": 0x80}
_NOT_OFFERED = (3, 4, 6, 13, 25)  # not supported, no permission, not found, no such function, wrong version


def text(value: str | bytes) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class GpuSampler:
    def __init__(self, nvml: Any, index: int, health: Health) -> None:
        self.index = index
        self.handle: Any = None
        self.uuid = self.model = ""
        self.xids: dict[int, float] = {}
        self._nvml, self._health = nvml, health
        self._fresh: dict[str, tuple[Any, float]] = {}
        self._answered_at: float | None = None
        self._totals: dict[str, float] = {}
        self._peaks = {"utilization_peak_ratio": TrailingPeak(), "memory_peak_bytes": TrailingPeak()}

    def identify(self) -> None:
        handle = self._nvml.nvmlDeviceGetHandleByIndex(self.index)
        self.uuid = text(self._nvml.nvmlDeviceGetUUID(handle))
        self.handle = handle
        try:
            self.model = text(self._nvml.nvmlDeviceGetName(handle))
        except UnicodeDecodeError:
            self.model = ""

    def run(self, stopping: threading.Event) -> None:
        slow_at = 0.0
        while True:
            started = time.thread_time()
            try:
                if self.handle is None:
                    self.identify()
                self._sample_fast()
                self._answered_at = time.monotonic()
                if time.monotonic() - slow_at >= _SLOW_SECONDS:
                    slow_at = time.monotonic()
                    for name, read in self._slow_fields():
                        self._store(name, self._optional(read))
            except Exception as error:
                if self._answered_at is not None or self._health.up:
                    self._health.failed(f"GPU {self.index}: {error}", rest=False)
                self._answered_at = None
                self._fresh.clear()
            self._health.cpu_seconds += time.thread_time() - started
            if stopping.wait(FAST_SECONDS):
                return

    def _optional(self, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except self._nvml.NVMLError as error:
            if getattr(error, "value", None) in _NOT_OFFERED:
                return None
            raise

    def _first_of(self, *reads: Callable[[], Any]) -> Any:
        """New drivers deprecate calls that old drivers, and old bindings, have no successor for."""
        for read in reads[:-1]:
            try:
                value = self._optional(read)
            except (AttributeError, TypeError):
                continue
            if value is not None:
                return value
        return reads[-1]()

    def _store(self, name: str, value: Any) -> None:
        if value is None:
            self._fresh.pop(name, None)
        else:
            self._fresh[name] = (value, time.monotonic())

    def _sample_fast(self) -> None:
        nvml, handle, before = self._nvml, self.handle, self._fresh.get("utilization_ratio")
        rates = self._optional(lambda: nvml.nvmlDeviceGetUtilizationRates(handle))
        memory = self._optional(
            lambda: self._first_of(
                lambda: nvml.nvmlDeviceGetMemoryInfo(handle, version=nvml.nvmlMemory_v2),
                lambda: nvml.nvmlDeviceGetMemoryInfo(handle),
            )
        )
        now = time.monotonic()
        self._store("utilization_ratio", rates and rates.gpu / 100)
        self._store("memory_used_bytes", memory and memory.used)
        self._store("memory_total_bytes", memory and memory.total)
        for name, value in (
            ("utilization_peak_ratio", rates and rates.gpu / 100),
            ("memory_peak_bytes", memory and memory.used),
        ):
            self._store(name, None if value is None else self._peaks[name].add(now, value))
        if rates and before and now - before[1] < _STALE_SECONDS:
            for name, share in (("observed_seconds_total", 1), ("busy_seconds_total", rates.gpu / 100)):
                self._totals[name] = self._totals.get(name, 0.0) + (now - before[1]) * share

    def _slow_fields(self) -> Iterator[tuple[str, Callable[[], Any]]]:
        nvml, handle = self._nvml, self.handle
        yield "process_memory_bytes", self._own_memory
        yield "power_watts", lambda: nvml.nvmlDeviceGetPowerUsage(handle) / 1000
        yield "power_limit_watts", lambda: nvml.nvmlDeviceGetEnforcedPowerLimit(handle) / 1000
        yield (
            "temperature_celsius",
            lambda: self._first_of(
                lambda: nvml.nvmlDeviceGetTemperatureV(handle, 0), lambda: nvml.nvmlDeviceGetTemperature(handle, 0)
            ),
        )
        yield "sm_clock_hertz", lambda: nvml.nvmlDeviceGetClockInfo(handle, nvml.NVML_CLOCK_SM) * 1e6
        yield "memory_clock_hertz", lambda: nvml.nvmlDeviceGetClockInfo(handle, nvml.NVML_CLOCK_MEM) * 1e6
        yield (
            ":throttle",
            lambda: self._first_of(
                lambda: nvml.nvmlDeviceGetCurrentClocksEventReasons(handle),
                lambda: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle),
            ),
        )
        yield ":corrected", lambda: nvml.nvmlDeviceGetTotalEccErrors(handle, 0, nvml.NVML_VOLATILE_ECC)
        yield ":uncorrected", lambda: nvml.nvmlDeviceGetTotalEccErrors(handle, 1, nvml.NVML_VOLATILE_ECC)
        yield "pcie_transmit_bytes_per_second", lambda: nvml.nvmlDeviceGetPcieThroughput(handle, 0) * 1000
        yield "pcie_receive_bytes_per_second", lambda: nvml.nvmlDeviceGetPcieThroughput(handle, 1) * 1000

    def _own_memory(self) -> int | None:
        """Unknown, not zero, when we are not listed: in a container the driver reports the host's pids."""
        processes = self._nvml.nvmlDeviceGetComputeRunningProcesses(self.handle)
        return next((process.usedGpuMemory for process in processes if process.pid == os.getpid()), None)

    @property
    def up(self) -> bool:
        answered_at = self._answered_at
        return answered_at is not None and time.monotonic() - answered_at < _STALE_SECONDS

    def reading(self, device: str | None) -> GpuReading:
        oldest = time.monotonic() - _STALE_SECONDS
        fresh = {name: value for name, (value, at) in self._fresh.copy().items() if at > oldest}
        throttle = fresh.get(":throttle")
        return GpuReading(
            self.index,
            self.uuid,
            self.model,
            self.up,
            device,
            {**self._totals, **{name: value for name, value in fresh.items() if not name.startswith(":")}},
            {} if throttle is None else {reason: bool(throttle & bits) for reason, bits in _THROTTLE_BITS.items()},
            {kind: fresh[":" + kind] for kind in ("corrected", "uncorrected") if ":" + kind in fresh},
            dict(self.xids),
        )
