"""A reader's totals and baselines for one run, from which it goes on after a restart. This is a stored format."""

from __future__ import annotations

import zlib
from contextlib import suppress
from typing import Optional, TypeVar

import msgspec

from ..analysis.detect.detector import Memory
from ..analysis.detect.migration import from_version_1, from_version_2
from ..analysis.live.run import Run
from ..analysis.stats.totals import Totals
from ..analysis.windows.maker import Cursor
from ..errors import InputError
from ..job.files import open_regular
from ..model.records import UNDECODABLE
from ..model.window import FORMAT_VERSION, Window

T = TypeVar("T")

_DETECTOR_VERSION = 3  # baselines of a later version are learned again; the counters always carry over
_LARGEST_BYTES = 64_000_000


class DamagedFile(Exception):
    pass


class _Versioned(msgspec.Struct):
    version: int


class _Checkpoint(msgspec.Struct):
    version: int
    latest: msgspec.Raw
    totals: msgspec.Raw
    detector_version: int
    detector: bytes
    checksum: Optional[int] = None  # release 0.1 wrote none
    cursor: bytes = b""  # on its tape

    def sum_of_parts(self) -> int:
        return zlib.crc32(b"".join((self.latest, self.totals, self.detector, self.cursor)))


def load(path: str, kind: type[T]) -> T:
    """A checkpoint, or a window of format 1."""
    decode = msgspec.json.decode if kind is Window else msgspec.msgpack.decode
    try:
        with open(open_regular(path), "rb") as file:
            data = file.read(_LARGEST_BYTES)
        version = decode(data, type=_Versioned).version
        if version <= FORMAT_VERSION:
            return decode(data, type=kind)
    except (FileNotFoundError, PermissionError):
        raise
    except (OSError, *UNDECODABLE) as error:
        raise DamagedFile(error) from None
    raise InputError(
        f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade mxnet-exporter."
    )


def restore(path: str) -> tuple[Run, Cursor | None]:
    checkpoint, decode, detector = load(path, _Checkpoint), msgspec.msgpack.decode, None
    if checkpoint.checksum not in (None, checkpoint.sum_of_parts()):
        raise DamagedFile("its checksum is wrong")
    try:
        latest = decode(checkpoint.latest, type=Window)
        with suppress(*UNDECODABLE):
            if checkpoint.detector_version == 1:
                detector = from_version_1(checkpoint.detector, latest.elapsed)
            elif checkpoint.detector_version == 2:
                detector = from_version_2(checkpoint.detector, latest.elapsed)
            elif checkpoint.detector_version == _DETECTOR_VERSION:
                detector = decode(checkpoint.detector, type=Memory)
        cursor = decode(checkpoint.cursor, type=Cursor) if checkpoint.cursor else None
        return Run(latest, decode(checkpoint.totals, type=Totals), detector), cursor
    except UNDECODABLE as error:
        raise DamagedFile(error) from None


def encoded(run: Run, cursor: Cursor | None) -> bytes:
    def encode_all(latest: Window, totals: Totals, detector: Memory) -> bytes:
        encode = msgspec.msgpack.encode
        parts = msgspec.Raw(encode(latest)), msgspec.Raw(encode(totals)), _DETECTOR_VERSION, encode(detector)
        checkpoint = _Checkpoint(FORMAT_VERSION, *parts, cursor=encode(cursor) if cursor else b"")
        checkpoint.checksum = checkpoint.sum_of_parts()
        return encode(checkpoint)

    return run.encode_state(encode_all)
