"""What is particular to a process under `mxnet-exporter watch`."""

from __future__ import annotations

import os
import sys
import time
from typing import Any

from .model.window import RunInfo, Window
from .probe.children import has_loaded_mxnet, is_loader_worker
from .probe.patches import Function, Patches
from .probe.probe import Probe

_STUCK_SECONDS = 30.0  # with no work, and not idle: it is shown, so that an alert can say that it never started
_FLUSH_SECONDS = 1.0
_FREE_FLUSHING_SECONDS, _FLUSHING_SHARE = 0.5, 0.01
_WAYS_TO_SEND = (
    ("multiprocessing.queues", "SimpleQueue", "put"),
    ("multiprocessing.queues", "Queue", "put"),
    ("multiprocessing.connection", "Connection", "send"),
)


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
    if probe.job.role.has_network or window.out_of_memory:
        return True
    has_calls = window.calls > 0
    return not helper and (
        has_calls or window.state == "failed" or (window.elapsed > _STUCK_SECONDS and not (window.idle or window.final))
    )


def is_disposable() -> bool:
    process = getattr(sys.modules.get("multiprocessing.process"), "current_process", None)
    return bool(process and process().daemon)


def flush_before_results(probe: Probe, patches: Patches) -> None:
    """A pool kills its workers as soon as it has the last result, and a parent its daemons as it ends."""
    began, flushed_ends, spent = time.monotonic(), 0, 0.0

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

    for module, kind, method in _WAYS_TO_SEND:
        if module in sys.modules:
            patches.wrap(getattr(sys.modules[module], kind), method, wrap_put)


def flush_before_exec(probe: Probe, run: RunInfo, patches: Patches) -> None:
    """The process then vanishes without a last window, which is no failure."""

    def wrap(original: Function) -> Function:
        def execute(path: Any, *others: Any, **named: Any) -> Any:
            was_disposable, run.disposable = run.disposable, True
            try:
                if isinstance(path, int) or os.path.exists(path):  # execvp tries each folder of PATH
                    probe.flush(_FLUSH_SECONDS)
                return original(path, *others, **named)
            finally:
                run.disposable = was_disposable

        return execute

    for name in ("execv", "execve"):
        patches.wrap(os, name, wrap)
