"""What an operator's name says about it."""

from __future__ import annotations

import re
from functools import lru_cache

from .window import OWN_PREFIX

COMPUTE, COPY, NETWORK, BOOKKEEPING = "compute", "copy", "network", "bookkeeping"
BULKED = "(bulked)"
OTHER = "(other)"
BACKWARD = "_backward_"
FUSED = "_FusedOp"  # pointwise operators that run as one kernel on a GPU, in either pass
PYTHON_PART = "pure_python"

_BOOKKEEPING = re.compile(r"WaitForVar|DeleteVariable|DeleteOperator|SetupExec|Resource\w*SetSeed|CustomOperatorWait")
_COPY = re.compile(r"(?:Copy|SyncCopy|_copyto_|SyncCopyFromNDArray)([CG]PU)2([CG]PU)")
_OTHER_COPY = re.compile(r"SyncCopyFromNDArray\w*")
_NETWORK = re.compile(r"KVStoreDist|[Hh]orovod|[Bb]yte[Pp][Ss]")
_UPDATE = re.compile(r"_update(_phase\d)?$")
# Where a gradient's operator is not "_backward_" and the name.
_GRADIENT_NAMES = {
    "elemwise_add": "add",
    "elemwise_sub": "sub",
    "elemwise_mul": "mul",
    "elemwise_div": "div",
    "Flatten": "copy",
    "Reshape": "reshape",
    "Cast": "cast",
    "_rnn_param_concat": "Concat",
    "_mul_scalar": "mul_scalar",
    "_div_scalar": "div_scalar",
    "_plus_scalar": "copy",
    "_minus_scalar": "copy",
}
_FORWARD_NAMES = {gradient: name for name, gradient in _GRADIENT_NAMES.items() if gradient not in ("copy", "Concat")}
# The same for NumPy's operators and a few more. They share their gradient's operator with others.
_SHARED_GRADIENT_NAMES = {
    "expand_dims": "reshape",
    "_np_reshape": "reshape",
    "_npx_reshape": "reshape",
    "_npi_add": "npi_broadcast_add",
    "_npi_subtract": "npi_broadcast_sub",
    "_npi_multiply": "npi_broadcast_mul",
    "_npi_true_divide": "npi_broadcast_div",
    "_npi_multiply_scalar": "mul_scalar",
    "_npi_true_divide_scalar": "div_scalar",
    "_npi_power_scalar": "power_scalar",
    "_npi_concatenate": "np_concat",
    "_npi_matmul": "np_matmul",
    "_npi_mean": "np_mean",
    "CTCLoss": "ctc_loss",
}
_PREFIX = re.compile(r"_(npi_|npx_|contrib_(?=interleaved|ROIAlign|SparseEmbedding))?")


@lru_cache(maxsize=4096)
def kind_of(name: str) -> str:
    name = unwrapped(name)
    if _BOOKKEEPING.fullmatch(name):
        return BOOKKEEPING
    if copy_direction(name):
        return COPY
    return NETWORK if _NETWORK.match(name) else COMPUTE


@lru_cache(maxsize=4096)
def is_judged(name: str) -> bool:
    """By the detector."""
    return kind_of(name) in (COMPUTE, COPY) and name != OTHER and not name.startswith(OWN_PREFIX)


@lru_cache(maxsize=4096)
def copy_direction(name: str) -> str | None:
    name = unwrapped(name)
    match = _COPY.fullmatch(name)
    if match:
        return f"{match[1]}_to_{match[2]}".lower()
    return "unknown" if _OTHER_COPY.fullmatch(name) else None


@lru_cache(maxsize=4096)
def is_bulked(name: str) -> bool:
    """Several operators that ran, and were timed, as one."""
    return name in ("ImperativeBulk", BULKED) or re.fullmatch(r"\[.*,.*|\w+(,\w*)+", name) is not None


def unwrapped(name: str) -> str:
    """A segment of one operator, `[dot]` or `[dot{name=dot0}]`, is that operator."""
    match = re.fullmatch(r"\[?(\w+)(\{name=[^,]*\})?,?\]?", name) if name[:1] == "[" or "{" in name else None
    return match[1] if match else name


@lru_cache(maxsize=4096)
def live_name(name: str) -> str:
    """Segments come in endless combinations, so live metrics give them one name."""
    name = unwrapped(name)
    return BULKED if is_bulked(name) else name


def custom_name(name: str) -> str:
    """The profiler calls a custom operator's Python code `Name::pure_python`, and what that code runs `Name::dot`."""
    owner, _, inner = name.rpartition("::")
    if inner == PYTHON_PART:
        return owner
    return inner or "CustomOperatorWait"  # a wait to write has no name of its own


@lru_cache(maxsize=4096)
def is_update(name: str) -> bool:
    return _UPDATE.search(name) is not None


@lru_cache(maxsize=4096)
def gradient_operator(operator: str) -> str:
    prefix = _PREFIX.match(operator)
    plain = operator[prefix.end() :] if prefix else operator
    return BACKWARD + (_GRADIENT_NAMES.get(operator) or _SHARED_GRADIENT_NAMES.get(operator, plain))


@lru_cache(maxsize=4096)
def family_of(name: str) -> str:
    """An operator and its gradient slow down together, and are one fault."""
    stem = name[len(BACKWARD) :]
    return _FORWARD_NAMES.get(stem, stem) if name.startswith(BACKWARD) else name
