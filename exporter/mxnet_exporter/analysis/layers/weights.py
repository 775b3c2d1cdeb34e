"""Which inputs of a layer are its parameters, and what the optimizer keeps for them."""

from __future__ import annotations

from typing import Iterable, Mapping, Sequence

from ...model.kinds import is_update
from ..tape.tables import Array
from .sites import Site

# Their inputs after the first are parameters, also when nothing updates those.
_WITH_PARAMETERS = frozenset(
    "FullyConnected Convolution Deconvolution BatchNorm LayerNorm InstanceNorm GroupNorm Embedding LeakyReLU "  # noqa: SIM905
    "_contrib_SyncBatchNorm _contrib_BatchNormWithReLU _contrib_SparseEmbedding".split()
)


def total_bytes(sizes: Iterable[int | None]) -> int | None:
    listed = list(sizes)
    return None if None in listed else sum(filter(None, listed))


class Weights:
    def __init__(self, inputs: Mapping[Site, Sequence[Array]], updates: Iterable[Site]) -> None:
        """`inputs` are those of the forward pass. An update is given each weight, its gradient, and then its state."""
        self._layers = {site.number for site in inputs}
        given = {array.identity for arrays in inputs.values() for array in arrays if array.producer not in self._layers}
        self.states: dict[int, list[Array]] = {}
        for site in (site for site in updates if is_update(site.operator) and site.inputs):
            arrays, outputs = site.usual_arrays()
            updated = {array.identity for array in outputs}  # also those of layers that did not run
            starts = [at for at, array in enumerate(arrays) if array.identity in given or array.identity in updated]
            for at, end in zip(starts, [*starts[1:], len(arrays)]):
                alike = [array for array in arrays[at + 2 : end] if array.shape == arrays[at].shape]
                self.states[arrays[at].identity] = alike

    def positions(self, site: Site, inputs: Sequence[Array]) -> list[int]:
        """Of its parameters, among its inputs."""
        known = range(1, len(inputs)) if site.operator in _WITH_PARAMETERS else (1,) * (site.operator == "RNN")
        return [
            at
            for at, array in enumerate(inputs)
            if array.producer not in self._layers and (at in known or array.identity in self.states)
        ]

    @staticmethod
    def applies_some(site: Site) -> bool:
        """Even if it is given a cast or a concatenation of them."""
        return site.operator in _WITH_PARAMETERS or site.operator == "RNN"
