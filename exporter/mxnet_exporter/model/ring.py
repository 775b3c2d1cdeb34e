"""The timer's trace: a stretch of its ring of calls, as it stands on the tape. This is a stored format."""

from __future__ import annotations

import struct
from typing import Dict, List, Tuple

from msgspec import Struct

from .records import Range

CALL = struct.Struct("<QqIIII")  # start in nanoseconds, bytes in use, microseconds, site, mark, thread
CALL_BYTES = CALL.size
MARK = 2**32 - 1  # instead of a site


class TimedCalls(Struct):
    records: bytes
    sites: Dict[int, Tuple[str, str, str, int]]  # operator, device, layer, and the most bytes of its outputs
    clock_offset: int  # nanoseconds from a record's clock to the wall clock
    ranges: List[Range] = []


def sites_in(records: bytes) -> set[int]:
    return set(memoryview(records).cast("I")[5 :: CALL_BYTES // 4]) - {MARK}
