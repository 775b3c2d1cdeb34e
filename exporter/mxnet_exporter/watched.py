"""What is particular to a process under `mxnet-exporter watch`."""

from __future__ import annotations

import os
import sys
import time
from typing import Any

from .model.window import Window
from .probe.children import has_loaded_mxnet, is_loader_worker
from .probe.patches import Function, Patches
from .probe.probe import Probe

_STUCK_SECONDS = 30.0  # with no work, and not idle: it is shown, so that an alert can say that it never started
_FLUSH_SECONDS = 1.0
_FREE_FLUSHING_SECONDS, _FLUSHING_SHARE = 0.5, 0.02


def is_helper() -> bool:
    """A child of a process that uses MXNet. It may only prepare data for that, and so needs a network to count."""
    process = getattr(sys.modules.get("multiprocessing.process"), "current_process", None)
    if process and process().name != "MainProcess":
        parent = sys.modules["multiprocessing.process"].parent_process()
        return has_loaded_mxnet(parent.pid if parent else os.getppid())
    return False


def does_own_work(probe: Probe, helper: bool, window: Window) -> bool:
    if is_loader_worker():
        return False
    if probe.job.role.has_network:
        return True
    has_calls = "\noperator\n" in window.table
    return not helper and (
        has_calls or window.state == "failed" or (window.elapsed > _STUCK_SECONDS and not (window.idle or window.final))
    )


def is_disposable() -> bool:
    process = getattr(sys.modules.get("multiprocessing.process"), "current_process", None)
    return bool(process and process().daemon)


def flush_before_results(probe: Probe, patches: Patches) -> None:
    """A pool kills its workers as soon as it has the last result, so what led to one is sent on first."""
    queues, began = sys.modules.get("multiprocessing.queues"), time.monotonic()
    flushed_ends, spent = 0, 0.0

    def wrap_put(original: Function) -> Function:
        def put(*arguments: Any, **named: Any) -> Any:
            nonlocal flushed_ends, spent
            start, ends = time.monotonic(), probe.job.recorder.ends
            if ends != flushed_ends and spent < _FREE_FLUSHING_SECONDS + _FLUSHING_SHARE * (start - began):
                if is_disposable():
                    probe.flush(_FLUSH_SECONDS)
                flushed_ends, spent = ends, spent + time.monotonic() - start
            return original(*arguments, **named)

        return put

    if queues:
        patches.wrap(queues.SimpleQueue, "put", wrap_put)
