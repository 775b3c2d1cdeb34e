"""The profiles in any input that is no trace and no database: a paste, a log, a CSV or a saved report."""

from __future__ import annotations

import re
from collections import Counter
from itertools import chain
from typing import Iterable, Iterator

import msgspec

from ..analysis.detect.diagnoses import diagnosed
from ..errors import InputError
from ..model.records import UNDECODABLE
from ..model.report import OPERATORS, REPORT_VERSION, Memory, Profile, Report
from ..read import memory_csv, nsys_text, nvprof_text
from ..read.excerpts import excerpts
from ..read.kernels import named
from ..read.pasted import find_tables
from ..read.summary import Summary
from ..read.text import decode
from ..report.html import EMBEDDED_REPORT
from .table import ROWS_MISSING, profile_of_table

LARGEST_TEXT_BYTES, _LONG_TEXT_BYTES, _MOST_EXCERPT_BYTES = 256_000_000, 2_000_000, 32_000_000
TABLE_HEADING = "Total Count"  # a log that holds a table may also quote other formats
SYMBOL = re.compile(rb'\s*\{\s*"nodes"\s*:')
_DOCUMENT = re.compile(rb'(?i)\W{0,9}(\{[^{]{0,200}"(profiles|nodes|cells)"\s*:|!doctype html|attribute[ _]name)')
_CUT_OUT = "Cut the table out first, as with: grep -A 500 'Profile Statistics' | tail -n 500"


def text_of(source: str, chunks: Iterable[bytes]) -> str:
    """Of a long log, only the parts that may hold a profile."""
    rest, start = _limited(chunks, LARGEST_TEXT_BYTES, source, ", and not a trace"), bytearray()
    for chunk in rest:
        start += chunk
        if len(start) > _LONG_TEXT_BYTES and not _DOCUMENT.match(start):
            kept = excerpts(chain([bytes(start)], rest))
            return decode(b"".join(_limited(kept, _MOST_EXCERPT_BYTES, source, " of tables")))
    return decode(start)


def _limited(chunks: Iterable[bytes], limit: int, source: str, of_what: str) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > limit:
            raise InputError(f"{source}: over {limit // 10**6} MB{of_what}. {_CUT_OUT}")
        yield chunk


def report_in(source: str, text: str) -> Report:
    embedded = EMBEDDED_REPORT.search(text)
    if embedded or re.match(r'\s*\{[^{]*"profiles"\s*:', text):
        return saved_report(source, embedded[1] if embedded else text)
    if memory_csv.HEADER.search(text, 0, 10_000) and TABLE_HEADING not in text:
        return Report(profiles=[_from_memory_csv(source, text)])
    if SYMBOL.match(text[:200].encode()):
        raise InputError(f"{source}: this is a symbol, which has no times. Give a trace beside it.")
    profiles = [profile_of_table(source, table) for table in find_tables(text)]
    if nvprof_text.HEADING.search(text):
        profiles += [_from_summary(source, summary) for summary in nvprof_text.read_summaries(text)]
        if not profiles:
            raise InputError(f"{source}: nvprof's heading is here, but no whole row of GPU activities. Paste it again.")
    if not profiles and TABLE_HEADING in text:
        raise InputError(
            f"{source}: a table's heading is here, but no whole row. Were its lines cropped? Paste it again."
        )
    if nsys_text.HEADING.search(text):
        profiles += [_from_summary(source, summary) for summary in nsys_text.read_summaries(text)]
        if not profiles and "(%)" in text:
            raise InputError(
                f"{source}: it has no row of kernels or copies. Run: nsys stats --report cuda_gpu_kern_sum"
            )
    for number, profile in enumerate(profiles if len(profiles) > 1 else (), 1):
        profile.number = number
    return Report(profiles=profiles)


def saved_report(source: str, text: str | bytes) -> Report:
    try:
        report = msgspec.json.decode(text, type=Report)
        msgspec.msgpack.encode(report)  # unlike JSON, it refuses a number that needs over 64 bits
    except OverflowError:
        raise InputError(f"{source}: a number in it has 20 digits or more. Write the report again.") from None
    except UNDECODABLE as error:
        raise InputError(f"{source}: not a whole report ({error}). Write it again.") from None
    if report.version > REPORT_VERSION:
        raise InputError(f"{source}: a report of version {report.version}. Upgrade mxnet-exporter to read it.")
    return report


def _from_memory_csv(source: str, text: str) -> Profile:
    allocations = memory_csv.read_memory_csv(text, source)
    if not allocations:
        raise InputError(f"{source}: the GPU memory profile has no rows. Dump it while the arrays are alive.")
    totals: Counter[str] = Counter()
    for allocation in allocations:
        totals[allocation.device] += allocation.bytes
    memory = [Memory(device, total, used_bytes=total) for device, total in sorted(totals.items())]
    return diagnosed(Profile(source, "GPU memory profile", memory=memory, allocations=allocations))


def _from_summary(source: str, summary: Summary) -> Profile:
    profile = Profile(source, summary.program, kernels=named(summary.kernels), copies=summary.copies)
    if summary.is_cut:
        profile.incomplete = True
        profile.warn(ROWS_MISSING, OPERATORS)
    return diagnosed(profile)
