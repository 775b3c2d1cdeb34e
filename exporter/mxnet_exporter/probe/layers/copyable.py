"""Which graphs are known to give the same results when a second copy of them runs a step."""

from __future__ import annotations

import os
import re

from ...model.symbol import SymbolGraph, SymbolNode

# These keep nothing from one call to the next, draw no random numbers, and have outputs of a known shape.
_STATELESS = frozenset(
    """
    Activation BatchNorm BlockGrad Cast Concat Convolution Deconvolution Embedding Flatten FullyConnected GroupNorm
    InstanceNorm L2Normalization LRN LayerNorm LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput
    MakeLoss Pad Pooling Reshape SVMOutput SequenceLast SequenceMask SequenceReverse SliceChannel SoftmaxActivation
    SoftmaxOutput SwapAxis UpSampling abs add_n amp_cast amp_multicast arange argmax argmin argsort batch_dot
    batch_take ceil clip cos depth_to_space diag dot erf exp expand_dims expm1 eye floor full gamma gammaln gather_nd
    hard_sigmoid log log10 log1p log2 log_softmax make_loss max mean min negative norm null one_hot ones ones_like pick
    prod reciprocal relu repeat reshape_like reverse round rsqrt sigmoid sign sin slice slice_axis slice_like smooth_l1
    softmax softmax_cross_entropy softmin softsign sort space_to_depth sqrt square squeeze stack sum take tanh tile topk
    transpose where zeros zeros_like copy rnn_param_concat split_v2 concatenate reshape power maximum minimum add
    subtract multiply true_divide absolute AdaptiveAvgPooling2D BilinearResize2D arange_like div_sqrt_dim FusedOp
    """.split()  # noqa: SIM905
)
_ELEMENTWISE = re.compile(
    r"(broadcast|elemwise|interleaved_matmul)_\w+|\w+_scalar|(not_)?equal|(greater|lesser)(_equal)?"
)
_PREFIX = re.compile(r"_(npi_|np_|contrib_)?")


def is_copyable(graph: SymbolGraph, device: str) -> bool:
    # Each copy of a graph is dealt its generators anew, which is the same only if there is just one.
    one_generator = device.startswith("cpu") and os.environ.get("MXNET_CPU_PARALLEL_RAND_COPY", "1") == "1"
    return all(_is_safe(node, one_generator) for node in graph.nodes)


def _is_safe(node: SymbolNode, one_generator: bool) -> bool:
    if node.op == "Dropout":
        return one_generator
    if node.op == "RNN":
        return float(node.attrs.get("p", 0)) == 0
    if node.op == "LeakyReLU":
        return bool(node.attrs.get("act_type") != "rrelu")
    prefix = _PREFIX.match(node.op)
    name = node.op[prefix.end() :] if prefix else node.op
    return name in _STATELESS or _ELEMENTWISE.fullmatch(name) is not None
