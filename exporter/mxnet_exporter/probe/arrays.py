"""What an NDArray says of itself, without a wait for its values."""

from __future__ import annotations

from typing import Any


def bytes_of(array: Any) -> int:
    import numpy

    return int(array.size) * int(numpy.dtype(array.dtype).itemsize)


def device_of(array: Any) -> str:
    context = array.context
    return f"{context.device_type}/{context.device_id}"
