"""Bytes copied, by direction and reason."""

from __future__ import annotations

import sys
from typing import Any

from ...model.copies import by_direction
from ...model.window import Window
from ..copies.array_hooks import ArrayHooks
from ..copies.executor_hooks import ExecutorHooks
from ..copies.kvstore_hooks import KvstoreHooks
from ..copies.ledger import Ledger
from ..patches import Patches
from .source import Source

_OWN_EXCHANGES = {"horovod.mxnet": "Horovod", "byteps.mxnet": "BytePS"}


class CopiesSource(Source):
    name = "copies"
    present = False

    def attach(self, mx: Any, patches: Patches) -> None:
        if self.job.settings.mode == "light":
            return
        self._ledger, self.present = Ledger(self.job.health(self.name)), True
        has_gpus = mx.runtime.Features().is_enabled("CUDA")
        ArrayHooks(mx, patches, self._ledger, has_gpus)
        KvstoreHooks(mx, patches, self._ledger)
        if has_gpus and mx.__version__.startswith("1."):
            ExecutorHooks(mx, patches, self._ledger)

    def read(self, window: Window) -> bool:
        window.copy_reasons = self._ledger.reasons()
        window.copy_bytes = by_direction(window.copy_reasons)
        libraries = {name for module, name in _OWN_EXCHANGES.items() if module in sys.modules}
        window.uncounted_copies = sorted(self._ledger.uncounted | libraries)
        return True

    def close(self) -> None:
        if self.present:
            self._ledger.is_open = False


SOURCE = CopiesSource
