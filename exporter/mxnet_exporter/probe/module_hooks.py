"""Finds steps in a Module loop."""

from __future__ import annotations

import weakref
from typing import Any

from ..window import VALIDATION
from .patches import Function, Patches
from .steps import Steps


class ModuleHooks:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._fingerprints: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._samples: int | None = None

    def install(self, mx: Any, patches: Patches) -> None:
        if hasattr(mx, "module"):
            patches.wrap(mx.module.Module, "forward", self._wrap_forward)
            patches.wrap(mx.module.Module, "update", self._wrap_update)

    def _wrap_forward(self, original: Function) -> Function:
        def forward(module: Any, data_batch: Any, is_train: bool | None = None) -> Any:
            own_step = self._steps.guarded(self._before_forward, module, data_batch, is_train)
            mapper = self._steps.mapper
            if mapper and mapper.recording:
                result = mapper.call_module(original, module, data_batch, is_train)
            else:
                result = original(module, data_batch, is_train)
            self._steps.guarded(self._after_forward, module, data_batch, own_step)
            return result

        return forward

    def _before_forward(self, now: float, module: Any, batch: Any, is_train: bool | None) -> bool:
        arrays = getattr(batch[0] if isinstance(batch, list) and batch else batch, "data", None) or ()
        shapes = tuple([array.shape for array in arrays[:4]])
        return self._steps.network_called(shapes, module.for_training if is_train is None else is_train, now)

    def _after_forward(self, _: float, module: Any, batch: Any, own_step: bool) -> None:
        self._samples = module._exec_group.batch_size - (getattr(batch, "pad", 0) or 0)
        if own_step:
            self._steps.end(VALIDATION, self._samples, lambda: module._exec_group.execs[0].outputs[:1])

    def _wrap_update(self, original: Function) -> Function:
        def update(module: Any) -> Any:
            result = original(module)
            self._steps.guarded(self._after_update, module)
            return result

        return update

    def _after_update(self, _: float, module: Any) -> None:
        group = module._exec_group

        def written() -> list[Any]:
            trained = (arrays for arrays, grads in zip(group.param_arrays, group.grad_arrays) if grads[0] is not None)
            return [array for arrays, _ in zip(trained, range(2)) for array in arrays]

        if module not in self._fingerprints:
            self._fingerprints[module] = hash(tuple(arrays[0].shape for arrays in group.param_arrays))
        self._steps.network = self._fingerprints[module]
        self._steps.updated(self._samples, written, module)
