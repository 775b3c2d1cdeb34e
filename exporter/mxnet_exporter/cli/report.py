"""Make saved profiles, or a running job's, readable."""

from __future__ import annotations

import argparse
import gc
import logging
import os
import sys
from concurrent.futures import BrokenExecutor
from itertools import cycle

from ..errors import InputError, printable
from ..log import logger
from ..model.report import Comparison, Profile, Report
from ..report.compare import are_alike, compare
from ..report.output import FORMATS, format_of, render, write_report
from ..saved.inputs import GZIP_CUT, is_symbol, load_report, load_symbol
from ..saved.table import ROWS_MISSING
from ..saved.trace import NO_END


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="a dump, log, spool directory or URL; - or none for standard input")
    add("--format", choices=FORMATS, help="default: by the output's name, else text")
    add("-o", "--output", metavar="FILE", help="default: standard output")
    add("--top", type=int, default=15, metavar="N", help="rows per table in text; 0 for all (default: 15)")
    add("--symbol", metavar="FILE", help="an exported -symbol.json, to put a trace's times on its layers")
    add("--against", metavar="OLD", help="show what changed since this profile")
    add(
        "--fail-over",
        type=_ratio,
        metavar="RATIO",
        help="exit with 1 if a typical step, or else the total time, grew more than this: 1.2 or 20%%",
    )


def _ratio(text: str) -> float:
    try:
        ratio = 1 + float(text[:-1]) / 100 if text.endswith("%") else float(text.rstrip("x"))
    except ValueError:
        ratio = 0
    if not ratio >= 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a ratio of 1 or more, such as 1.2 or 20%")
    return ratio


def run(arguments: argparse.Namespace) -> int:
    logger.setLevel(logging.ERROR)  # a spool's anomalies belong in the report, not the log
    _check(arguments)
    gc.disable()  # a trace makes millions of short-lived objects, and no cycles
    names = ", ".join(filter(None, (*arguments.files, arguments.against, arguments.symbol))) or "standard input"
    try:
        return _report(arguments)
    except OverflowError:
        raise InputError(f"{names}: a number in it is too large to be a count or a time. Write it again.") from None
    except (MemoryError, BrokenExecutor):
        raise InputError(f"{names}: memory ran out while it was read. Give a part of it, or more memory.") from None


def _report(arguments: argparse.Namespace) -> int:
    files = [file for file in arguments.files if not is_symbol(file)] or arguments.files or ["-"]
    symbol = arguments.symbol or next((file for file in arguments.files if file not in files), None)
    nodes = load_symbol(symbol) if symbol else None
    for_page = (arguments.format or format_of(arguments.output or "")) == "html"
    loaded = [(file, load_report(file, nodes, for_page)) for file in files]
    named = [one for file, own in loaded for one in _named(file, own)]
    report, pairs = Report(profiles=[profile for _, profile in named]), []
    saved = [one for _, own in loaded for one in own.comparisons]
    are_of_one_paste = len(files) == 1 and not any(profile.live for profile in report.profiles)  # and not two ranks
    if arguments.against:
        olds = _named(arguments.against, load_report(arguments.against))
        if len(olds) not in (1, len(named)):
            raise InputError(
                f"{arguments.against}: it holds {len(olds)} profiles, to compare with {len(named)}. "
                "Give one old profile, or one for each new one."
            )
        pairs = list(zip(named, cycle(olds)))
    elif saved and not arguments.fail_over:
        report.comparisons = saved
    elif len(named) == 2 and (are_alike(*report.profiles) or (arguments.fail_over and are_of_one_paste)):
        pairs = [(named[1], named[0])]
    elif arguments.fail_over:
        raise InputError("--fail-over needs --against OLD, the profile to compare with, or two tables in one input.")
    report.comparisons += [compare(new, old, arguments.fail_over, (a, b)) for (a, new), (b, old) in pairs]
    if arguments.output:
        write_report(report, arguments.output, arguments.format, arguments.top)
    else:
        text = render(report, arguments.format or "text", arguments.top)
        for_terminal = arguments.format in (None, "text")
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding if for_terminal else "utf-8", "replace"))
        sys.stdout.flush()
    return _verdict(report.comparisons) if arguments.fail_over else 0


def _named(file: str, report: Report) -> list[tuple[str, Profile]]:
    """A saved report calls each of its profiles only by its rank."""
    name = "standard input" if file == "-" else file.encode(errors="replace").decode()
    own = name if len(report.profiles) == 1 else None
    is_bare = [one.live is not None and one.source == f"rank {one.live.rank}" for one in report.profiles]
    return [(own or f"{name} {one.title}" if bare else one.title, one) for one, bare in zip(report.profiles, is_bare)]


def _verdict(comparisons: list[Comparison]) -> int:
    for comparison in comparisons:
        _refuse_to_vouch_for_a_part(comparison)
    for comparison in (one for one in comparisons if one.regression):
        lines = [
            f"{one.name!r} takes {one.ratio:.2f}x as long per call"
            for one in comparison.changes
            if one.regression and one.ratio and not comparison.layers
        ]
        for line in (*lines, comparison.text):
            print(f"mxnet-exporter: {printable(line)}", file=sys.stderr)
    return 1 if any(one.regression for one in comparisons) else 0


def _refuse_to_vouch_for_a_part(comparison: Comparison) -> None:
    warnings = " ".join(comparison.warnings)
    if ROWS_MISSING in warnings:
        raise InputError("a table has rows missing, so --fail-over cannot vouch for it. Give the whole table.")
    absent = [change.name for change in comparison.changes if not (change.new_calls and change.old_calls)]
    if absent and (NO_END in warnings or GZIP_CUT in warnings):
        raise InputError(
            f"{absent[0]!r} is in only one profile, and one is cut short, so --fail-over cannot vouch for it. "
            "Give whole files."
        )


def _check(arguments: argparse.Namespace) -> None:
    if not arguments.output and sys.stdout is None:
        raise InputError("standard output is closed. Name a file with -o.")
    if not arguments.files and os.isatty(0):
        raise InputError("name a file, or pipe one in. To paste a table: mxnet-exporter report -")
    if arguments.top < 0:
        raise InputError("--top: use 0 for all rows, or a positive number.")
    for file in filter(None, (*arguments.files, arguments.against, arguments.symbol)):
        if arguments.output and os.path.realpath(file) == os.path.realpath(arguments.output):
            raise InputError(f"{arguments.output}: the report would replace its own input. Choose another name.")
