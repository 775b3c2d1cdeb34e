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

from tqdm import tqdm
from tqdm.utils import CallbackIOWrapper

from ..analysis.detect.diagnoses import diagnosed
from ..analysis.live.profile import ALL_VIEWS, profile_of_snapshot
from ..credentials import authorization, without_credentials
from ..errors import InputError, printable
from ..job.spool import runs_in
from ..model.records import CHUNK_BYTES, UNDECODABLE
from ..model.report import OPERATORS, Profile, Report
from ..model.symbol import nodes_of, read_symbol
from ..model.window import Node
from ..read import foreign, nvprof
from ..read.text import decode, encoding_of
from ..read.trace import TraceReader
from ..spool.runs import SpoolReader, run_at
from . import parallel
from .texts import LARGEST_TEXT_BYTES, SYMBOL, TABLE_HEADING, report_in, saved_report, text_of
from .trace import profile_of_trace

GZIP_CUT = "The gzip file is cut short or damaged. This is what comes before that place."
_TRACE_EVENT = re.compile(rb'"ph"\s*:\s*"|"traceEvents"\s*:')
_MXNET_HEADER = re.compile(rb'\{\s+"traceEvents": \[\s+\{\s*"ph": "M",\s+"args"')
_EXPECTED = (
    "Expected the table of mx.profiler.dumps(), the trace of mx.profiler.dump(), a spool directory, "
    "MXNet 2.0's GPU memory CSV, nvprof's summary or SQLite file, the output of nsys stats or nsys export, "
    "or a saved report."
)


def is_symbol(path: str) -> bool:
    try:
        if not os.path.isfile(path):  # a pipe can be read only once
            return False
        with open(path, "rb") as file:
            return SYMBOL.match(decode(next(_unzipped(_chunks(file), []), b"")[:200]).encode()) is not None
    except OSError:
        return False


def load_symbol(path: str) -> list[Node]:
    try:
        with open(path, "rb") as file:
            return nodes_of(read_symbol(text_of(path, _unzipped(_chunks(file), []))))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except UNDECODABLE as error:
        raise InputError(f"{path}: not a usable symbol ({error}). Write one with net.export().") from None


def load_report(location: str, nodes: Sequence[Node] | None = None, for_page: bool = False) -> Report:
    """`for_page` adds the timeline, and what else only the page draws."""
    source = "standard input" if location == "-" else location.encode(errors="replace").decode()
    try:
        if re.match(r"https?://", location):
            return Report(profiles=_from_url(location, for_page))
        if os.path.isdir(location):
            return Report(profiles=_from_spool(location, source, for_page))
        with open(0 if location == "-" else location, "rb", closefd=location != "-") as file, ExitStack() as stack:
            size, name = os.fstat(file.fileno()).st_size, printable(source[-30:])
            bar = tqdm(None, name, size or None, leave=False, disable=None, delay=0.2, unit="B", unit_scale=True)
            stack.enter_context(bar)
            if parallel.is_worth_it(size) and _MXNET_HEADER.match(os.pread(file.fileno(), 200, 0)):
                reader = TraceReader()
                batches = parallel.read_in_parallel(file.fileno(), reader, bar.update)
                return Report(profiles=list(filter(None, [profile_of_trace(source, reader, batches, nodes, for_page)])))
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


def _from_stream(source: str, chunks: Iterable[bytes], nodes: Sequence[Node] | None, for_page: bool) -> Report:
    warnings: list[str] = []
    head, chunks = _peek(_unzipped(chunks, warnings))
    if head.startswith(nvprof.SIGNATURE):
        return Report(profiles=[_from_nvprof(source, chunks)])
    encoding = encoding_of(head)
    if encoding.startswith(("utf_16", "utf_32")):  # the trace reader takes bytes
        head, chunks = _peek(text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
    if _TRACE_EVENT.search(head) and TABLE_HEADING.encode() not in head and b'<script id="report"' not in head:
        report = Report(profiles=_from_trace(source, head, chunks, nodes, for_page))
    else:
        report = report_in(source, text_of(source, chunks))
    if not report.profiles:
        raise InputError(f"{source}: {'no profile was found in it' if head.strip() else 'it is empty'}. {_EXPECTED}")
    for profile, warning in itertools.product(report.profiles, warnings):
        profile.warn(warning, OPERATORS)
    return report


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


def _from_nvprof(source: str, chunks: Iterable[bytes]) -> Profile:
    with ExitStack() as stack:
        path = source
        if not (os.path.isfile(path) and stack.enter_context(open(path, "rb")).read(16) == nvprof.SIGNATURE):
            copy = stack.enter_context(tempfile.NamedTemporaryFile())  # SQLite needs a real file
            copy.writelines(chunks)
            copy.flush()
            path = copy.name
        profile = nvprof.read_nvprof(path, source)
    if not (profile.kernels or profile.copies):
        profile.warn("It holds no kernel and no copy. Record with CUDA tracing on.")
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
            profiles = saved_report(location, response.read(LARGEST_TEXT_BYTES)).profiles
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
