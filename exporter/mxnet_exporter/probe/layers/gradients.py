"""Tells apart the gradient calls of an imperative backward pass, which offers no hook.

A gate holds the weights' gradients while the pass is queued. Then one mark is queued behind each
gradient and the gate opens, so the marks run in the order in which the gradients were written.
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
def ordered_gradients(recording: Recording, marks: Marks, gradients: Mapping[int, Any]) -> Iterator[_Gate]:
    global _gate
    gate = _gate = _Gate()
    try:
        with recording.guard():
            marks.push(OWN_PREFIX + "gate", (), list(gradients.values()), _HOLD)
        yield gate
        with recording.guard():
            for node, gradient in gradients.items():
                marks.push(f"{GRADIENT_MARK}{node}", [gradient])
    finally:
        gate.opened.set()
    recording.settle(list(gradients.values()))  # no Python code may be left on an engine thread when the step goes on
