"""The summary that nvprof prints, with or without its `Type` column, also from inside a log or a bug report."""

from __future__ import annotations

import re

from .summary import SECONDS_IN, WHOLE_PERCENT, Summary

HEADING = re.compile(r"Time\(%\)[ \t]+Time[ \t]+Calls[ \t]+Avg|GPU activities:[ \t]+[\d.]+%")
_TIME = r"\d{1,9}(?:\.\d{1,9})?(?:e[-+]\d\d)?(?:ns|us|µs|ms|s|ks)"
_ROW = re.compile(
    rf"(?<![\d.])(?P<share>\d{{1,3}}\.\d\d)%\s+(?P<time>{_TIME})\s+(?P<calls>\d{{1,15}})\s+(?P<mean>{_TIME})"
    rf"(?:\s+{_TIME}){{2}}\s+(?P<name>\S.*)"
)
_SECTION = re.compile(
    r"(GPU activities|Profiling result|API calls|NVTX result|Range|OpenACC[^:]{0,20}|OpenMP[^:]{0,20}):"
)
_PROCESS = re.compile(r"Profiling result:")


def read_summaries(text: str) -> list[Summary]:
    """One for each profiled process."""
    processes: list[list[re.Match[str]]] = [[]]
    is_on_gpu, is_in_ranges = True, False
    for line in text.replace("\u00a0", " ").split("\n"):
        section, row = _SECTION.search(line, 0, 200), _ROW.search(line, 0, 10_000)
        if section:
            is_in_ranges = section[1] in ("NVTX result", "Range") or (is_in_ranges and not _PROCESS.search(line))
            is_on_gpu = section[1] in ("GPU activities", "Profiling result") and not is_in_ranges
            processes += [[]] * is_on_gpu
        if row and is_on_gpu:
            processes[-1].append(row)
    return [_summary(rows) for rows in processes if rows]


def _summary(rows: list[re.Match[str]]) -> Summary:
    """From 1,000 s on, nvprof prints a total with a single digit, as `2e+03s`."""
    summary = Summary("nvprof summary", is_cut=sum(float(row["share"]) for row in rows) < WHOLE_PERCENT)
    for row in rows:
        calls = int(row["calls"])
        seconds = calls * _seconds(row["mean"]) if "e" in row["time"] else _seconds(row["time"])
        summary.add(row["name"].strip(), calls, seconds)
    return summary


def _seconds(time: str) -> float:
    unit = time.lstrip("0123456789.e+-")
    return float(time[: -len(unit)]) * SECONDS_IN[unit]
