"""Backward passes, `record()` blocks, and the moments at which results are read."""

import sys
from math import isfinite
from time import monotonic
from typing import Any, Optional

from ..frames import caller_of, frame_of
from ..native import REASON
from ..recorder import BACKWARD, FORWARD, UPDATE, VALUES_READ, Recorder
from .copies import RESULTS, Reasons
from .patches import Function, Wrap

_MOST_LINES = 64


def backward(recorder: Recorder) -> Wrap:
    local, part = recorder.local, recorder.part

    def wrap(original: Function) -> Function:
        def backward(*arguments: Any, **named: Any) -> Any:
            if not part.on:
                return original(*arguments, **named)
            start, thread, phase = monotonic(), local.thread, recorder.phase
            try:
                recorder.begin_work(thread, (BACKWARD, phase, None, True, True))
            except Exception as error:
                recorder.failed(error)
            result = original(*arguments, **named)
            try:
                recorder.note(("backward", thread.id, phase), start, monotonic())
                recorder.begin_pass(thread, (UPDATE, phase, None, True, True))  # what follows, such as clipping
            except Exception as error:
                recorder.failed(error)
            return result

        return backward

    return wrap


def scope(recorder: Recorder) -> Wrap:
    local, part = recorder.local, recorder.part

    def wrap(original: Function) -> Function:
        def enter(scope: Any) -> Any:
            result = original(scope)
            if scope._enter_is_record and not scope._prev_is_record and part.on:
                try:
                    thread = local.thread
                    thread.opens_scope, recorder.scopes = True, recorder.scopes + 1
                    if not thread.in_network:
                        recorder.begin_pass(thread, (FORWARD, recorder.phase, "", True, bool(scope._enter_train_mode)))
                except Exception as error:
                    recorder.failed(error)
            return result

        return enter

    return wrap


def read(recorder: Recorder, level: int, reasons: Optional[Reasons]) -> Wrap:
    """Only the first wait after a pass is noted, and that for the outputs of an inference."""
    local, part, values = recorder.local, recorder.part, level == VALUES_READ

    def wrap(original: Function) -> Function:
        def read(*arguments: Any, **named: Any) -> Any:
            thread, start = local.thread, monotonic()
            recorder.reads += 1
            try:
                if reasons:
                    thread.words[REASON] = reasons.asked_for(RESULTS, sys._getframe(1))
                result = original(*arguments, **named)
            finally:
                thread.words[REASON] = 0
            if (recorder.read < level or thread.awaited) and part.on and not (thread.in_network or thread.loading):
                try:
                    handle = getattr(arguments[0], "handle", None) if arguments and thread.awaited else None
                    is_first, is_awaited = recorder.read < level, handle in thread.awaited
                    if is_awaited:
                        thread.awaited = ()
                    if is_first:
                        recorder.read = level
                    if is_first or is_awaited:
                        facts = "read", thread.id, recorder.phase, values, is_first, is_awaited
                        recorder.note(facts, start, monotonic())
                except Exception as error:
                    recorder.failed(error)
            try:
                if values and result.size == 1 and result.dtype.kind == "f" and part.on and not thread.loading:
                    is_finite = isfinite(result.item())
                    if not is_finite or recorder.not_finite:
                        _note_scalar(recorder, is_finite)
            except Exception as error:
                recorder.failed(error)
            return result

        return read

    return wrap


def _note_scalar(recorder: Recorder, is_finite: bool) -> None:
    """Each that is not finite, and the first finite one that its line reads afterwards. The value is not kept."""
    frame, lines = frame_of(caller_of(sys._getframe())), recorder.not_finite
    if frame in lines or (not is_finite and len(lines) < _MOST_LINES):
        (lines.discard if is_finite else lines.add)(frame)
        recorder.note_now("scalar", is_finite, (frame,))
