"""Makes a layer map of what a serialized step left behind. It is pure, and runs on the probe's thread."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from typing import Iterable, Sequence

from ...model.symbol import LayerNames, layer_of
from ...model.window import BY_CALLS, LayerMap, Node, Segment, Visit
from .events import BackwardPass, BlockCall, Feed, GraphRun, Operation, Output, Weight
from .recording import Recording


def assemble(recording: Recording, phase: str, shape: str) -> LayerMap:
    pacer = recording.pacer
    layer_map = LayerMap(phase, shape, pacer.start, pacer.end, [], [], updates=recording.updates)
    layer_map.opens_round, layer_map.continues = recording.opens_round, pacer.first_visit > 0
    layer_map.unfinished = pacer.resume_at is not None
    methods = (event.method if isinstance(event, GraphRun) else BY_CALLS for event in recording.events)
    layer_map.methods = sorted(set(methods))
    assembly = _Assembly(layer_map, recording.optimizer_bytes)
    names = _operation_names([event for event in recording.events if isinstance(event, Operation)])
    events = list(enumerate(recording.events))
    if recording.has_threads:  # they take turns in another order in each step
        events.sort(key=lambda pair: pair[1].device)
    for number, event in events:
        if isinstance(event, Operation):
            assembly.add_operation(number, event, names[id(event)])
        else:
            assembly.add_graph(number, event)
    for backward_pass in recording.backward_passes:
        assembly.add_backward(backward_pass)
    return layer_map


def _operation_names(operations: Sequence[Operation]) -> dict[int, str]:
    """By each one's id. A layer's own operator takes the layer's name, as it does once hybridized."""
    by_block: dict[BlockCall, list[Operation]] = {}
    for operation in operations:
        by_block.setdefault(operation.block, []).append(operation)
    names = {}
    for block, own in by_block.items():
        uses: Counter[str] = Counter()
        for operation in own:
            stem = operation.operator.strip("_").lower()
            names[id(operation)] = f"{block.name}_{stem}{uses[stem]}" if block.name else f"{stem}{uses[stem]}"
            uses[stem] += 1
        main = [
            operation for operation in own if operation.feeds and (operation.weights or operation.operator == "RNN")
        ]
        main = own if len(own) == 1 and not block.has_children else main
        if len(main) == 1 and block.name:
            names[id(main[0])] = block.name
    return names


class _Assembly:
    def __init__(self, layer_map: LayerMap, optimizer_bytes: dict[str, int]) -> None:
        self._map, self._nodes = layer_map, layer_map.nodes
        self._optimizer_bytes = optimizer_bytes
        self._names = LayerNames()
        self._layers: dict[tuple[object, ...], str] = {}  # what makes a layer itself, to its name
        self._counted: set[tuple[str, str]] = set()  # weights, with their devices
        # By event:
        self._heads: dict[int | None, list[int | None]] = {}  # the node behind each output
        self._spans: dict[int, range] = {}  # its nodes
        self._by_name: dict[int, dict[str, list[int]]] = {}  # a graph's nodes, by their names in it

    def _add_node(
        self,
        name: str,
        operator: str,
        network: int,
        inputs: list[tuple[str, list[int] | None]],
        weights: list[Weight],
        device: str,
    ) -> int:
        identity = (name, operator, network, *(weight.name for weight in weights))
        node = Node(self._names.claim(name), operator, [layer for layer, _ in inputs], [shape for _, shape in inputs])
        node.device, node.has_parameters = device, any(weight.trained for weight in weights)
        node.same_as = self._layers.get(identity)
        self._layers.setdefault(identity, node.layer)
        own = [weight for weight in weights if (weight.name, device) not in self._counted]
        if own:  # a shared parameter counts once, with its first user
            self._counted.update((weight.name, device) for weight in own)
            node.parameter_bytes = _total(weight.bytes for weight in own)
            node.gradient_bytes = _total(weight.gradient_bytes for weight in own)
            if self._optimizer_bytes:
                node.optimizer_bytes = _total(
                    self._optimizer_bytes.get(weight.name, None if weight.trained else 0) for weight in own
                )
        self._nodes.append(node)
        return len(self._nodes) - 1

    def _input(self, feed: Feed, name: str = "data") -> tuple[str, list[int] | None]:
        heads = self._heads.get(feed.event)
        producer = heads[min(feed.output, len(heads) - 1)] if heads else None
        return name if producer is None else self._nodes[producer].layer, feed.shape

    def add_operation(self, event: int, operation: Operation, name: str) -> None:
        inputs = list(map(self._input, operation.feeds))
        index = self._add_node(
            name, operation.operator, operation.block.network, inputs, operation.weights, operation.device
        )
        self._nodes[index].activation_bytes = operation.bytes
        if operation.interval:
            self._map.visits.append(Visit(index, False, operation.operator, *operation.interval))
        self._heads[event], self._spans[event] = [index], range(index, index + 1)

    def add_graph(self, event: int, run: GraphRun) -> None:
        first, graph = len(self._nodes), run.graph
        indices: dict[int, int] = {}  # the symbol's node to ours
        by_name: dict[str, list[int]] = {}
        users: dict[tuple[int, int], list[tuple[int, int]]] = {}  # one of our nodes' outputs, to (node, input)
        for position, node in enumerate(graph.nodes):
            if node.op == "null":
                continue
            inputs: list[tuple[str, list[int] | None]] = []
            weights = []
            for source, output, *_ in node.inputs:
                name = graph.nodes[source].name
                if source in indices:
                    users.setdefault((indices[source], output), []).append((len(self._nodes), len(inputs)))
                    inputs.append(self._input(Feed(None, 0, None), self._nodes[indices[source]].layer))
                elif name in run.weights:
                    weights.append(run.weights[name])
                else:
                    inputs.append(self._input(run.feeds.get(name, Feed(None, 0, None)), name))
            indices[position] = self._add_node(
                layer_of(node.name), node.operator, run.network, inputs, weights, run.device
            )
            by_name.setdefault(node.name, []).append(indices[position])
        self._heads[event] = [indices.get(head[0]) for head in graph.heads]
        self._spans[event], self._by_name[event] = range(first, len(self._nodes)), by_name
        self._add_forward_outputs(run.outputs, by_name, users)
        if run.interval:
            self._map.segments.append(Segment(*run.interval, [(first, len(self._nodes))]))

    def _add_forward_outputs(
        self,
        outputs: Iterable[Output],
        by_name: dict[str, list[int]],
        users: dict[tuple[int, int], list[tuple[int, int]]],
    ) -> None:
        """A hook names each output `<node>_<output>`, and goes through the nodes in order."""
        index, number = -1, 0
        for output in outputs:
            name = output.name
            alike: list[int] = []
            while "_" in name and not alike:
                name = name.rpartition("_")[0]
                named = by_name.get(name, [])
                alike = named[bisect_left(named, index) :][:2]
            if not alike:
                continue
            # A layer used twice in a row has one name for both nodes.
            again = alike[0] == index and len(alike) > 1 and output.name.endswith(("_output", "_0", "_output0"))
            index, number = alike[again], number + 1 if alike[again] == index else 0
            for user, slot in users.get((index, number), ()):
                self._nodes[user].input_shapes[slot] = output.shape
            if not number:
                self._nodes[index].activation_bytes = output.bytes
            if output.interval:
                self._map.visits.append(Visit(index, False, self._nodes[index].operator, *output.interval))

    def add_backward(self, backward_pass: BackwardPass) -> None:
        if backward_pass.interval is None:
            return
        spans = [self._spans[event] for event in backward_pass.events]
        marked = {event: self._spans[event].start for event in backward_pass.marked}
        self._map.segments.append(
            Segment(*backward_pass.interval, [(span.start, span.stop) for span in spans], True, marked)
        )
        waiting: dict[tuple[str, str | None], list[int]] = {}  # nodes whose gradient has not come, by name and device
        for event in backward_pass.events:
            for name, indices in self._by_name.get(event, {}).items():
                waiting.setdefault((name, self._nodes[indices[0]].device), []).extend(indices)
        doubtful = {key for key, indices in waiting.items() if len({self._layer(index) for index in indices}) > 1}
        index: int | None = None
        latest = None
        for output in backward_pass.outputs:
            if output.interval is None:
                continue
            key = (output.name.rpartition("_backward")[0], output.device)
            if output.name.startswith("sum_grad"):  # it adds the gradient that has just come to the others
                pass
            elif key not in waiting or key in doubtful:
                index = latest = None
            elif key != latest:
                index, latest = waiting[key].pop() if len(waiting[key]) > 1 else waiting[key][0], key
            if index is not None:
                self._map.visits.append(Visit(index, True, output.operator, *output.interval))

    def _layer(self, index: int) -> str:
        return self._nodes[index].same_as or self._nodes[index].layer


def _total(sizes: Iterable[int | None]) -> int | None:
    listed = list(sizes)
    return None if None in listed else sum(filter(None, listed))
