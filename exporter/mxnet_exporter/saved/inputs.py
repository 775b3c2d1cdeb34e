"""Opens what `report` is given, and finds its format by its content."""

from __future__ import annotations

import codecs
import itertools
import os
import re
import tempfile
import urllib.request
import zlib
from contextlib import ExitStack
from http.client import HTTPException
from typing import Any, Iterable, Iterator, Sequence
from urllib.parse import urlsplit

import msgspec
from tqdm import tqdm
from tqdm.utils import CallbackIOWrapper

from ..detect.diagnoses import diagnosed
from ..errors import InputError, printable
from ..live.profile import profile_of_snapshot
from ..live.spooled_run import SpooledRun
from ..model.records import CHUNK_BYTES, UNDECODABLE
from ..model.report import REPORT_VERSION, Profile, Report
from ..model.symbol import read_symbol
from ..model.window import Node
from ..read import memory_csv, nvprof
from ..read.pasted import find_tables
from ..read.symbol import nodes_of
from ..read.text import decode, encoding_of
from ..read.trace import TraceReader
from ..report.html import EMBEDDED_REPORT
from ..spool.directory import RUN_PREFIX, subdirectories
from . import parallel
from .table import profile_of_table
from .trace import profile_of_trace

GZIP_CUT = "The gzip file is cut short or damaged. This is what comes before that place."
_LARGEST_TEXT_BYTES = 256_000_000
_TABLE_HEADING = "Total Count"  # a log that holds a table may also quote other formats
_TRACE_EVENT = re.compile(rb'"ph"\s*:\s*"|"traceEvents"\s*:')
_MXNET_HEADER = re.compile(rb'\{\s+"traceEvents": \[\s+\{\s*"ph": "M",\s+"args"')
_SYMBOL = re.compile(rb'\s*\{\s*"nodes"\s*:')
_EXPECTED = (
    "Expected the table of mx.profiler.dumps(), the trace of mx.profiler.dump(), a spool directory, "
    "MXNet 2.0's GPU memory CSV, nvprof's SQLite file, or a saved report."
)


def is_symbol(path: str) -> bool:
    try:
        if not os.path.isfile(path):  # a pipe can be read only once
            return False
        with open(path, "rb") as file:
            return _SYMBOL.match(decode(next(_unzipped(_chunks(file), []), b"")[:200]).encode()) is not None
    except OSError:
        return False


def load_symbol(path: str) -> list[Node]:
    try:
        with open(path, "rb") as file:
            return nodes_of(read_symbol(_text(path, _unzipped(_chunks(file), []))))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except UNDECODABLE as error:
        raise InputError(f"{path}: not a usable symbol ({error}). Write one with net.export().") from None


def load_profiles(location: str, nodes: Sequence[Node] | None = None) -> list[Profile]:
    source = "standard input" if location == "-" else location.encode(errors="replace").decode()
    try:
        if re.match(r"https?://", location):
            return _from_url(location)
        if os.path.isdir(location):
            return _from_spool(location, source)
        with open(0 if location == "-" else location, "rb", closefd=location != "-") as file, ExitStack() as stack:
            size, name = os.fstat(file.fileno()).st_size, printable(source[-30:])
            bar = tqdm(None, name, size or None, leave=False, disable=None, delay=0.2, unit="B", unit_scale=True)
            stack.enter_context(bar)
            if parallel.is_worth_it(size) and _MXNET_HEADER.match(os.pread(file.fileno(), 200, 0)):
                reader = TraceReader()
                batches = parallel.read_in_parallel(file.fileno(), reader, bar.update)
                return list(filter(None, [profile_of_trace(source, reader, batches, nodes)]))
            return _from_stream(source, _chunks(CallbackIOWrapper(bar.update, file)), nodes)
    except OSError as error:
        fix = f"For a running job, give http://{location}" if re.search(r":\d+/?$", location) else "Check the path."
        raise InputError(f"{source}: cannot be read ({error.strerror or error}). {fix}") from None


def _chunks(file: Any) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def _peek(chunks: Iterable[bytes]) -> tuple[bytes, Iterator[bytes]]:
    rest = iter(chunks)
    head = next(rest, b"")
    return head, itertools.chain([head], rest)


def _from_stream(source: str, chunks: Iterable[bytes], nodes: Sequence[Node] | None) -> list[Profile]:
    warnings: list[str] = []
    head, chunks = _peek(_unzipped(chunks, warnings))
    if head.startswith(nvprof.SIGNATURE):
        return [_from_nvprof(source, chunks)]
    encoding = encoding_of(head)
    if encoding.startswith(("utf_16", "utf_32")):  # the trace reader takes bytes
        head, chunks = _peek(text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
    if _TRACE_EVENT.search(head) and _TABLE_HEADING.encode() not in head and b'<script id="report"' not in head:
        reader = TraceReader()
        profiles = list(filter(None, [profile_of_trace(source, reader, reader.read(chunks), nodes)]))
    else:
        profiles = _from_text(source, _text(source, chunks))
    if not profiles:
        raise InputError(f"{source}: {'no profile was found in it' if head.strip() else 'it is empty'}. {_EXPECTED}")
    for profile in profiles:
        profile.warnings += warnings
    return profiles


def _unzipped(chunks: Iterable[bytes], warnings: list[str]) -> Iterator[bytes]:
    head, chunks = _peek(chunks)
    return _gunzip(chunks, warnings) if head.startswith(b"\x1f\x8b") else chunks


def _gunzip(chunks: Iterable[bytes], warnings: list[str]) -> Iterator[bytes]:
    """Unlike gzip.open, gives all that comes before a cut."""
    inflater = zlib.decompressobj(31)
    try:
        for data in chunks:
            while data:
                inflater = zlib.decompressobj(31) if inflater.eof else inflater
                yield inflater.decompress(data, CHUNK_BYTES)
                data = inflater.unconsumed_tail or inflater.unused_data
        yield inflater.flush()
    except zlib.error:
        pass
    if not inflater.eof:
        warnings.append(GZIP_CUT)


def _text(source: str, chunks: Iterable[bytes]) -> str:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > _LARGEST_TEXT_BYTES:
            raise InputError(
                f"{source}: over {_LARGEST_TEXT_BYTES // 10**6} MB, and not a trace. "
                "Cut the table out first, as with: grep -A 500 'Profile Statistics'"
            )
    return decode(data)


def _from_text(source: str, text: str) -> list[Profile]:
    embedded = EMBEDDED_REPORT.search(text)
    if embedded or re.match(r'\s*\{[^{]*"profiles"\s*:', text):
        return _from_report(source, embedded[1] if embedded else text)
    if memory_csv.HEADER.search(text, 0, 10_000) and _TABLE_HEADING not in text:
        allocations = memory_csv.read_memory_csv(text, source)
        if not allocations:
            raise InputError(f"{source}: the GPU memory profile has no rows. Dump it while the arrays are alive.")
        return [diagnosed(Profile(source, "GPU memory profile", allocations=allocations))]
    if _SYMBOL.match(text[:200].encode()):
        raise InputError(f"{source}: this is a symbol, which has no times. Give a trace beside it.")
    profiles = [profile_of_table(source, table) for table in find_tables(text)]
    if not profiles and _TABLE_HEADING in text:
        raise InputError(
            f"{source}: a table's heading is here, but no whole row. Were its lines cropped? Paste it again."
        )
    for number, profile in enumerate(profiles if len(profiles) > 1 else (), 1):
        profile.number = number
    return profiles


def _from_report(source: str, text: str | bytes) -> list[Profile]:
    try:
        report = msgspec.json.decode(text, type=Report)
        msgspec.msgpack.encode(report)  # unlike JSON, it refuses a number that needs over 64 bits
    except OverflowError:
        raise InputError(f"{source}: a number in it has 20 digits or more. Write the report again.") from None
    except UNDECODABLE as error:
        raise InputError(f"{source}: not a whole report ({error}). Write it again.") from None
    if report.version > REPORT_VERSION:
        raise InputError(f"{source}: a report of version {report.version}. Upgrade mxnet-exporter to read it.")
    return report.profiles


def _from_nvprof(source: str, chunks: Iterable[bytes]) -> Profile:
    with ExitStack() as stack:
        path = source
        if not (os.path.isfile(path) and stack.enter_context(open(path, "rb")).read(16) == nvprof.SIGNATURE):
            copy = stack.enter_context(tempfile.NamedTemporaryFile())  # SQLite needs a real file
            copy.writelines(chunks)
            copy.flush()
            path = copy.name
        kernels, copies = nvprof.read_nvprof(path, source)
    return diagnosed(Profile(source, "nvprof", kernels=kernels, copies=copies))


def _from_url(location: str) -> list[Profile]:
    try:
        parts = urlsplit(location)
        base = re.sub(r"/(metrics|healthz|\w+\.json)?$", "", parts.path)
        with urllib.request.urlopen(parts._replace(path=base + "/report.json").geturl(), timeout=20) as response:
            profiles = _from_report(location, response.read(_LARGEST_TEXT_BYTES))
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(f"{location}: no report came ({error}). Is mxnet-exporter running there?") from None
    if not profiles:
        raise InputError(f"{location}: no trainer has started there yet.")
    for profile in profiles:
        profile.source = f"{location} {profile.source}"
    return profiles


def _from_spool(location: str, source: str) -> list[Profile]:
    profiles, damage = [], []
    for path in subdirectories(location, RUN_PREFIX) or [location]:
        spooled = SpooledRun(path)
        while spooled.read():
            pass
        damage += [f"{file} is damaged ({reason}), and is left out." for file, reason in spooled.damaged.items()]
        if spooled.run:
            profiles.append(profile_of_snapshot(spooled.run.snapshot, f"{source} rank {spooled.run.info.rank}"))
    if damage and not profiles:
        raise InputError(f"{damage[0]} Nothing else in {source} can be read. Give a sound copy.")
    if not profiles:
        raise InputError(f"{source}: a directory, but no trainer has spooled to it. Name the files in it instead.")
    profiles[0].warnings += damage[:10]
    return sorted(profiles, key=lambda profile: (len(profile.source), profile.source))
