"""Samples one GPU on a thread of its own: a call into a wedged driver never returns."""

import threading
import time
from typing import Any, Callable, Dict, List, Mapping, Optional, Set, Tuple

from ...job.health import Part
from ...log import logger
from ...peaks import trailing_peak
from ...threads import start_thread
from .card import GPU_IS_LOST, Card, code_of, first_offered
from .mapping import Use

_FAST_SECONDS = 0.2  # the driver itself averages utilization over 1/6 to 1 s
_SLOW_SECONDS = 2.0
_STALE_SECONDS = 5.0
_THROTTLE_BITS = {"power_cap": 0x04, "hardware_slowdown": 0x08, "thermal": 0x20 | 0x40, "power_brake": 0x80}


class GpuSampler:
    def __init__(self, nvml: Any, index: int, part: Part, process: int, variables: Mapping[str, str]) -> None:
        self.index = index
        self.card: Optional[Card] = None
        self.use: Optional[Use] = None  # None: it is not the job's, and is left alone
        self.xids: Dict[int, float] = {}
        self.sampled = threading.Event()  # set after each reading of its memory
        self._nvml, self._part, self._process, self._variables = nvml, part, process, variables
        self._thread: Optional[threading.Thread] = None
        self._woken = threading.Event()
        self._fresh: Dict[str, Tuple[Any, float]] = {}
        self._answered_at: Optional[float] = None
        self._awaited_since: Optional[float] = None  # while its first answer is to come
        self._slow_at = 0.0
        self._failed_fields: Set[str] = set()
        self._totals: Dict[str, float] = {}
        self._peaks: Dict[str, List[Tuple[float, float]]] = {"utilization_peak_ratio": [], "memory_peak_bytes": []}

    def identify(self) -> Card:
        self.card = self.card or Card(self._nvml, self.index, self._process, self._variables)
        return self.card

    @property
    def uuid(self) -> str:
        return self.card.uuid if self.card else ""

    def follow(self, use: Optional[Use], stopping: threading.Event) -> None:
        if use != self.use:
            self._awaited_since = None if self.up else time.monotonic()
            self.use = use
            self.wake()
            self._thread = self._thread or start_thread(f"gpu-{self.index}", self._run, stopping)

    def wake(self) -> None:
        """For a whole round, at once."""
        self._slow_at = 0.0
        self.sampled.clear()
        self._woken.set()

    def _run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                if self.use:
                    self._sample(self.identify())
            except Exception as error:
                if self._answered_at is not None or self._part.up:
                    self._part.failed(f"GPU {self.index}: {error}")
                self._answered_at = self._awaited_since = None
                self._fresh.clear()
            is_idle = not self.use or self.use.in_use is False
            if self._woken.wait(_SLOW_SECONDS if is_idle else _FAST_SECONDS):
                self._woken.clear()

    def _sample(self, card: Card) -> None:
        """A field that fails is left out. The GPU is down if it is lost, or if no field answers."""
        errors: Dict[str, Exception] = {}

        def read(name: str, *calls: Callable[[], Any]) -> Any:
            try:
                return first_offered(*calls)
            except Exception as error:
                if code_of(error) == GPU_IS_LOST:
                    raise
                errors[name] = error
                return None

        is_slow_round = time.monotonic() - self._slow_at >= _SLOW_SECONDS
        self._slow_at = time.monotonic() if is_slow_round else self._slow_at
        self._store_fast(read("utilization", card.utilization), read("memory", card.memory))
        if not errors:
            self._answered_at, self._awaited_since = time.monotonic(), None
        for name, calls in card.slow_fields().items() if is_slow_round else ():
            self._store(name, read(name, *calls))
            self.sampled.set()
        if errors and not self._fresh:
            raise next(iter(errors.values()))
        self._answered_at, self._awaited_since = time.monotonic(), None
        for name in errors.keys() - self._failed_fields:
            self._failed_fields.add(name)
            logger.warning("GPU %d: %s is left out while it fails: %s", self.index, name.lstrip(":"), errors[name])

    def _store(self, name: str, value: Any) -> None:
        if value is None:
            self._fresh.pop(name, None)
        else:
            self._fresh[name] = (value, time.monotonic())

    def _store_fast(self, utilization: Optional[float], memory: Any) -> None:
        now, before = time.monotonic(), self._fresh.get("utilization_ratio")
        used, total = (memory.used, memory.total) if memory else (None, None)
        self._store("utilization_ratio", utilization)
        self._store("memory_used_bytes", used)
        self._store("memory_total_bytes", total)
        for name, value in (("utilization_peak_ratio", utilization), ("memory_peak_bytes", used)):
            self._store(name, None if value is None else trailing_peak(self._peaks[name], now, value))
        if utilization is not None and before and now - before[1] < _STALE_SECONDS:
            for name, share in (("observed_seconds_total", 1), ("busy_seconds_total", utilization)):
                self._totals[name] = self._totals.get(name, 0.0) + (now - before[1]) * share

    @property
    def up(self) -> bool:
        return _is_recent(self._answered_at)

    @property
    def is_awaited(self) -> bool:
        """Until its first sample a GPU is neither up nor down."""
        return _is_recent(self._awaited_since) and not self.up

    @property
    def lists_process(self) -> bool:
        return "process_memory_bytes" in self._fresh

    def reading(self, use: Use) -> Dict[str, Any]:
        fresh = {name: value for name, (value, at) in self._fresh.copy().items() if _is_recent(at)}
        throttle = fresh.get(":throttle")
        return {
            "index": self.index,
            "uuid": self.uuid,
            "model": self.card.model if self.card else "",
            "up": self.up,
            "device": use.device,
            "values": {**self._totals, **{name: value for name, value in fresh.items() if not name.startswith(":")}},
            "throttled": {}
            if throttle is None
            else {why: bool(throttle & bits) for why, bits in _THROTTLE_BITS.items()},
            "ecc_errors": {kind: fresh[":" + kind] for kind in ("corrected", "uncorrected") if ":" + kind in fresh},
            "xids": dict(self.xids),
            "in_use": use.in_use,
        }


def _is_recent(moment: Optional[float]) -> bool:
    return moment is not None and time.monotonic() - moment < _STALE_SECONDS
