"""The arithmetic and the memory traffic of a call, from its shapes. A multiplication and an addition count as two."""

from __future__ import annotations

import re
from math import prod
from typing import Callable, Sequence

from ...model.window import Work
from ..tape.tables import Array
from .sites import Site
from .weights import total_bytes

Shape = Sequence[int]
_Formula = Callable[[Sequence[Shape], Shape, Site], float]  # given the inputs and the output

_GATES = {"lstm": 4, "gru": 3}
# They touch only a part of their arrays, or nothing where MXNet works in place.
_PARTIAL = re.compile(
    r"(?i)embedding|take|pick|gather|slice|crop|reshape|flatten|expand_dims|squeeze|copy|identity|blockgrad|"
    r"stop_gradient|make_?loss|dropout|(?<!broad)cast|_like|_array$|sequencelast|^_backward_(add|SoftmaxOutput)$"
)


def _convolution(inputs: Sequence[Shape], output: Shape, _: Site) -> float:
    return 2 * prod(output) * prod(inputs[1][1:])


def _deconvolution(inputs: Sequence[Shape], output: Shape, _: Site) -> float:
    return 2 * prod(inputs[0]) * prod(inputs[1][1:])


def _product(inputs: Sequence[Shape], output: Shape, site: Site, first_axis: int = -2) -> float:
    return 2 * prod(output) * inputs[0][first_axis if site.has("transpose_a") else -1]


def _recurrent(inputs: Sequence[Shape], output: Shape, site: Site) -> float:
    layers, _, size = inputs[2]  # the state
    biases = 2 * layers * _GATES.get(site.attributes["mode"], 1) * size
    return 2 * prod(inputs[0][:2]) * (prod(inputs[1]) - biases)


_FORMULAS: dict[str, _Formula] = {
    **dict.fromkeys(("Convolution", "Convolution_v1", "FullyConnected"), _convolution),
    **dict.fromkeys(("_sg_mkldnn_conv", "_sg_mkldnn_fully_connected"), _convolution),  # fused, for inference
    "Deconvolution": _deconvolution,
    "dot": lambda inputs, output, site: _product(inputs, output, site, 0),
    **dict.fromkeys(("batch_dot", "_linalg_gemm", "_linalg_gemm2", "_np_dot", "_npi_dot", "_npi_matmul"), _product),
    "RNN": _recurrent,
    # Attention on interleaved projections: the scores, and then the weighted values.
    "_contrib_interleaved_matmul_selfatt_qk": lambda inputs, output, _: 2 * prod(inputs[0]) / 3 * output[-1],
    "_contrib_interleaved_matmul_encdec_qk": lambda inputs, output, _: 2 * prod(inputs[0]) * output[-1],
    "_contrib_interleaved_matmul_selfatt_valatt": lambda inputs, output, _: 2 * prod(output) * inputs[1][-1],
    "_contrib_interleaved_matmul_encdec_valatt": lambda inputs, output, _: 2 * prod(output) * inputs[1][-1],
}


def flops_of(site: Site, inputs: Sequence[Array], outputs: Sequence[Array]) -> float | None:
    formula, shapes = _FORMULAS.get(site.operator), [array.shape or () for array in (*inputs, *outputs[:1])]
    if not (formula and outputs and all(shapes)) or any(array.is_sparse for array in inputs):
        return None
    try:
        return formula(shapes[:-1], shapes[-1], site)
    except (LookupError, ValueError):  # the tape had no room for an attribute, or the call was about to fail
        return None


def bytes_of(site: Site, inputs: Sequence[Array], outputs: Sequence[Array]) -> float | None:
    if _PARTIAL.search(site.operator) or not outputs:
        return None
    return total_bytes(array.bytes for array in (*inputs, *(array for array in outputs if array.is_written)))


def mean_of(site: Site, measure: Callable[[Site, Sequence[Array], Sequence[Array]], float | None]) -> float | None:
    """Over its recent calls. None if the shapes of some are unknown."""
    counted = [(calls, measure(site, *one.arrays)) for one in site.inputs if (calls := one.calls) > 0]
    calls = sum(calls for calls, value in counted if value is not None)
    return (
        sum(calls * (value or 0) for calls, value in counted) / calls if calls and calls >= 0.9 * site.calls else None
    )


def plus(work: Work | None, flops: float | None, size: float | None) -> Work:
    """Where a layer has several sites, such as a reorder of its weights beside its own."""
    pairs = (work.flops, flops) if work else (None, flops), (work.bytes, size) if work else (None, size)
    return Work(*(old if new is None else (old or 0) + new for old, new in pairs))
