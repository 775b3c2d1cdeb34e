"""Memory grows with every new input shape."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import HOST
from ...stats.condition import Condition
from ..leaks import SHAPES, leaks

_FEWER = "Pad or resize the inputs to a few sizes, or"


def check(condition: Condition) -> Iterator[Diagnosis]:
    for leak in leaks(condition, SHAPES):
        keeper, remedy = (
            ("MKLDNN keeps primitives", "bound its cache with MXNET_MKLDNN_CACHE_NUM=100")
            if leak.growing.memory == HOST and not any(gpu.in_use for gpu in condition.latest.gpus)
            else ("MXNet keeps plans and blocks of memory", "set MXNET_GPU_MEM_POOL_TYPE=Round")
        )
        cause = f"In that time came at least {leak.new_shapes:,} new input shapes, and {keeper} for each."
        yield leak.diagnosis("shape_cache", cause, f"{_FEWER} {remedy}.", new_shapes=leak.new_shapes)
