"""Copies of single arrays: those that Python asks for, and saving and loading."""

from __future__ import annotations

from typing import Any, Iterable

from ...model.copies import CHECKPOINT, GRAPH, INPUT, OTHER, RESULTS
from ..mxnet.arrays import Arrays
from ..mxnet.marks import Handle
from ..patches import Patches
from .ledger import Ledger, direction_of
from .reasons import reason_and_caller
from .recorded import RecordedCopies

_HOST = "cpu/0"
_USUAL_REASONS = {"cpu_to_gpu": INPUT, "gpu_to_cpu": RESULTS}


class ArrayHooks:
    def __init__(self, mx: Any, patches: Patches, ledger: Ledger, has_gpus: bool) -> None:
        self._mx, self._ledger, self._arrays, self._has_gpus = mx, ledger, Arrays(mx), has_gpus
        self._recorded: RecordedCopies | None = None
        patches.wrap(mx.nd.NDArray, "asnumpy", ledger.after(self._to_numpy))
        patches.wrap(mx.nd.NDArray, "_sync_copyfrom", ledger.after(self._from_numpy))
        for kind in (mx.nd.NDArray, mx.np.ndarray, mx.nd.sparse.BaseSparseNDArray):
            if "copyto" in vars(kind):
                patches.wrap(kind, "copyto", ledger.after(self._between_arrays))
        if has_gpus and mx.__version__.startswith("1."):
            self._recorded = RecordedCopies(mx, ledger)
            patches.wrap(mx.base._LIB, "MXAutogradBackwardEx", ledger.before(self._recorded.before_backward))
            for name, count in (
                ("MXNDArraySave", self._saved),
                ("MXNDArrayLoad", self._loaded),
                ("MXNDArrayLoadFromBuffer", self._loaded_from_buffer),
                ("MXNDArraySaveRawBytes", self._pickled),
                ("MXNDArrayLoadFromRawBytes", self._unpickled),
            ):
                patches.wrap(mx.base._LIB, name, ledger.after(count))
        elif has_gpus:
            ledger.uncounted.add("saving, loading and graphs on MXNet 2.0")

    def _device(self, array: Any) -> str:
        return self._arrays.device(array.handle) if self._has_gpus else _HOST

    def _to_numpy(self, result: Any, array: Any) -> None:
        self._ledger.add(self._device(array), _HOST, result.nbytes, reason_and_caller(RESULTS)[0])

    def _from_numpy(self, _result: Any, array: Any, *_: Any, **__: Any) -> None:
        size = self._arrays.bytes(array.handle, array.shape)
        self._ledger.add(_HOST, self._device(array), size, reason_and_caller(INPUT)[0])

    def _between_arrays(self, result: Any, array: Any, *_: Any, **__: Any) -> None:
        if result is False:  # copied onto itself
            return
        source, target = self._device(array), self._device(result)
        size = self._arrays.bytes(array.handle, array.shape)
        reason, caller = reason_and_caller(_USUAL_REASONS.get(direction_of(source, target), OTHER))
        if source == target != _HOST and array.dtype != result.dtype:  # a cast, which a kernel makes
            return
        if self._recorded and source != target and size and caller and self._mx.autograd.is_recording():
            reason = GRAPH if self._recorded.add(result.handle, caller, source, target, size) else reason
        self._ledger.add(source, target, size, reason)

    def _saved(self, status: int, _name: Any, _count: Any, handles: Any, *_: Any) -> None:
        self._stored(() if status else handles, loading=False)

    def _loaded(self, status: int, _name: Any, count: Any, handles: Any, *_: Any) -> None:
        self._stored(() if status else handles._obj[: count._obj.value], loading=True)

    def _loaded_from_buffer(self, status: int, buffer: Any, _size: Any, *others: Any) -> None:
        self._loaded(status, buffer, *others)

    def _pickled(self, status: int, handle: Handle, *_: Any) -> None:
        self._stored(() if status else [handle.value], loading=False)

    def _unpickled(self, status: int, _buffer: Any, _size: Any, handle: Any) -> None:
        self._stored(() if status else [handle._obj.value], loading=True)

    def _stored(self, addresses: Iterable[int | None], loading: bool) -> None:
        """A GPU's array is written through a copy on the host, and is loaded to the GPU that it was saved from."""
        for handle in filter(self._arrays.exists, map(Handle, addresses)):
            device = self._arrays.device(handle)
            if device.startswith("gpu"):
                source, target = (_HOST, device) if loading else (device, _HOST)
                self._ledger.add(source, target, self._arrays.bytes(handle, self._arrays.shape(handle)), CHECKPOINT)
