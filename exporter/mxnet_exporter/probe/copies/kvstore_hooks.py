"""Tells the model of each kvstore what the script asks of it."""

from __future__ import annotations

import os
from typing import Any, Iterable
from weakref import WeakKeyDictionary

from ...model.copies import GRADIENTS, PARAMETERS
from ..mxnet.arrays import Arrays
from ..patches import Patches
from .kvstore import Buffer, Key, Store
from .ledger import Ledger

_BUFFER = "_mxnet_exporter_buffer"  # on an array's handle, as the same arrays come in every step
_SPARSE = "sparse arrays"


class KvstoreHooks:
    def __init__(self, mx: Any, patches: Patches, ledger: Ledger) -> None:
        self._ledger, self._arrays, self._array_type = ledger, Arrays(mx), mx.nd.NDArray
        self._stores: WeakKeyDictionary[Any, Store | None] = WeakKeyDictionary()
        self._reason = PARAMETERS  # until the first gradient is pushed
        for name, count in (
            ("init", self._init),
            ("push", self._push),
            ("pull", self._pull),
            ("pushpull", self._pushpull),
            ("broadcast", self._broadcast),
            ("row_sparse_pull", lambda *_, **__: ledger.uncounted.add(_SPARSE)),
            ("set_gradient_compression", lambda _, kvstore, *__, **___: self._give_up(kvstore, "compressed gradients")),
        ):
            if hasattr(mx.kvstore.KVStore, name):
                patches.wrap(mx.kvstore.KVStore, name, ledger.after(count))

    def _give_up(self, kvstore: Any, what: str) -> None:
        self._stores[kvstore] = None
        self._ledger.uncounted.add(what)

    def _store(self, kvstore: Any) -> Store | None:
        if kvstore not in self._stores:
            kind = kvstore.type
            if "nccl" in kind:
                self._give_up(kvstore, "NCCL")
            elif "device" in kind and os.environ.get("MXNET_KVSTORE_USETREE", "0") != "0":
                self._give_up(kvstore, "a kvstore with MXNET_KVSTORE_USETREE")
            elif "dist" in kind and os.environ.get("DMLC_PS_VAN_TYPE") == "p3":
                self._give_up(kvstore, "the P3 kvstore")
            else:
                self._stores[kvstore] = Store(kind, self._on_copy)
        return self._stores[kvstore]

    def _on_copy(self, source: str, target: str, size: int | None) -> None:
        self._ledger.add(source, target, size, self._reason)

    def _buffer(self, array: Any) -> Buffer:
        handle = array.handle
        buffer: Buffer | None = getattr(handle, _BUFFER, None)
        if buffer is None:
            buffer = Buffer(self._arrays.device(handle), self._arrays.bytes(handle, array.shape), object())
            setattr(handle, _BUFFER, buffer)
        return buffer

    def _by_key(self, keys: Any, values: Any) -> Iterable[tuple[Key, list[Buffer]]]:
        """A key that is listed twice has both its values."""
        if not isinstance(keys, (list, tuple)):
            buffers = list(map(self._buffer, [values] if isinstance(values, self._array_type) else values))
            return [(keys, buffers)] if buffers else []
        grouped: dict[Key, list[Buffer]] = {}
        for pair in zip(keys, values):
            for key, buffers in self._by_key(*pair):
                grouped.setdefault(key, []).extend(buffers)
        return grouped.items()

    # These take the arguments of the kvstore's own methods, under the same names.

    def _init(self, _: None, kvstore: Any, key: Any, value: Any) -> None:
        store, self._reason = self._store(kvstore), PARAMETERS
        if store:
            for one, values in self._by_key(key, value):
                store.init(one, values[0], kvstore.rank == 0)

    def _push(self, _: None, kvstore: Any, key: Any, value: Any, priority: int = 0) -> None:
        store, self._reason = self._store(kvstore), GRADIENTS
        if store:
            for one, values in self._by_key(key, value):
                store.push(one, values, kvstore._updater is not None)

    def _pull(self, _: None, kvstore: Any, key: Any, out: Any, priority: int = 0, ignore_sparse: bool = True) -> None:
        store = self._store(kvstore)
        if store:
            for one, outs in self._by_key(key, out):
                store.pull(one, outs)

    def _pushpull(self, _: None, kvstore: Any, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        self._push(None, kvstore, key, value)
        self._pull(None, kvstore, key, value if out is None else out)

    def _broadcast(self, _: None, kvstore: Any, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        self._init(None, kvstore, key, value)
        self._pull(None, kvstore, key, out)
