"""Makes one graph of the sites of a phase."""

from __future__ import annotations

from operator import itemgetter
from typing import Mapping, Sequence

from ...job.recorder import BACKWARD, FORWARD, UPDATE
from ...model.kinds import COMPUTE, gradient_operator, is_update, kind_of
from ...model.symbol import LayerNames, layer_of
from ...model.window import LayerTimes, Node, SharedTime
from ..tape.tables import Array
from . import work
from .lookups import tables_in
from .names import layer_names
from .sites import Site, Use
from .weights import Weights, total_bytes

_SPARSE = "sparse"
_INPUT = "data"
_SEED = "SetValueOp"  # the ones from which a backward pass begins. On a GPU its time is a wait for the forward pass.


def calls_per_step(calls: int, steps: int) -> float:
    """A whole number, if a step that was under way at either end of the period explains the rest for just one."""
    fewest = -(-calls // (steps + 1))
    return fewest if steps > 1 and fewest == calls // (steps - 1) else calls / steps


def _is_node(site: Site, steps: int) -> bool:
    """Not what ran only once, as an initializer does; nor what the script does with the results of an inference."""
    in_network = site.name or site.members or site.is_in_block or (site.kind.recorded and site.inputs)
    return site.kind.stage == FORWARD and not site.origin and bool(in_network) and (steps < 2 or site.has_repeated)


class Assembly:
    def __init__(self, sites: Sequence[Site], everywhere: Mapping[int, Site], times: LayerTimes) -> None:
        """`sites` have had calls in the steps of `times`, which this fills in."""
        self.layers: dict[int, str] = {}  # by site
        self._times, self._everywhere = times, everywhere
        self._nodes_of: dict[Site, list[int]] = {}
        self._by_name: dict[tuple[str, str], list[int]] = {}  # that of a graph's node, with its device
        working = [site for site in sites if kind_of(site.operator) == COMPUTE and site.operator != _SEED]
        forward = [site for site in working if _is_node(site, times.steps)]
        self._arrays = {site: site.usual_arrays() for site in forward}
        updates = [site for site in working if site.kind.stage == UPDATE]
        self._weights = Weights({site: arrays[0] for site, arrays in self._arrays.items()}, updates)
        self._parameters = {site: self._weights.positions(site, self._arrays[site][0]) for site in forward}
        self._add_nodes(forward)
        for site in working:
            self._add_time(site)
        self._add_memory(forward, [site for site in working if site.kind.stage == BACKWARD])
        for site, table in tables_in(forward, [site for site in working if site.kind.stage != FORWARD], times.steps):
            times.nodes[self._nodes_of[site][0]].table = table

    def _add_nodes(self, sites: Sequence[Site]) -> None:
        """One for each layer and device."""
        mixing = (site for site in sites if 0 < len(self._parameters[site]) < len(self._arrays[site][0]))
        names = layer_names(sites, {*mixing, *filter(Weights.applies_some, sites)})
        nodes, unique = self._times.nodes, LayerNames()
        for name in dict.fromkeys(names.values()):
            unique.claim(name)
        places: dict[tuple[str, str], int] = {}
        named: set[str] = set()
        for site in sites:
            name = names[site]
            if (name, site.device) not in places:
                places[name, site.device] = len(nodes)
                first = name if name in named else None
                nodes.append(Node(unique.claim(name) if first else name, site.operator, same_as=first, calls=0))
                named.add(name)
            index = places[name, site.device]
            self._nodes_of[site] = [index]
            for own in site.members or [site.name] * bool(site.name):
                self._by_name[own, site.device] = [index]
            nodes[index].calls += max(round(calls_per_step(site.calls, self._times.steps)), 1)
        self._times.forward, self._times.backward = [None] * len(nodes), [None] * len(nodes)
        uses: list[list[tuple[Site, Use]]] = [[] for _ in nodes]
        for site in sites:
            uses[self._nodes_of[site][0]] += [(site, use) for use in site.uses()]
        for node, its_uses in zip(nodes, uses):
            self._describe(node, its_uses)
            self._connect(node, its_uses)

    def _fed(self, site: Site, inputs: Sequence[Array]) -> list[Array]:
        return [array for at, array in enumerate(inputs) if at not in self._parameters[site]]

    def _describe(self, node: Node, uses: Sequence[tuple[Site, Use]]) -> None:
        site = uses[0][0]
        (inputs, outputs), parameters = self._arrays[site], self._parameters[site]
        node.device, node.fused, node.has_parameters = site.device, list(map(layer_of, site.members)), bool(parameters)
        node.is_in_graph = bool(site.name or site.members)
        node.dtype = outputs[0].dtype if outputs else None
        node.layout = (
            _SPARSE if any(array.is_sparse for array in self._fed(site, inputs)) else site.attributes.get("layout")
        )
        node.denormal_share = site.denormal_share if 1 in parameters else None
        # With one call a step, the uses take turns, and only the usual one counts.
        counted = [use for _, use in uses] if node.calls > 1 else [Use(1, inputs, outputs)]
        sizes = [total_bytes(one.bytes for one in use.outputs[: None if site.members else 1]) for use in counted]
        total = total_bytes(size and size * use.calls for size, use in zip(sizes, counted))
        if outputs and total is not None:
            node.activation_bytes = round(total * node.calls / sum(use.calls for use in counted))

    def _connect(self, node: Node, uses: Sequence[tuple[Site, Use]]) -> None:
        """It has the inputs of its first use, and then those that only later ones have."""
        usual: dict[tuple[str, ...], tuple[int, list[Array]]] = {}  # uses may differ only in who wrote the weights
        for site, use in uses:
            fed = self._fed(site, use.inputs)
            sources = tuple(map(self._source_of, fed))
            usual[sources] = max(usual.get(sources, (0, fed)), (use.calls, fed), key=itemgetter(0))
        for number, (sources, (_, fed)) in enumerate(usual.items()):
            for source, array in zip(sources, fed):
                if not number or source not in node.inputs:
                    node.inputs.append(source)
                    node.input_shapes.append(array.shape)

    def _source_of(self, array: Array) -> str:
        found = self._nodes_for(self._everywhere.get(array.producer), feeds=True)
        return self._times.nodes[found[0]].layer if found else _INPUT

    def _nodes_for(self, site: Site | None, feeds: bool = False) -> list[int]:
        """Those with which its time counts. Only a fused gradient can have several."""
        chain = []
        while site and site not in self._nodes_of and not feeds:
            chain.append(site)
            named = (self._differentiated(name, site.device) for name in site.members or [site.name])
            found = sorted({index for indices in named for index in indices}) if site.kind.stage == BACKWARD else []
            if found or not 0 < site.origin < site.number:
                self._nodes_of[site] = found
                break
            site = self._everywhere.get(site.origin)
        found = self._nodes_of.get(site, []) if site and not (feeds and site.kind.stage != FORWARD) else []
        self._nodes_of.update(dict.fromkeys(chain, found))
        return found

    def _differentiated(self, name: str, device: str) -> list[int]:
        """A gradient's node has the name of its forward node, and an ending such as `_backward`."""
        while name and (name, device) not in self._by_name:
            name = name.rpartition("_")[0]
        return self._by_name.get((name, device), [])

    def _add_time(self, site: Site) -> None:
        times, calls = self._times, site.calls
        seconds = site.seconds / calls * calls_per_step(calls, times.steps)
        if site.kind.stage == UPDATE or is_update(site.operator):
            times.update_seconds += seconds
            return
        is_backward, nodes = site.kind.stage == BACKWARD, self._nodes_for(site)
        times.work_seconds += seconds * bool(nodes or (is_backward and (times.steps < 2 or site.has_repeated)))
        if len(nodes) > 1:
            times.shared.append(SharedTime(nodes, seconds))
        elif nodes:
            of_nodes, node = times.backward if is_backward else times.forward, times.nodes[nodes[0]]
            of_nodes[nodes[0]] = (of_nodes[nodes[0]] or 0.0) + seconds
            self.layers[site.number] = node.same_as or node.layer
            self._add_work(site, node, is_backward)

    def _add_work(self, site: Site, node: Node, is_backward: bool) -> None:
        """The gradient of each factor of a product takes as much arithmetic as the product. Its site comes later."""
        calls = calls_per_step(site.calls, self._times.steps)
        flops, size = (work.mean_of(site, measure) for measure in (work.flops_of, work.bytes_of))
        if not is_backward:
            node.forward_work = work.plus(node.forward_work, flops and flops * calls, size and size * calls)
            return
        forward = node.forward_work and node.forward_work.flops
        if forward and site.operator == gradient_operator(node.operator):
            factors = site.usual_arrays()[1][:2]
            is_whole = node.operator == "RNN" or len(factors) < 2
            flops = forward / node.calls * (2 if is_whole else sum(array.is_written for array in factors))
        node.backward_work = work.plus(node.backward_work, flops and flops * calls, size and size * calls)

    def _add_memory(self, forward: Sequence[Site], backward: Sequence[Site]) -> None:
        """A shared parameter counts once, with its first user. A gradient's outputs match its layer's inputs."""
        gradients = {
            self._nodes_of[site][0]: site for site in reversed(backward) if _is_own_gradient(site, self._nodes_of)
        }
        counted: set[int] = set()
        states = self._weights.states
        for site in forward:
            index, inputs = self._nodes_of[site][0], self._arrays[site][0]
            own = [at for at in self._parameters[site] if inputs[at].identity not in counted]
            if not own:
                continue
            counted.update(inputs[at].identity for at in own)
            node, written = self._times.nodes[index], gradients[index].usual_arrays()[1] if index in gradients else []
            trained = [
                at for at in own if inputs[at].identity in states or (at < len(written) and written[at].is_written)
            ]
            node.parameter_bytes = total_bytes(inputs[at].bytes for at in own)
            if backward:
                node.gradient_bytes = total_bytes(
                    (written if at < len(written) else inputs)[at].bytes for at in trained
                )
            if states and all(inputs[at].identity in states for at in trained):
                node.optimizer_bytes = total_bytes(one.bytes for at in trained for one in states[inputs[at].identity])


def _is_own_gradient(site: Site, nodes_of: Mapping[Site, list[int]]) -> bool:
    return site.operator.startswith("_backward_") and len(nodes_of.get(site, ())) == 1
