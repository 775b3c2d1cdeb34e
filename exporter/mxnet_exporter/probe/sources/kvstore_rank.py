"""A distributed kvstore's scheduler deals the ranks out by address, whatever numbers the launcher gave."""

from __future__ import annotations

import ctypes
from typing import Any

from ...faults import suppress_ours
from ...model.window import Window
from ..patches import Function, Patches
from .source import Source


class KvstoreRankSource(Source):
    name = "kvstore_rank"
    present = False

    def attach(self, mx: Any, patches: Patches) -> None:
        if self.job.settings.rank:
            return
        patches.wrap(mx.kvstore.KVStore, "__init__", self._wrap_constructor)
        if self.job.imported_earlier and not self.job.is_watched:
            getenv = ctypes.CDLL(None)["getenv"]  # ps-lite sets the variable from C, so os.environ lacks it
            getenv.restype = ctypes.c_char_p
            earlier = getenv(b"DMLC_RANK") or b""
            if earlier.isdigit():
                self._found(int(earlier))

    def _wrap_constructor(self, original: Function) -> Function:
        def construct(kvstore: Any, *arguments: Any, **named: Any) -> None:
            original(kvstore, *arguments, **named)
            with suppress_ours():
                if "dist" in kvstore.type:
                    self._found(kvstore.rank)

        return construct

    def _found(self, rank: int) -> None:
        self._rank, self.present = str(rank), True
        self.job.wake()  # a peer may be waiting for the rank that we hold

    def read(self, window: Window) -> bool:
        self.job.change_rank(self._rank)
        self.present = False
        return True


SOURCE = KvstoreRankSource
