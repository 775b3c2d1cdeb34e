"""Follows a Module step. A monitor cannot be taken off an executor, so a twin that shares its memory runs it."""

from __future__ import annotations

from typing import Any

from ...read.symbol import read_symbol
from ...window import Visit
from ..arrays import device_of
from .recording import Feed, Recording, Weight, now
from .symbolic import SymbolRun, keeps_state


def follow_module(recording: Recording, module: Any, batch: Any) -> None:
    group = module._exec_group
    if isinstance(batch, list) or [array.shape for array in batch.data] != [d.shape for d in module.data_shapes]:
        recording.over = True  # the executors are about to be replaced
        return
    recording.begin([array for arrays in group.param_arrays for array in arrays])
    graph = read_symbol(module.symbol.tojson(remove_amp_cast=False))
    for index, executor in enumerate(group.execs):
        if hasattr(executor, "give_way"):  # the twin of the step before
            executor = executor.give_way()
        arguments, gradients = executor.arg_dict, executor.grad_dict
        weights = {name: Weight(name, arguments[name], gradients.get(name)) for name in group.param_names}
        weights.update({name: Weight(name, array, None) for name, array in executor.aux_dict.items()})
        feeds = {name: Feed(name, list(array.shape)) for name, array in arguments.items()}
        run = SymbolRun(recording, graph, feeds, weights, device_of(executor.outputs[0]))
        plain = executor._monitor_callback is None and not executor._group2ctx
        if recording.live and plain and not keeps_state(graph, run.device):
            group.execs[index] = _twin(recording, run, group.execs, index)


def _twin(recording: Recording, run: SymbolRun, executors: list[Any], index: int) -> Any:
    original = executors[index]
    twin = original.reshape(**{name: array.shape for name, array in original.arg_dict.items()})
    passes: list[str] = []

    def note(name: str, array: Any, interval: tuple[int, int]) -> None:
        if passes[-1] == "forward":
            return run.forward(name, array, interval)
        node = run.backward_node(name)
        if node is not None:
            recording.visits.append(Visit(node, True, None, *interval))

    def follow(method: str, *arguments: Any, **named: Any) -> Any:
        passes.append(method)
        recording.since = now()
        with recording.calling_back():
            return getattr(type(twin), method)(twin, *arguments, **named)

    def forward(*arguments: Any, **named: Any) -> Any:
        # The twin stays until the next pass: the script reads its outputs after the update.
        return give_way().forward(*arguments, **named) if passes else follow("forward", *arguments, **named)

    def give_way() -> Any:
        executors[index] = original
        del twin.forward, twin.backward, twin.give_way
        return original

    twin.set_monitor_callback(
        lambda name, handle: recording.from_engine(handle, lambda *seen: note(name.decode(), *seen))
    )
    twin.forward, twin.give_way = forward, give_way
    twin.reshape = original.reshape  # or the monitor would pass to executors for other batch sizes
    twin.backward = lambda *arguments, **named: follow("backward", *arguments, **named)
    return twin
