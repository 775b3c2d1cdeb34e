"""Opens what `report` is given, and finds its format by its content."""

from __future__ import annotations

import codecs
import itertools
import os
import re
import tempfile
import urllib.request
import zlib
from collections import Counter
from contextlib import ExitStack
from http.client import HTTPException
from typing import Any, Iterable, Iterator, Sequence
from urllib.parse import urlsplit

import msgspec
from tqdm import tqdm
from tqdm.utils import CallbackIOWrapper

from ..analysis.detect.diagnoses import diagnosed
from ..analysis.live.profile import ALL_VIEWS, profile_of_snapshot
from ..credentials import authorization, without_credentials
from ..errors import InputError, printable
from ..job.spool import runs_in
from ..model.records import CHUNK_BYTES, UNDECODABLE
from ..model.report import REPORT_VERSION, Memory, Profile, Report
from ..model.symbol import nodes_of, read_symbol
from ..model.window import Node
from ..read import foreign, memory_csv, nvprof, nvprof_text
from ..read.pasted import find_tables
from ..read.text import decode, encoding_of
from ..read.trace import TraceReader
from ..report.html import EMBEDDED_REPORT
from ..spool.runs import SpoolReader, run_at
from . import parallel
from .table import ROWS_MISSING, profile_of_table
from .trace import profile_of_trace

GZIP_CUT = "The gzip file is cut short or damaged. This is what comes before that place."
_LARGEST_TEXT_BYTES = 256_000_000
_TABLE_HEADING = "Total Count"  # a log that holds a table may also quote other formats
_TRACE_EVENT = re.compile(rb'"ph"\s*:\s*"|"traceEvents"\s*:')
_MXNET_HEADER = re.compile(rb'\{\s+"traceEvents": \[\s+\{\s*"ph": "M",\s+"args"')
_SYMBOL = re.compile(rb'\s*\{\s*"nodes"\s*:')
_EXPECTED = (
    "Expected the table of mx.profiler.dumps(), the trace of mx.profiler.dump(), a spool directory, "
    "MXNet 2.0's GPU memory CSV, nvprof's summary or SQLite file, Nsight Systems' SQLite export, or a saved report."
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


def load_profiles(location: str, nodes: Sequence[Node] | None = None, for_page: bool = False) -> list[Profile]:
    """`for_page` adds the timeline, and what else only the page draws."""
    source = "standard input" if location == "-" else location.encode(errors="replace").decode()
    try:
        if re.match(r"https?://", location):
            return _from_url(location, for_page)
        if os.path.isdir(location):
            return _from_spool(location, source, for_page)
        with open(0 if location == "-" else location, "rb", closefd=location != "-") as file, ExitStack() as stack:
            size, name = os.fstat(file.fileno()).st_size, printable(source[-30:])
            bar = tqdm(None, name, size or None, leave=False, disable=None, delay=0.2, unit="B", unit_scale=True)
            stack.enter_context(bar)
            if parallel.is_worth_it(size) and _MXNET_HEADER.match(os.pread(file.fileno(), 200, 0)):
                reader = TraceReader()
                batches = parallel.read_in_parallel(file.fileno(), reader, bar.update)
                return list(filter(None, [profile_of_trace(source, reader, batches, nodes, for_page)]))
            return _from_stream(source, _chunks(CallbackIOWrapper(bar.update, file)), nodes, for_page)
    except OSError as error:
        fix = f"For a running job, give http://{location}" if re.search(r":\d+/?$", location) else "Check the path."
        raise InputError(f"{source}: cannot be read ({error.strerror or error}). {fix}") from None


def _chunks(file: Any) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def _peek(chunks: Iterable[bytes]) -> tuple[bytes, Iterator[bytes]]:
    rest = iter(chunks)
    head = next(rest, b"")
    return head, itertools.chain([head], rest)


def _from_stream(source: str, chunks: Iterable[bytes], nodes: Sequence[Node] | None, for_page: bool) -> list[Profile]:
    warnings: list[str] = []
    head, chunks = _peek(_unzipped(chunks, warnings))
    if head.startswith(nvprof.SIGNATURE):
        return [_from_nvprof(source, chunks)]
    encoding = encoding_of(head)
    if encoding.startswith(("utf_16", "utf_32")):  # the trace reader takes bytes
        head, chunks = _peek(text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
    if _TRACE_EVENT.search(head) and _TABLE_HEADING.encode() not in head and b'<script id="report"' not in head:
        profiles = _from_trace(source, head, chunks, nodes, for_page)
    else:
        profiles = _from_text(source, _text(source, chunks))
    if not profiles:
        raise InputError(f"{source}: {'no profile was found in it' if head.strip() else 'it is empty'}. {_EXPECTED}")
    for profile in profiles:
        profile.warnings += warnings
    return profiles


def _from_trace(
    source: str, head: bytes, chunks: Iterable[bytes], nodes: Sequence[Node] | None, for_page: bool
) -> list[Profile]:
    reader, writer = TraceReader(), foreign.writer_of(head)
    profile = None if writer else profile_of_trace(source, reader, reader.read(chunks), nodes, for_page)
    is_mxnets = reader.devices or foreign.has_mxnets_marks(head) or (profile and (profile.operators or profile.memory))
    if writer or (profile and (profile.ranges or reader.ended) and not is_mxnets):
        raise InputError(
            f"{source}: this is {writer or 'a Chrome trace of another program'}, not a trace of MXNet's. Open it in "
            "Perfetto (ui.perfetto.dev), or give the file that mx.profiler.dump() writes."
        )
    return [profile] if profile else []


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
        totals: Counter[str] = Counter()
        for allocation in allocations:
            totals[allocation.device] += allocation.bytes
        memory = [Memory(device, total, used_bytes=total) for device, total in sorted(totals.items())]
        return [diagnosed(Profile(source, "GPU memory profile", memory=memory, allocations=allocations))]
    if _SYMBOL.match(text[:200].encode()):
        raise InputError(f"{source}: this is a symbol, which has no times. Give a trace beside it.")
    profiles = [profile_of_table(source, table) for table in find_tables(text)]
    if nvprof_text.HEADING.search(text):
        profiles += [_from_summary(source, summary) for summary in nvprof_text.read_summaries(text)]
        if not profiles:
            raise InputError(f"{source}: nvprof's heading is here, but no whole row of GPU activities. Paste it again.")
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
        program, kernels, copies = nvprof.read_nvprof(path, source)
    warnings = ["It holds no kernel and no copy. Record with CUDA tracing on."] * (not kernels and not copies)
    return diagnosed(Profile(source, program, kernels=kernels, copies=copies, warnings=warnings))


def _from_summary(source: str, summary: nvprof_text.Summary) -> Profile:
    profile = Profile(source, "nvprof summary", kernels=summary.kernels, copies=summary.copies)
    profile.incomplete, profile.warnings = summary.is_cut, [ROWS_MISSING] * summary.is_cut
    return diagnosed(profile)


def _from_url(address: str, for_page: bool) -> list[Profile]:
    location = without_credentials(address)
    try:
        parts = urlsplit(location)
        base = re.sub(r"/(metrics|healthz|\w+\.json)?$", "", parts.path)
        query = "&".join(filter(None, (parts.query, "views=all" * for_page)))
        url = parts._replace(path=base + "/report.json", query=query).geturl()
        with urllib.request.urlopen(
            urllib.request.Request(url, headers=authorization(address)), timeout=20
        ) as response:
            profiles = _from_report(location, response.read(_LARGEST_TEXT_BYTES))
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(f"{location}: no report came ({error}). Is mxnet-exporter running there?") from None
    if not profiles:
        raise InputError(f"{location}: no trainer has started there yet.")
    for profile in profiles:
        profile.source = f"{location} {profile.source}"
    return profiles


def _from_spool(location: str, source: str, for_page: bool) -> list[Profile]:
    profiles, damage, reader = [], [], SpoolReader(location, only_reads=True)
    if not runs_in(location):  # it may be one run's own directory
        reader.spooled[location] = run_at(os.path.abspath(location))
    spooled_runs = list(reader.spooled.values())
    reader.health.is_quiet = True
    reader.drain()
    if reader.errors:
        raise reader.errors[0]
    for spooled in {*spooled_runs, *reader.spooled.values()}:
        damage += [f"{file} is damaged ({reason}), and is left out." for file, reason in spooled.damaged.items()]
        if spooled.run and (spooled.run in reader.runs() or not spooled.continues):
            name, views = f"{source} rank {spooled.run.info.rank}", ALL_VIEWS if for_page else ()
            profiles.append(profile_of_snapshot(spooled.run.snapshot, name, views))
    if damage and not profiles:
        raise InputError(f"{damage[0]} Nothing else in {source} can be read. Give a sound copy.")
    if not profiles:
        raise InputError(f"{source}: a directory, but no trainer has spooled to it. Name the files in it instead.")
    profiles[0].warnings += (reader.losses or []) + damage[:10]
    return sorted(profiles, key=lambda profile: (len(profile.source), profile.source))
