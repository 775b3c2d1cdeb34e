"""Finds steps in Gluon and Module loops, and the time they wait for data."""

from __future__ import annotations

import threading
import time
import weakref
from typing import Any, Iterable, Iterator, NamedTuple, Sequence

from ..window import TRAIN, VALIDATION
from .patches import Function, Patches
from .steps import Steps


class _Inside(threading.local):
    block = False
    loader = False


class _Network(NamedTuple):
    # Weak: a parameter holds its trainer, and a dist kvstore that outlives the script aborts the process.
    parameters: list[weakref.ref[Any]]
    batch_first: bool
    fingerprint: int


class StepHooks:
    """Our part of each hook is guarded; the script's own exceptions pass through untouched."""

    def __init__(self, steps: Steps) -> None:
        self.active = True
        self._steps = steps
        self._source = steps.source
        self._inside = _Inside()
        self._networks: dict[int, _Network] = {}  # by the id of a living block
        self._modules: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()  # to fingerprints
        self._told_batch_size = False
        self._trained: list[weakref.ref[Any]] = []  # the parameters of the first network called in this step
        self._leading: int | None = None  # batch sizes, as the inputs give them
        self._validated: int | None = None

    def install(self, mx: Any, patches: Patches) -> None:
        self._array = mx.nd.NDArray
        self._is_recording = mx.autograd.is_recording
        for block in _with_subclasses(mx.gluon.Block):
            if "__call__" in vars(block):  # the use_np decorator copies it into a class
                patches.wrap(block, "__call__", self._wrap_block)
        for method in ("step", "update"):
            patches.wrap(mx.gluon.Trainer, method, self._wrap_trainer)
        patches.wrap(mx.gluon.data.DataLoader, "__iter__", self._wrap_loader)
        patches.wrap(mx.io.DataIter, "__next__", self._wrap_next)
        if hasattr(mx, "module"):
            patches.wrap(mx.module.Module, "forward", self._wrap_module_forward)
            patches.wrap(mx.module.Module, "update", self._wrap_module_update)

    def _guarded(self, work: Function, *arguments: Any) -> Any:
        if not (self.active and self._source.on):
            return None
        started = time.perf_counter()
        try:
            return work(started, *arguments)
        except Exception as error:
            self._source.failed(error)
            return None
        finally:
            self._source.cpu_seconds += time.perf_counter() - started

    def explicit_step(self, samples: int | None) -> None:
        self._guarded(self._end_explicit_step, samples)

    def _end_explicit_step(self, _: float, samples: int | None) -> None:
        self._steps.explicit = True
        self._steps.end(TRAIN, samples, self._trained_arrays)
        self._trained, self._leading = [], None

    def _wrap_block(self, original: Function) -> Function:
        inside, networks = self._inside, self._networks

        def call(block: Any, *inputs: Any, **named: Any) -> Any:
            if inside.block:
                return original(block, *inputs, **named)
            network = networks.get(id(block))
            known_loss = network is not None and not network.parameters
            own_step = not known_loss and self._guarded(self._before_block, block, inputs)
            inside.block = True
            try:
                mapper = self._steps.mapper
                if mapper and mapper.recording:
                    outputs = mapper.call_block(original, block, inputs, named)
                else:
                    outputs = original(block, *inputs, **named)
            finally:
                inside.block = False
            if own_step:
                self._guarded(self._end_validation, outputs)
            return outputs

        return call

    def _before_block(self, now: float, block: Any, inputs: Sequence[Any]) -> bool:
        network = self._networks.get(id(block))
        if network is None:
            network = self._networks[id(block)] = _inspect(block)
            weakref.finalize(block, self._networks.pop, id(block), None).atexit = False
        if not network.parameters or self._inside.loader:
            return False
        training = self._is_recording()
        if training and not self._trained:
            self._steps.network = network.fingerprint
        if training and self._told_batch_size and not self._steps.recording():  # nobody needs the shapes
            return self._steps.network_called((), training, now)
        shapes = tuple([array.shape for array in self._arrays_in(inputs)])
        if not shapes:  # symbols: the graph is being traced
            return False
        own_step = self._steps.network_called(shapes, training, now)
        leading = shapes[0][0] if network.batch_first and shapes[0] else None
        if own_step:
            self._validated = leading
        elif not self._trained:
            self._leading = leading
            self._trained = network.parameters if training else []
        elif network.parameters is self._trained and self._leading and leading:  # another device's share
            self._leading += leading
        return own_step

    def _arrays_in(self, values: Sequence[Any]) -> list[Any]:
        arrays = []
        for value in values[:4]:
            if isinstance(value, self._array):
                arrays.append(value)
            elif isinstance(value, (list, tuple)):
                arrays += [item for item in value[:2] if isinstance(item, self._array)]
        return arrays[:4]

    def _end_validation(self, _: float, outputs: Any) -> None:
        values = outputs if isinstance(outputs, (list, tuple)) else [outputs]
        self._steps.end(VALIDATION, self._validated, lambda: self._arrays_in(values)[:1])

    def _wrap_trainer(self, original: Function) -> Function:
        def step(trainer: Any, batch_size: Any, *others: Any, **named: Any) -> Any:
            result = original(trainer, batch_size, *others, **named)
            self._guarded(self._after_trainer, trainer, batch_size)
            return result

        return step

    def _after_trainer(self, _: float, trainer: Any, batch_size: Any) -> None:
        if self._steps.explicit:
            return
        # Loops that average their loss pass 1, and some pass a float or an array.
        self._told_batch_size = type(batch_size) is int and batch_size > 1
        samples = batch_size if self._told_batch_size else self._leading
        if not self._trained and self._steps.recording():
            self._trained = _weakly(trainer._params)
        self._steps.updated(samples, self._trained_arrays, trainer)
        self._trained, self._leading = [], None

    def _trained_arrays(self) -> list[Any]:
        """The first layer's gradient comes last, and so does its update."""
        arrays: list[Any] = []
        for reference in self._trained:
            parameter = reference()
            if parameter is not None and parameter._grad_req != "null" and parameter._data:
                arrays += parameter._data
                if len(arrays) >= 2 * len(parameter._data):
                    break
        return arrays

    def _wrap_module_forward(self, original: Function) -> Function:
        def forward(module: Any, data_batch: Any, is_train: bool | None = None) -> Any:
            own_step = self._guarded(self._before_module, module, data_batch, is_train)
            mapper = self._steps.mapper
            if mapper and mapper.recording:
                result = mapper.call_module(original, module, data_batch, is_train)
            else:
                result = original(module, data_batch, is_train)
            self._guarded(self._after_module_forward, module, data_batch, own_step)
            return result

        return forward

    def _before_module(self, now: float, module: Any, batch: Any, is_train: bool | None) -> bool:
        arrays = getattr(batch[0] if isinstance(batch, list) and batch else batch, "data", None) or ()
        shapes = tuple([array.shape for array in arrays[:4]])
        return self._steps.network_called(shapes, module.for_training if is_train is None else is_train, now)

    def _after_module_forward(self, _: float, module: Any, batch: Any, own_step: bool) -> None:
        self._leading = module._exec_group.batch_size - (getattr(batch, "pad", 0) or 0)
        if own_step:
            self._steps.end(VALIDATION, self._leading, lambda: module._exec_group.execs[0].outputs[:1])

    def _wrap_module_update(self, original: Function) -> Function:
        def update(module: Any) -> Any:
            result = original(module)
            self._guarded(self._after_module_update, module)
            return result

        return update

    def _after_module_update(self, _: float, module: Any) -> None:
        def written() -> list[Any]:
            group = module._exec_group
            trained = (arrays for arrays, grads in zip(group.param_arrays, group.grad_arrays) if grads[0] is not None)
            return [array for arrays, _ in zip(trained, range(2)) for array in arrays]

        if module not in self._modules:
            self._modules[module] = hash(tuple(arrays[0].shape for arrays in module._exec_group.param_arrays))
        self._steps.network = self._modules[module]
        self._steps.updated(self._leading, written, module)

    def waiting_for_data(self, fetch: Function, *arguments: Any) -> Any:
        inside = self._inside
        if inside.loader:
            return fetch(*arguments)
        inside.loader, since = True, time.perf_counter()
        try:
            return fetch(*arguments)
        finally:
            inside.loader = False
            self._guarded(lambda _: self._steps.waited_for_data(since))

    def _wrap_next(self, original: Function) -> Function:
        return lambda iterator: self.waiting_for_data(original, iterator)

    def _wrap_loader(self, original: Function) -> Function:
        return lambda loader: _TimedBatches(self.waiting_for_data(original, loader), self)


class _TimedBatches:
    def __init__(self, batches: Iterator[Any], hooks: StepHooks) -> None:
        self._batches, self._hooks = batches, hooks

    def __iter__(self) -> _TimedBatches:
        return self

    def __next__(self) -> Any:
        return self._hooks.waiting_for_data(next, self._batches)

    def __len__(self) -> int:
        return len(self._batches)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_batches"), name)


def _with_subclasses(kind: type) -> set[type]:
    return {kind}.union(*map(_with_subclasses, kind.__subclasses__()))


def _inspect(block: Any) -> _Network:
    blocks, time_first = [block], False
    while blocks:
        current: Any = blocks.pop()
        current = current() if isinstance(current, weakref.ref) else current  # as version 2 holds children
        time_first |= getattr(current, "_layout", None) == "TNC"
        blocks += current._children.values()
    parameters = block.collect_params().values()
    return _Network(_weakly(parameters), not time_first, hash(tuple(p.shape for p in parameters)))


def _weakly(parameters: Iterable[Any]) -> list[weakref.ref[Any]]:
    return [weakref.ref(parameter) for parameter in parameters if parameter._differentiable]
