"""Tells apart the gradient calls of an imperative backward pass, which offers no hook.

A gate holds the weights' gradients while the pass is queued. Then one mark is queued behind each
gradient and the gate opens, so the marks run in the order in which the gradients were written.

A node without weights is marked through its output, if its gradient call reads that: the call is the
output's last reader, so a mark that claims to write the output runs right after it.
"""

from __future__ import annotations

import ctypes
import threading
from contextlib import contextmanager
from typing import Any, Iterator, Mapping

from ...window import GRADIENT_MARK, OWN_PREFIX
from ..marks import Marks
from .recording import Recording

_LONGEST_HOLD_SECONDS = 0.5  # a pass that itself waits for the engine goes on after this


class _Gate:
    def __init__(self) -> None:
        self.opened = threading.Event()
        self.timed_out = False


_gate = _Gate()


def _hold(_context: int, _argument: int) -> None:
    gate = _gate
    gate.timed_out = not gate.opened.wait(_LONGEST_HOLD_SECONDS)


_HOLD = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(_hold)


@contextmanager
def ordered_gradients(
    recording: Recording, marks: Marks, gradients: Mapping[int, Any], outputs: dict[int, Any]
) -> Iterator[_Gate]:
    """Both are by node. `outputs` is emptied before the pass runs, so that each is freed when it would have been."""
    global _gate
    gate = _gate = _Gate()
    held = list(gradients.values())
    if not held:
        outputs.clear()
    try:
        with recording.guard():
            marks.push(OWN_PREFIX + "gate", (), held, _HOLD)
            for node in outputs:  # one by one: an operation spreads an array's error to all that it writes
                marks.push(OWN_PREFIX + "gate", held[:1], [outputs[node]])
        yield gate
        with recording.guard():
            for node, gradient in gradients.items():
                marks.push(f"{GRADIENT_MARK}{node}", [gradient])
            for node in outputs:
                marks.push(f"{GRADIENT_MARK}{node}", (), [outputs[node]])
    finally:
        outputs.clear()
        gate.opened.set()
    recording.settle(held)  # no Python code may be left on an engine thread when the step goes on
