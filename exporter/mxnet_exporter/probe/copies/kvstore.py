"""The copies that one of MXNet's kvstores makes inside its C++. It is a pure model, tested against their true count."""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence, Union

Key = Union[int, str]
_PINNED = "cpu_pinned/0"


class Buffer(NamedTuple):
    device: str
    size: int | None
    identity: object  # MXNet skips a copy of an array onto itself


class Store:
    def __init__(self, kind: str, on_copy: Callable[[str, str, int | None], None]) -> None:
        self._on_copy = on_copy
        self._merges_on_device, self._is_distributed = "device" in kind, "dist" in kind
        self._stored: dict[Key, Buffer] = {}
        self._numbers: dict[Key, int] = {}
        self._merge_devices: dict[Key, str] = {}
        self._has_merged = False  # since the last new key

    def _copy(self, source: Buffer, target: Buffer) -> None:
        if source.identity != target.identity:
            self._on_copy(source.device, target.device, target.size and source.size)

    def _stored_value(self, key: Key, like: Buffer) -> Buffer:
        """A key that is new to us was made before we came."""
        if key not in self._stored:
            self._numbers[key] = key if isinstance(key, int) else len(self._numbers)
            self._stored[key] = Buffer(_PINNED, like.size, (key, "stored"))
        return self._stored[key]

    def init(self, key: Key, value: Buffer, is_first_worker: bool) -> None:
        stored, self._has_merged = self._stored_value(key, value), False
        if not self._is_distributed or (is_first_worker and value.device.startswith("gpu")):
            self._copy(value, stored)

    def push(self, key: Key, values: Sequence[Buffer], has_updater: bool) -> None:
        stored = self._stored_value(key, values[0])
        merged = self._reduce(key, values)
        if not has_updater and not self._is_distributed:
            self._stored[key] = merged
        elif merged.device.startswith("gpu") and not stored.device.startswith("gpu"):
            moved = Buffer(_PINNED if self._is_distributed else merged.device, stored.size, (key, "stored"))
            self._copy(merged if self._is_distributed else stored._replace(identity=None), moved)
            self._stored[key] = moved
        elif self._is_distributed and not merged.device.startswith("gpu"):
            self._stored[key] = merged

    def _reduce(self, key: Key, values: Sequence[Buffer]) -> Buffer:
        if len(values) == 1:
            return values[0]
        if self._merges_on_device and not (self._has_merged and key in self._merge_devices):
            self._spread_buffers([value.device for value in values])
        merged = self._merge_buffer(key, values[0])
        for value in values:
            self._copy(value, merged)
        return merged

    def _spread_buffers(self, devices: Sequence[str]) -> None:
        """The largest first, each to the device that has least."""
        loads = dict.fromkeys(devices, 0)
        for key, stored in sorted(self._stored.items(), key=lambda item: -(item[1].size or 0)):
            device = min(loads, key=loads.__getitem__)
            self._merge_devices.setdefault(key, device)
            loads[device] += stored.size or 0
        self._has_merged = True

    def _merge_buffer(self, key: Key, like: Buffer) -> Buffer:
        return Buffer(self._merge_devices.get(key, _PINNED), like.size, (key, "merged"))

    def pull(self, key: Key, outs: Sequence[Buffer]) -> None:
        source = self._stored_value(key, outs[0])
        if not self._merges_on_device:
            relay = self._merge_buffer(key, source) if source.device.startswith("gpu") else source
        elif self._has_merged:
            relay = self._merge_buffer(key, source)
        else:
            relay = outs[self._numbers[key] % len(outs)]
        self._copy(source, relay)
        for out in outs:
            self._copy(relay, out)
