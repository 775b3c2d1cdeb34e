"""What `nsys stats` prints, in columns, as a table or as CSV. Its reports are told apart by their headings."""

from __future__ import annotations

import csv
import re
from math import isfinite
from typing import Iterator, NamedTuple

from .summary import SECONDS_IN, WHOLE_PERCENT, Summary

HEADING = re.compile(r"(?i)Total(?:\sTime)?\s?\((?:[mun]?s|[kmg]?i?b)\)|Total\s+(?:Time\s+)?(?:Instances|Operations)")
_COLUMN = re.compile(
    r"(?i)time ?\(%\)|\b(total time|time|total|instances|num calls|calls|count|operations|avg|average|med|min(?:imum)?|"
    r"max(?:imum)?|stddev|category|operation|name|range|style|\w+xyz)\b(?: ?\((\w+)\))?"
)
_NEXT_REPORT = re.compile(r"Processing \[|\*\* .*:|Executing '|Start ?\(\w+\)|Statistics[^:]{0,30}:")
_DECIMAL_COMMA = re.compile(r"(?m)^\W{0,20}\d{1,3},\d[ \t|;\"]")  # in a percentage
_NUMBER = r"\d[\d,.']{0,30}"
_SHARE, _TOTAL, _CALLS, _NAME = "share", "total", "count", "name"
_SYNONYMS = {"total time": _TOTAL, "time": _TOTAL, "operations": _CALLS}
_BYTES_IN = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_KERNELS, _COPIES, _SIZES, _BOTH = range(4)
_ROUNDING = 0.05  # of each row's percentage


class _Row(NamedTuple):
    share: float
    total: float  # seconds or bytes
    calls: int
    name: str


class _Report(NamedTuple):
    kind: int
    unit: float
    columns: list[str]
    delimiter: str
    rows: list[_Row]


def read_summaries(text: str) -> list[Summary]:
    """A report that comes again begins another run."""
    runs: list[dict[int, list[_Row]]] = []
    for report in [report for report in list(_reports(text)) if report.rows]:
        if not runs or report.kind in runs[-1]:
            runs.append({})
        runs[-1][report.kind] = report.rows
    return [summary for summary in map(_summary, runs) if summary.kernels or summary.copies]


def _summary(reports: dict[int, list[_Row]]) -> Summary:
    summary = Summary("Nsight Systems summary")
    for kind in (_BOTH,) if _BOTH in reports and _KERNELS not in reports else (_KERNELS, _COPIES):
        rows = reports.get(kind, [])
        summary.is_cut |= bool(rows) and sum(row.share + _ROUNDING for row in rows) < WHOLE_PERCENT
        for row in (row for row in rows if row.name and not row.name.startswith("[CUDA memset")):
            summary.add(row.name, row.calls, row.total)
    for row in reports.get(_SIZES, ()):
        if copy := summary.copy_named(row.name):
            copy.bytes = (copy.bytes or 0) + round(row.total)
    return summary


def _reports(text: str) -> Iterator[_Report]:
    """Each is given before its rows have been read."""
    report, title, text = None, "", text.replace("\u00a0", " ").replace("\0", "")
    has_commas = _DECIMAL_COMMA.search(text) is not None  # nsys follows the locale
    digits = str.maketrans(",", ".", ".' \u202f") if has_commas else str.maketrans("", "", ",' \u202f")
    for line in (line[:10_000] for line in text.split("\n")):
        if HEADING.search(line):
            report = _begin(line, title)
            yield from filter(None, [report])
        elif _NEXT_REPORT.search(line):
            report = None
        elif report and (row := _row(report, dict(zip(report.columns, _cells(report, line))), digits)):
            report.rows.append(row)
        title = line if line.strip() else title


def _begin(heading: str, title: str) -> _Report | None:
    """None for a report of the API, of ranges or of anything else."""
    delimiter = max(",;\t", key=heading.count) if max(map(heading.count, ",;\t")) > 2 else ""
    cells = next(csv.reader([heading], delimiter=delimiter)) if delimiter else None
    found = [_COLUMN.search(cell) for cell in cells] if cells else list(_COLUMN.finditer(heading))
    names = [(one[1] or one[0]).lower() if one else "" for one in found]
    names = [_SHARE if one and "%" in one[0] else _SYNONYMS.get(name, name) for name, one in zip(names, found)]
    unit = next(((one[2] or "").lower() for name, one in zip(names, found) if one and name == _TOTAL), "")
    if _SHARE not in names:
        kind, scale = _SIZES, _BYTES_IN.get(unit or ("kib" if "KiB" in title else ""))
    else:
        kind = _BOTH if "category" in names else _COPIES if "operation" in names else _KERNELS
        scale = SECONDS_IN.get(unit or "ns")
    wanted = {_TOTAL, "instances" if kind in (_KERNELS, _BOTH) else _CALLS, _NAME if kind == _KERNELS else "operation"}
    if not (scale and wanted <= set(names)) or any(name.endswith("xyz") or name == "range" for name in names):
        return None
    columns = [{"instances": _CALLS, "operation": _NAME}.get(name, name) for name in names]
    return _Report(kind, scale, columns, delimiter, [])


def _cells(report: _Report, line: str) -> list[str]:
    """In plain columns the figures come first, and whatever stands before them is a log's."""
    if report.delimiter:
        return next(csv.reader([line], delimiter=report.delimiter), [])
    words = 1 + (report.kind == _BOTH)
    figures = rf"(?<![^\s>])((?:{_NUMBER} +){{{len(report.columns) - words}}})(?!{_NUMBER} )(\S.*)"
    found = re.search(figures, line.replace("|", " "))
    return [*found[1].split(), *found[2].split(None, words - 1)] if found else []


def _row(report: _Report, cells: dict[str, str], digits: dict[int, int | None]) -> _Row | None:
    try:
        texts = cells.get(_SHARE, "0"), cells[_TOTAL], cells[_CALLS]
        share, total, calls = figures = [float(text.translate(digits).rstrip("%")) for text in texts]
        name = "" if cells.get("category", "").strip() == "CUDA_API" else cells[_NAME].strip()
    except (KeyError, ValueError):
        return None
    return (
        _Row(share, total * report.unit, round(calls), name)
        if all(isfinite(one) and one >= 0 for one in figures)
        else None
    )
