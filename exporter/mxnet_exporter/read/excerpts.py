"""The parts of a long log that may hold a profile. The rest is neither kept nor decoded."""

from __future__ import annotations

import re
from typing import Iterable, Iterator

_BLOCK_BYTES = 8192
_HEADINGS = (b"Total Count", b'"Count', b"Profile Statistics", b"Time(%)", b"Time (%)", b"GPU activities")
_ROW = re.compile(
    rb"\d\.\d{4}\W{1,40}\d{1,20}\.\d{4}\W|\d[mun]?s +\d{1,15} +\d|\d\.\d[ ,|]{1,20}[\d,]{1,24}[ ,|]{1,20}\d"
)
_BLOCKS_AFTER_A_ROW = 2


def excerpts(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """From shortly before each heading, for as long as rows follow it."""
    before, left = b"", 0
    for block in _blocks(chunks):
        if any(heading in block for heading in _HEADINGS) or (left and _ROW.search(block)):
            yield before + block
            before, left = b"", _BLOCKS_AFTER_A_ROW
        elif left:
            yield block
            left -= 1
        else:
            before = block


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Of whole lines, as far as there are any."""
    rest = b""
    for chunk in chunks:
        data, start = rest + chunk, 0
        while len(data) - start > _BLOCK_BYTES:
            end = data.rfind(b"\n", start, start + _BLOCK_BYTES) + 1 or start + _BLOCK_BYTES
            yield data[start:end]
            start = end
        rest = data[start:]
    yield rest
