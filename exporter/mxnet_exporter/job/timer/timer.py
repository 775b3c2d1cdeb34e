"""Puts the timer's hooks into MXNet. They stay for the life of the process."""

import ctypes
from contextlib import suppress
from ctypes import c_bool, c_char_p, c_uint32, c_uint64, c_void_p
from typing import Any, List, Optional, Union

from ..native import Portable
from .build_check import Build, Entry, UnknownBuild, examine
from .durations import EDGES

_ON, _WITH_RING, _WITH_LAYERS, _IN_CHILDREN = 1, 2, 4, 8
_ARRAYS, _STATEFUL, _HANDS_OVER, _FOREIGN_STATE, _MAKES_STATE, _GRADIENT = (1 << bit for bit in range(6))
_COMPUTING = {
    "FCompute": 0,
    "FComputeEx": _ARRAYS,
    "FStatefulCompute": _STATEFUL,
    "FStatefulComputeEx": _STATEFUL | _ARRAYS,
}
_ROLES = {
    **{f"{table}<{device}>": role for table, role in _COMPUTING.items() for device in ("cpu", "gpu")},
    "FCreateOpState": _MAKES_STATE,
    "FGradient": _GRADIENT,
}
# By their names without "_backward_". The first kind only queue other operators, and the second call Python.
_QUEUEING = ("CachedOp", "CachedOpThreadSafe", "foreach", "while_loop", "cond", "copyto", "CrossDeviceCopy")
_HANDING_OVER = {"Custom": _HANDS_OVER, "NDArray": _HANDS_OVER, "CustomFunction": _HANDS_OVER | _FOREIGN_STATE}
_INVOKE_OP = (
    b"_ZN5mxnet10Imperative8InvokeOpERKNS_7ContextERKN4nnvm9NodeAttrsERKSt6vectorIPNS_7NDArrayESaISA_EESE_"
    b"RKS8_INS_9OpReqTypeESaISF_EENS_12DispatchModeENS_10OpStatePtrE"
)
_DRIVER = ("cuEventCreate", "cuEventRecord", "cuEventElapsedTime", "cuStreamIsCapturing")


class Timer:
    _instance: Union["Timer", UnknownBuild, None] = None

    @classmethod
    def of(cls, mx: Any, native: Portable, has_arrays: bool) -> "Timer":
        """Raises UnknownBuild. `has_arrays` says that some were allocated before now."""
        if cls._instance is None:
            cls._instance = UnknownBuild(native.reason or "its set-up was interrupted")  # no hook may go in twice
            try:
                cls._instance = cls(mx, native.library, has_arrays) if native.library else cls._instance
            except UnknownBuild as difference:
                cls._instance = difference
        if isinstance(cls._instance, UnknownBuild):
            raise UnknownBuild(*cls._instance.args)
        return cls._instance

    @classmethod
    def is_installed(cls) -> bool:
        return isinstance(cls._instance, Timer)

    def __init__(self, mx: Any, library: Any, has_arrays: bool) -> None:
        self.sees_all_memory = not has_arrays
        self.knows_layers = mx.__version__.startswith("1")  # the nodes and blocks of MXNet 2 have no names
        self.uncounted_copies: List[str] = []
        self._native = library
        for name in ("operator", "engine", "executor", "storage", "invoke", "host_copies", "gpu_copies"):
            getattr(library, f"timer_hook_{name}").restype = c_bool
        self._install(mx, examine(mx, list(_ROLES)))

    def _install(self, mx: Any, build: Build) -> None:
        native, library = self._native, c_void_p(mx.base._LIB._handle)
        (c_uint32 * len(build.layout)).in_dll(native, "timer_layout")[:] = list(build.layout)
        native.timer_set_edges((c_uint64 * len(EDGES))(*EDGES), len(EDGES))
        hooked = [self._hook(entry, _ROLES[table]) for table, entries in build.tables.items() for entry in entries]
        push_sync = mx.base._LIB["MXEnginePushSync"]
        hooked += [native.timer_hook_engine(c_void_p(table), push_sync) for table in build.engines]
        hooked += [native.timer_hook_executor(c_void_p(table)) for table in build.executors]
        if not all([*hooked, native.timer_hook_storage(c_void_p(build.storage))]):
            raise UnknownBuild("not all of its hooks could be put in")
        native.timer_hook_errors(library)  # if this fails, queued runs may get a later phase after an error
        if self.knows_layers:
            native.timer_hook_invoke(library, c_char_p(_INVOKE_OP))  # a build without it has no reorders to hide inputs
        if not native.timer_hook_host_copies(library):
            self.uncounted_copies.append("those within the host, on this build of MXNet")
        if mx.runtime.Features().is_enabled("CUDA"):
            if not native.timer_hook_gpu_copies(library):
                self.uncounted_copies.append("those of GPUs, on this build of MXNet")
            with suppress(OSError):
                driver = ctypes.CDLL("libcuda.so.1")
                functions = (ctypes.cast(getattr(driver, name, 0), c_void_p) for name in _DRIVER)
                native.timer_set_driver((c_void_p * len(_DRIVER))(*functions))

    def _hook(self, entry: Entry, role: int) -> bool:
        stem = entry.operator.replace("_backward_", "").lstrip("_").replace("npx_", "")
        if role not in (_MAKES_STATE, _GRADIENT):
            if stem in _QUEUEING:
                return True
            role |= _HANDING_OVER.get(stem, 0)
        name = c_void_p(entry.name_address if role & _STATEFUL else None)
        return bool(self._native.timer_hook_operator(c_void_p(entry.function), role, name))

    def turn_on(self, ring: bool, layers: bool, in_children: bool, allowance: Optional[float]) -> None:
        """`allowance` is the share of a GPU's time that timing may cost."""
        self._native.timer_set_allowance(round(1e6 * (allowance or 0)))
        self._native.timer_set_state(_ON | _WITH_RING * ring | _WITH_LAYERS * layers | _IN_CHILDREN * in_children)

    def turn_off(self) -> None:
        self._native.timer_set_state(0)

    def text(self, text: str) -> int:
        """Its place on the tape."""
        return int(self._native.timer_text(text.encode(errors="replace")[:400]))

    def take(self, record: ctypes.Structure, field: str) -> int:
        """A peak, which begins anew."""
        return int(self._native.timer_take(ctypes.byref(record, getattr(type(record), field).offset)))
