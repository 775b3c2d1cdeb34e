"""Bytes copied, by direction and reason."""

from __future__ import annotations

import sys
from typing import Any

from ...faults import suppress_ours
from ...model.copies import Reasons, by_direction
from ...model.window import Window
from .. import copy_reasons
from ..patches import Function, Patches
from ..timer.tape import DIRECTIONS
from .source import Source

_OWN_EXCHANGES = {"horovod.mxnet": "Horovod", "byteps.mxnet": "BytePS"}


class CopiesSource(Source):
    name = "copies"
    present = False

    def attach(self, mx: Any, patches: Patches) -> None:
        timer = self.job.timer
        if timer:
            self._copied, self._uncounted, self.present = timer.tape.copied, set(timer.uncounted_copies), True
            self._zeros = [list(by_reason) for by_reason in self._copied]
            copy_reasons.install(mx, patches, timer.set_reason, self.job.health(self.name))
            patches.wrap(mx.kvstore.KVStore, "__init__", self._wrap_constructor)

    def _wrap_constructor(self, original: Function) -> Function:
        def construct(kvstore: Any, *arguments: Any, **named: Any) -> None:
            original(kvstore, *arguments, **named)
            with suppress_ours():
                if "nccl" in kvstore.type:
                    self._uncounted.add("NCCL")

        return construct

    def read(self, window: Window) -> bool:
        reasons: Reasons = {}
        for direction, by_reason, zeros in zip(DIRECTIONS, self._copied, self._zeros):
            for number, size in enumerate(now - zero for now, zero in zip(by_reason, zeros)):
                if size:
                    sizes, reason = reasons.setdefault(direction, {}), copy_reasons.reason_of(number, direction)
                    sizes[reason] = sizes.get(reason, 0) + size
        window.copy_reasons, window.copy_bytes = reasons, by_direction(reasons)
        libraries = {name for module, name in _OWN_EXCHANGES.items() if module in sys.modules}
        window.uncounted_copies = sorted(self._uncounted | libraries)
        return True


SOURCE = CopiesSource
