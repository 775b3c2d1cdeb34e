"""Finds steps in a Gluon loop."""

from __future__ import annotations

import threading
import time
import weakref
from typing import Any, Iterable, NamedTuple, Sequence

from ..window import TRAIN, VALIDATION
from .data_hooks import DataHooks
from .patches import Function, Patches
from .steps import Shapes, Steps


class _Inside(threading.local):
    block = False


class _Network(NamedTuple):
    # Weak: a parameter holds its trainer, and a dist kvstore that outlives the script aborts the process.
    parameters: list[weakref.ref[Any]]
    batch_first: bool
    fingerprint: int


class GluonHooks:
    """Our part of each hook is guarded; the script's own exceptions pass through untouched.

    Between steps our code has left the processor's caches, and each line costs about 0.3 µs. So a short step that
    repeats the one before (the same network, input shape and batch size) takes a path of a few lines.
    """

    def __init__(self, steps: Steps, data: DataHooks) -> None:
        self._steps, self._data = steps, data
        self._networks: dict[int, _Network] = {}  # by the id of a living block
        self._batch_size: int | None = None  # as the trainer was last told, if by an int
        self._trained: list[weakref.ref[Any]] = []  # the parameters of the first network called in this step
        self._leading: int | None = None  # batch sizes, as the inputs give them
        self._validated: int | None = None
        self._calls = 0  # of networks, in this step
        self._latest: _Network | None = None
        self._latest_shapes: Shapes = ()
        self._presumed = False  # the fields above describe a repeat of the last step, which may not come

    def install(self, mx: Any, patches: Patches) -> None:
        self._array = mx.nd.NDArray
        self._is_training = mx.autograd.is_recording
        inside = _Inside()
        for block in _with_subclasses(mx.gluon.Block):
            if "__call__" in vars(block):  # the use_np decorator copies it into a class
                patches.wrap(block, "__call__", lambda original: self._wrap_block(original, inside))
        for method in ("step", "update"):
            patches.wrap(mx.gluon.Trainer, method, self._wrap_trainer)

    def explicit_step(self, samples: int | None) -> None:
        self._steps.guarded(self._end_explicit_step, samples)

    def _end_explicit_step(self, _: float, samples: int | None) -> None:
        self._leave_routine()
        self._steps.explicit = True
        self._steps.end(TRAIN, samples, self._trained_arrays)
        self._forget_step()

    def _forget_step(self) -> None:
        self._trained, self._leading, self._calls = [], None, 0

    def _leave_routine(self) -> None:
        self._steps.stop_repeating()
        if self._presumed and not self._steps.awaiting_update:
            self._forget_step()
        self._presumed = False

    def _wrap_block(self, original: Function, inside: _Inside) -> Function:
        networks, steps = self._networks, self._steps

        def call(block: Any, *inputs: Any, **named: Any) -> Any:
            if inside.block:
                return original(block, *inputs, **named)
            network, own_step = networks.get(id(block)), False
            if network is None or (network.parameters and not (steps.repeating and self._repeats(network, inputs))):
                own_step = steps.guarded(self._before_block, block, inputs)
            inside.block = True
            try:
                if not steps.repeating and steps.mapper and steps.mapper.recording:
                    outputs = steps.mapper.call_block(original, block, inputs, named)
                else:
                    outputs = original(block, *inputs, **named)
            finally:
                inside.block = False
            if own_step:
                steps.guarded(self._end_validation, outputs)
            return outputs

        return call

    def _repeats(self, network: _Network, inputs: Sequence[Any]) -> bool:
        steps, shapes, started = self._steps, self._latest_shapes, time.perf_counter()
        if network is not self._latest or steps.awaiting_update or self._data.loading:
            return False
        try:
            steps.awaiting_update = self._is_training() and (not shapes or shapes == self._shapes_of(inputs))
        except Exception:  # the long path meets it again, and reports it
            return False
        steps.source.cpu_seconds += time.perf_counter() - started
        return steps.awaiting_update

    def _shapes_of(self, inputs: Sequence[Any]) -> Shapes:
        return tuple([array.shape for array in self._arrays_in(inputs)])

    def _before_block(self, now: float, block: Any, inputs: Sequence[Any]) -> bool:
        network = self._networks.get(id(block))
        if network is None:
            network = self._networks[id(block)] = _inspect(block)
            weakref.finalize(block, self._networks.pop, id(block), None).atexit = False
        if not network.parameters or self._data.loading:
            return False
        self._leave_routine()
        training = self._is_training()
        if training and not self._trained:
            self._steps.network = network.fingerprint
        shapes: Shapes = ()
        if not training or not self._told_batch_size or self._steps.recording():  # else nobody needs them
            shapes = self._shapes_of(inputs)
            if not shapes:  # symbols: the graph is being traced
                return False
        self._latest, self._latest_shapes = network, shapes
        self._calls += 1
        own_step = self._steps.network_called(shapes, training, now)
        if not shapes:
            return own_step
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

    @property
    def _told_batch_size(self) -> bool:
        """Loops that average their loss pass 1, and some pass a float or an array."""
        return (self._batch_size or 0) > 1

    def _wrap_trainer(self, original: Function) -> Function:
        steps = self._steps

        def step(trainer: Any, batch_size: Any, *others: Any, **named: Any) -> Any:
            result = original(trainer, batch_size, *others, **named)
            if steps.repeating and steps.awaiting_update and type(batch_size) is int and batch_size == self._batch_size:
                steps.end_repeat()
            else:
                steps.guarded(self._after_trainer, trainer, batch_size)
            return result

        return step

    def _after_trainer(self, _: float, trainer: Any, batch_size: Any) -> None:
        if self._steps.explicit:
            return
        self._leave_routine()
        self._batch_size = batch_size if type(batch_size) is int else None
        if not self._trained and self._steps.recording():
            self._trained = _weakly(trainer._params)
        self._steps.updated(batch_size if self._told_batch_size else self._leading, self._trained_arrays, trainer)
        knows_samples = self._told_batch_size or bool(self._latest_shapes)
        self._presumed = self._calls == 1 and knows_samples and self._steps.start_repeating(self._latest_shapes)
        if not self._presumed:
            self._forget_step()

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
