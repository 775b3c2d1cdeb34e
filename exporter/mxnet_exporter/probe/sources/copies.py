"""Bytes copied through Python. The profiler times copies but gives no sizes."""

from __future__ import annotations

from typing import Any, Callable

from ...faults import ours
from ...model.window import Window
from ..mxnet.arrays import Arrays
from ..patches import Function, Patches
from .source import Source


class CopiesSource(Source):
    name = "copies"
    present = False

    def attach(self, mx: Any, patches: Patches) -> None:
        if self.job.settings.mode == "light":
            return
        self._totals: dict[str, int] = {}
        self._health, self._arrays = self.job.health(self.name), Arrays(mx)
        self._has_gpus = mx.runtime.Features().is_enabled("CUDA")
        self._active = self.present = True
        patches.wrap(mx.nd.NDArray, "asnumpy", self._counting(self._to_numpy))
        patches.wrap(mx.nd.NDArray, "_sync_copyfrom", self._counting(self._from_numpy))
        patches.wrap(mx.nd.NDArray, "copyto", self._counting(self._between_arrays))
        if "copyto" in vars(mx.np.ndarray):
            patches.wrap(mx.np.ndarray, "copyto", self._counting(self._between_arrays))

    def read(self, window: Window) -> bool:
        window.copy_bytes = self._totals.copy()
        return True

    def close(self) -> None:
        self._active = False

    def _counting(self, measure: Callable[[Any, Any], tuple[str, int | None]]) -> Callable[[Function], Function]:
        def wrap(original: Function) -> Function:
            def copy(array: Any, *others: Any, **named: Any) -> Any:
                result = original(array, *others, **named)
                if self._active and self._health.on and result is not False:  # False: copied onto itself
                    try:
                        direction, size = measure(array, result)
                        if size is not None:
                            self._totals[direction] = self._totals.get(direction, 0) + size
                    except Exception as error:
                        self._health.failed(ours(error))
                return result

            return copy

        return wrap

    def _side(self, array: Any) -> str:
        return "gpu" if self._has_gpus and self._arrays.device(array.handle).startswith("gpu") else "cpu"

    def _to_numpy(self, array: Any, result: Any) -> tuple[str, int]:
        return f"{self._side(array)}_to_cpu", result.nbytes

    def _from_numpy(self, array: Any, _: Any) -> tuple[str, int | None]:
        return f"cpu_to_{self._side(array)}", self._arrays.bytes(array.handle, array.shape)

    def _between_arrays(self, array: Any, result: Any) -> tuple[str, int | None]:
        return f"{self._side(array)}_to_{self._side(result)}", self._arrays.bytes(array.handle, array.shape)


SOURCE = CopiesSource
