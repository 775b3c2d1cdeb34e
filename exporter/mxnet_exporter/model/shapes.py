"""The shapes of a step's inputs, as text: `16×40×128, 16×128`."""

from __future__ import annotations

import math
import re
from functools import lru_cache
from typing import Sequence


def shape_text(dimensions: Sequence[int]) -> str:
    return "×".join(map(str, dimensions))


@lru_cache(maxsize=1024)
def sizes_in(shape: str) -> tuple[int, ...]:
    """The number of elements in each input."""
    return tuple(math.prod(map(int, re.findall(r"\d+", one))) for one in shape.split(", "))


def length_class(length: int) -> int:
    return round(math.log(length + 1, 1.3))


@lru_cache(maxsize=1024)
def shape_class(shape: str) -> str:
    """Lengths within about 30% share a class, or sequences of every length would never have a baseline."""
    return re.sub(r"\d+", lambda match: str(length_class(int(match[0]))), shape)
