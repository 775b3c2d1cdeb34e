"""What `nsys stats` prints, in columns, as a table or as CSV. Its reports are told apart by their headings."""

from __future__ import annotations

import csv
import re
from typing import Iterator, NamedTuple

from .summary import SECONDS_IN, WHOLE_PERCENT, Summary

_BETWEEN = r"[\s,;|\"]+"
HEADING = re.compile(
    rf"(?:Time ?\(%\){_BETWEEN}(?:Total Time|Time(?= ?\())(?: ?\((?P<time>\w+)\))?|Total(?: \((?P<size>\w+)\))?)"
    rf"{_BETWEEN}(?P<count>Instances|Count|Operations|Num Calls|Calls)\b(?P<rest>.*)"
)
_FIGURE = re.compile(r"Avg|Average|Med|Min|Max|StdDev")
_NEXT_REPORT = re.compile(r"Processing \[|\*\* .*:|Executing '|Start ?\(\w+\)|Statistics[^:]{0,30}:")
_DECIMAL_COMMA = re.compile(r"(?m)^\W{0,20}\d{1,3},\d[ \t|;]")  # in a percentage
_NUMBER = r"\d[\d,.']{0,30}"
_BYTES_IN = {"B": 1, "KB": 1e3, "kB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_KERNELS, _COPIES, _SIZES, _BOTH = range(4)
_ROUNDING = 0.05  # of each row's percentage


class _Report(NamedTuple):
    kind: int
    unit: float
    rows: list[tuple[list[float], str]]  # the figures and the name


def read_summaries(text: str) -> list[Summary]:
    """A report that comes again begins another run."""
    runs: list[dict[int, _Report]] = []
    for report in (report for report in _reports(text) if report.rows):
        if not runs or report.kind in runs[-1]:
            runs.append({})
        runs[-1][report.kind] = report
    return [summary for summary in map(_summary, runs) if summary.kernels or summary.copies]


def _summary(reports: dict[int, _Report]) -> Summary:
    summary = Summary("Nsight Systems summary")
    for kind in (_BOTH,) if _BOTH in reports and _KERNELS not in reports else (_KERNELS, _COPIES):
        _, unit, rows = reports.get(kind, _Report(kind, 0, []))
        summary.is_cut |= bool(rows) and sum(figures[0] + _ROUNDING for figures, _ in rows) < WHOLE_PERCENT
        for (_, total, calls, *_), name in rows:
            category, _, rest = name.partition(" ") if kind == _BOTH else ("", "", name)
            if category != "CUDA_API" and not rest.strip().startswith("[CUDA memset"):
                summary.add(rest.strip(), round(calls), total * unit)
    for figures, name in reports[_SIZES].rows if _SIZES in reports else ():
        if copy := summary.copy_named(name):
            copy.bytes = (copy.bytes or 0) + round(figures[0] * reports[_SIZES].unit)
    return summary


def _reports(text: str) -> Iterator[_Report]:
    report, columns, delimiter, before = None, 0, "", ""
    has_commas = _DECIMAL_COMMA.search(text) is not None  # nsys follows the locale
    for line in (line[:10_000] for line in text.replace("\u00a0", " ").split("\n")):
        if heading := HEADING.search(line):
            yield from filter(None, [report])
            report, delimiter = _begin(heading, before), next((one for one in ",;\t" if one in heading[0]), "")
            columns = len(_FIGURE.findall(heading["rest"])) + (3 if "%" in heading[0] else 2)
        elif _NEXT_REPORT.search(line):
            yield from filter(None, [report])
            report = None
        elif report and (row := _row(line, columns, delimiter, has_commas)):
            report.rows.append(row)
        before = line if line.strip() else before
    yield from filter(None, [report])


def _begin(heading: re.Match[str], title: str) -> _Report | None:
    """None for a report of the API, of ranges or of anything else."""
    rest, unit = heading["rest"], SECONDS_IN.get(heading["time"] or "ns")
    if "%" not in heading[0]:
        unit = _BYTES_IN.get(heading["size"] or ("KiB" if "KiB" in title else ""))
        return _Report(_SIZES, unit, []) if unit and "Operation" in rest else None
    if not unit or "Calls" in heading["count"] or "Grid" in rest or "Range" in rest:
        return None
    if "Operation" in rest:
        return _Report(_BOTH if "Category" in rest else _COPIES, unit, [])
    return _Report(_KERNELS, unit, []) if heading["count"] == "Instances" and "Name" in rest else None


def _row(line: str, columns: int, delimiter: str, has_commas: bool) -> tuple[list[float], str] | None:
    """Whatever stands before its figures is a log's."""
    if delimiter:
        cells = next(csv.reader([line.replace("\0", "")], delimiter=delimiter), [])
        line = " ".join(cell.strip() for cell in cells)
    found = re.search(rf"(?<![^\s>])((?:{_NUMBER} +){{{columns}}})(?!{_NUMBER} )(\S.*)", line.replace("|", " "))
    if not found:
        return None
    figures = found[1].split()
    table = str.maketrans(",", ".", ".'") if has_commas else str.maketrans("", "", ",'")
    try:
        return [float(figure.translate(table)) for figure in figures[:3]], found[2].strip()
    except ValueError:
        return None
