"""The passes and updates of a Module, and the inferences of an executor that the script has bound itself."""

import re
from itertools import islice
from time import monotonic
from typing import Any, Dict, List, Optional, Tuple

from ..marks import Handle
from ..recorder import FORWARD, UPDATE, Recorder, Thread
from .naming import name_of_symbol
from .networks import NOT_RECURRENT, Network
from .patches import Function

_KNOWN = "_mxnet_exporter_network"  # on an executor, or on a group of them, which is replaced when it is bound again
_PARAMETER = re.compile(r"(weight|bias|gamma|beta|parameters|param)(_quantize\w*)?\d*$")


class ModuleHooks:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def _call(self, begin: Function, finish: Function, original: Function, *arguments: Any) -> Any:
        """`begin` gives what `finish` needs, or None if this is no call of a network."""
        recorder, begun = self._recorder, None
        thread, start = recorder.local.thread, monotonic()
        try:
            begun = begin(thread, *arguments) if recorder.part.on and not thread.loading else None
        except Exception as error:
            recorder.failed(error)
        was_in_network = thread.in_network
        try:
            thread.in_network = was_in_network or begun is not None
            result = original()
        finally:
            thread.in_network = was_in_network
        try:
            if begun:
                finish(thread, start, arguments[0], *begun)
        except Exception as error:
            recorder.failed(error)
        return result

    def forward(self, original: Function) -> Function:
        call, begin, finish = self._call, self._begin, self._finish

        def forward(self: Any, data_batch: Any, is_train: Optional[bool] = None) -> Any:
            return call(begin, finish, lambda: original(self, data_batch, is_train), self, data_batch, is_train)

        return forward

    def _begin(self, thread: Thread, module: Any, batch: Any, is_train: Optional[bool]) -> Optional[Tuple[Any, ...]]:
        group = module._exec_group
        arrays = getattr(batch[0] if isinstance(batch, list) and batch else batch, "data", None)
        if group is None or not arrays:  # the call is about to fail
            return None
        if not hasattr(group, _KNOWN):
            key = (tuple(group.param_names), module.for_training)
            shapes = tuple(one[0].shape for one in group.param_arrays)
            accumulates, name = "add" in group.grad_req.values(), name_of_symbol(module._symbol, module)
            setattr(group, _KNOWN, (hash(key), hash(shapes), NOT_RECURRENT, accumulates, name))
        network, training = getattr(group, _KNOWN), bool(module.for_training if is_train is None else is_train)
        recorded = training and bool(module.for_training)
        self._recorder.begin_work(thread, (FORWARD, self._recorder.phase, network[4], recorded, training))
        return network, tuple([array.shape for array in arrays]), recorded, training, getattr(batch, "pad", 0) or 0

    def _finish(self, thread: Thread, start: float, module: Any, *begun: Any) -> None:
        recorder, group, (network, shapes, recorded, training, padding) = self._recorder, module._exec_group, begun
        written = None if training else [array.handle for executor in group.execs for array in executor.outputs]
        thread.awaited, samples = written or (), int(group.batch_size - padding)
        facts = "forward", thread.id, recorder.phase, network, shapes, 0, recorded, training, True, False, samples, ()
        recorder.note_forward((*facts, False, len(thread.awaited)), start, recorded, written)
        if recorder.on_symbol:
            recorder.on_symbol(module._symbol, recorded)

    def bare_executor(self, original: Function) -> Function:
        local = self._recorder.local

        def forward(*arguments: Any, **named: Any) -> Any:
            if local.thread.in_network:
                return original(*arguments, **named)
            is_train = arguments[1] if len(arguments) > 1 else named.get("is_train", False)
            inputs = {name: value for name, value in named.items() if name != "is_train"}
            return self._call(
                self._begin_bare,
                self._finish_bare,
                lambda: original(*arguments, **named),
                arguments[0],
                is_train,
                inputs,
            )

        return forward

    def _begin_bare(self, thread: Thread, executor: Any, is_train: bool, given: Dict[str, Any]) -> Any:
        recorder = self._recorder
        if is_train:
            return recorder.begin_pass(thread, (FORWARD, recorder.phase, "", True, True))
        if _KNOWN not in vars(executor):
            setattr(executor, _KNOWN, _as_network(executor, given))
        (network, names), arguments = getattr(executor, _KNOWN), executor.arg_dict
        if network is None:
            return None
        recorder.begin_work(thread, (FORWARD, recorder.phase, network[4], False, False))
        return network, tuple(arguments[name].shape for name in [one for one in given if one in arguments] or names)

    def _finish_bare(self, thread: Thread, start: float, executor: Any, network: Network, shapes: Any) -> None:
        recorder, thread.awaited = self._recorder, [array.handle for array in executor.outputs]
        facts = "forward", thread.id, recorder.phase, network, shapes, 0, False, False, False, False, None, (), True
        recorder.note_forward((*facts, len(thread.awaited)), start, False, thread.awaited)

    def update(self, original: Function) -> Function:
        recorder = self._recorder

        def update(self: Any) -> Any:
            if not recorder.part.on:
                return original(self)
            start, thread, phase = monotonic(), recorder.local.thread, recorder.phase
            try:
                recorder.begin_work(thread, (UPDATE, phase, next(iter(self._param_names), ""), True, True))
            except Exception as error:
                recorder.failed(error)
            result = original(self)
            try:  # the modules of a BucketingModule share one optimizer
                recorder.note_end(
                    thread, ("update", thread.id, phase, id(self._optimizer), None), start, _first_weights(self)
                )
            except Exception as error:
                recorder.failed(error)
            return result

        return update


def _first_weights(module: Any) -> List[Handle]:
    group = module._exec_group
    pairs = zip(group.param_arrays, group.grad_arrays or ())
    trained = (arrays for arrays, gradients in pairs if gradients[0] is not None)
    return [array.handle for arrays in islice(trained, 2) for array in arrays]


def _as_network(executor: Any, given: Dict[str, Any]) -> Tuple[Optional[Network], List[str]]:
    """With the names of its inputs. One with no parameters is a formula, as from `Symbol.eval`."""
    arguments = executor.arg_dict
    parameters = [name for name in arguments if name not in given and (given or _PARAMETER.search(name))]
    inputs = [name for name in arguments if name not in parameters and not name.endswith("label")]
    if not parameters:
        return None, []
    weights = hash(tuple(arguments[name].shape for name in parameters if _PARAMETER.search(name)))
    network = hash(tuple(parameters)), weights, NOT_RECURRENT, False, name_of_symbol(executor._symbol, executor)
    return network, [name for name in inputs if name.startswith("data")] or inputs[:1]
