"""What an operator's name says about it."""

from __future__ import annotations

import re
from functools import lru_cache

COMPUTE, COPY, NETWORK, BOOKKEEPING = "compute", "copy", "network", "bookkeeping"
BULKED = "(bulked)"
OTHER = "(other)"
BACKWARD = "_backward_"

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


@lru_cache(maxsize=4096)
def kind_of(name: str) -> str:
    name = unwrapped(name)
    if _BOOKKEEPING.fullmatch(name):
        return BOOKKEEPING
    if copy_direction(name):
        return COPY
    return NETWORK if _NETWORK.match(name) else COMPUTE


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


@lru_cache(maxsize=4096)
def is_update(name: str) -> bool:
    return _UPDATE.search(name) is not None


def gradient_operator(operator: str) -> str:
    return BACKWARD + _GRADIENT_NAMES.get(operator, operator)


@lru_cache(maxsize=4096)
def family_of(name: str) -> str:
    """An operator and its gradient slow down together, and are one fault."""
    stem = name[len(BACKWARD) :]
    return _FORWARD_NAMES.get(stem, stem) if name.startswith(BACKWARD) else name
