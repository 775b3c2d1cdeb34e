"""Trains a small real network, exports it, and plants a fault."""

from __future__ import annotations

import argparse
import importlib
import math
import sys
import threading
import time
from typing import Any

from ..api import Exporter, start_with
from ..errors import InputError
from ..model.report import INFO
from ..threads import start_thread
from .doctor import explain_import_failure
from .options import add_settings, settings_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--fault",
        choices=("convolution", "rnn", "loader", "leak", "hang", "none"),
        default="convolution",
        help="convolution: one layer turns to float64 for good; rnn: a far longer sequence every few epochs; "
        "loader: samples become slow to read; leak: batches are kept; hang: the loop waits for a lock for good",
    )
    add("--fault-after", type=float, default=15, metavar="SECONDS", help="healthy time before it (default: 15)")
    add("--seconds", type=float, default=math.inf, help="how long to train (default: until Ctrl-C)")
    add_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    exporter = start_with(settings_from(arguments))
    models = _import_models()
    fault = arguments.fault
    model = models.Sequences() if fault == "rnn" else models.Images(fault)
    print(f"Training {model.description} on generated data. Ctrl-C ends it.", flush=True)
    if exporter.url:
        print(f"\n  Live page  {exporter.url}/\n  Metrics    {exporter.url}/metrics\n", flush=True)
    began, next_line, ended = time.monotonic(), 0.0, threading.Event()
    is_planted = fault == "none"
    try:
        for loss in model.train():
            elapsed = time.monotonic() - began
            if elapsed >= arguments.seconds:
                break
            if elapsed >= next_line:
                next_line += 5 if elapsed < 30 else 15
                print(f"{elapsed:5.0f} s  loss {loss:.3f}", flush=True)
            if not is_planted and elapsed >= arguments.fault_after:
                is_planted = True
                start_thread("demo", _announce, exporter, set(_standing(exporter)), began, ended)
                print(f"{elapsed:5.0f} s  Planted: {model.plant_fault(arguments.seconds - elapsed)}", flush=True)
    except KeyboardInterrupt:
        print()
    ended.set()
    exporter.stop()
    print("Done. To watch a script of your own: mxnet-exporter watch -- python train.py")
    return 0


def _standing(exporter: Exporter) -> dict[tuple[str, str | None], str]:
    snapshots = exporter._service.snapshots() if exporter._service else ()
    return {
        (one.code, one.evidence.get("operator")): one.text
        for snapshot in snapshots
        for one in snapshot.diagnoses
        if one.severity != INFO or "pattern" in one.evidence  # a detector's verdict is a catch at any severity
    }


def _announce(exporter: Exporter, known: set[tuple[str, str | None]], began: float, ended: threading.Event) -> None:
    """On a thread of its own, since the loop may hang. What stood before the fault is not the fault's."""
    planted_at = time.monotonic()
    while not ended.wait(0.25):
        now, standing = time.monotonic(), _standing(exporter)
        for key in standing.keys() - known:
            print(f"{now - began:5.0f} s  Caught, {now - planted_at:.0f} s later: {standing[key]}", flush=True)
        known.update(standing)


def _import_models() -> Any:
    try:
        if sys.version_info >= (3, 12):  # no NumPy that has the name MXNet needs runs there
            vars(importlib.import_module("numpy")).setdefault("bool", bool)
        importlib.import_module("mxnet")
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "numpy"
        raise InputError(
            explain_import_failure("No module named 'mxnet'" if missing else str(error).split("\n")[0])
        ) from None
    return importlib.import_module(f"{__package__}.demo_models")
