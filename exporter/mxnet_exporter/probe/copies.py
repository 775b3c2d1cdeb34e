"""Bytes copied through Python. The profiler times copies but gives no sizes."""

from __future__ import annotations

from typing import Any, Callable

from ..health import Source
from .arrays import bytes_of
from .patches import Function, Patches

_GPU = 2


class CopyBytes:
    def __init__(self, source: Source) -> None:
        self.active = True
        self.totals: dict[str, int] = {}
        self._source = source

    def install(self, mx: Any, patches: Patches) -> None:
        self._has_gpus = mx.runtime.Features().is_enabled("CUDA")
        self._context = "device" if hasattr(mx.nd.NDArray, "device") else "context"
        patches.wrap(mx.nd.NDArray, "asnumpy", self._counting(self._to_numpy))
        patches.wrap(mx.nd.NDArray, "_sync_copyfrom", self._counting(self._from_numpy))
        patches.wrap(mx.nd.NDArray, "copyto", self._counting(self._between_arrays))
        if "copyto" in vars(mx.np.ndarray):
            patches.wrap(mx.np.ndarray, "copyto", self._counting(self._between_arrays))

    def _counting(self, measure: Callable[[Any, Any], tuple[str, int]]) -> Callable[[Function], Function]:
        def wrap(original: Function) -> Function:
            def copy(array: Any, *others: Any, **named: Any) -> Any:
                result = original(array, *others, **named)
                if self.active and self._source.on and result is not False:  # False: copied onto itself
                    try:
                        direction, size = measure(array, result)
                        self.totals[direction] = self.totals.get(direction, 0) + size
                    except Exception as error:
                        self._source.failed(error)
                return result

            return copy

        return wrap

    def _side(self, array: Any) -> str:
        return "gpu" if self._has_gpus and getattr(array, self._context).device_typeid == _GPU else "cpu"

    def _to_numpy(self, array: Any, result: Any) -> tuple[str, int]:
        return f"{self._side(array)}_to_cpu", result.nbytes

    def _from_numpy(self, array: Any, _: Any) -> tuple[str, int]:
        return f"cpu_to_{self._side(array)}", bytes_of(array)

    def _between_arrays(self, array: Any, result: Any) -> tuple[str, int]:
        return f"{self._side(array)}_to_{self._side(result)}", bytes_of(array)
