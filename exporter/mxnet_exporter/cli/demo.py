"""Trains a small real network, exports it, and plants a slowdown."""

from __future__ import annotations

import argparse
import importlib
import math
import sys
import time
from typing import Any

from ..api import start_with
from ..errors import InputError
from .doctor import explain_import_failure
from .options import add_settings, settings_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--fault",
        choices=("convolution", "rnn", "none"),
        default="convolution",
        help="convolution: one layer turns to float64 for good; rnn: a far longer sequence every few epochs",
    )
    add("--fault-after", type=float, default=15, metavar="SECONDS", help="healthy time before it (default: 15)")
    add("--seconds", type=float, default=math.inf, help="how long to train (default: until Ctrl-C)")
    add_settings(parser)


def run(arguments: argparse.Namespace) -> int:
    exporter = start_with(settings_from(arguments))
    models = _import_models()
    model = models.Sequences() if arguments.fault == "rnn" else models.Images()
    print(f"Training {model.description} on generated data. Ctrl-C ends it.", flush=True)
    if exporter.url:
        print(f"\n  Live page  {exporter.url}/\n  Metrics    {exporter.url}/metrics\n", flush=True)
    began = time.monotonic()
    planted_at: float | None = None
    announced: set[str] = set()
    next_line = 0.0
    try:
        for loss in model.train():
            elapsed = time.monotonic() - began
            if elapsed >= arguments.seconds:
                break
            if elapsed >= next_line:
                next_line += 5 if elapsed < 30 else 15
                print(f"{elapsed:5.0f} s  loss {loss:.3f}", flush=True)
            if planted_at is None and arguments.fault != "none" and elapsed >= arguments.fault_after:
                planted_at = elapsed
                print(f"{elapsed:5.0f} s  Planted: {model.plant_fault()}", flush=True)
            snapshots = exporter._session.service.snapshots() if exporter._session else []
            for anomaly in snapshots[0].detection.standing if snapshots else ():
                if planted_at is not None and anomaly.pattern not in announced:
                    announced.add(anomaly.pattern)
                    print(f"{elapsed:5.0f} s  Caught, {elapsed - planted_at:.0f} s later: {anomaly.text}", flush=True)
    except KeyboardInterrupt:
        print()
    exporter.stop()
    print("Done. To watch a script of your own: mxnet-exporter watch -- python train.py")
    return 0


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
