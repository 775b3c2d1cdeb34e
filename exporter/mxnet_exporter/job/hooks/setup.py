"""The loading, binding and compiling of a network, which a script should do only once."""

import sys
from time import monotonic
from typing import Any

from ..frames import caller_of, frame_of
from ..recorder import Recorder
from .patches import Function, Wrap

LOADED, BOUND, COMPILED, RESHAPED, FILLED, BUCKETED = "loaded", "bound", "compiled", "reshaped", "filled", "bucketed"


def setup(recorder: Recorder, what: str) -> Wrap:
    """Only the outermost counts."""

    def wrap(original: Function) -> Function:
        def set_up(*arguments: Any, **named: Any) -> Any:
            thread, start = recorder.local.thread, monotonic()
            if thread.sets_up or not recorder.part.on:
                return original(*arguments, **named)
            try:
                thread.sets_up = True
                result = original(*arguments, **named)
            finally:
                thread.sets_up = False
            try:
                if what != BUCKETED:  # each bucket is bound only once
                    recorder.note(("setup", what, (frame_of(caller_of(sys._getframe())),)), start, monotonic())
            except Exception as error:
                recorder.failed(error)
            return result

        return set_up

    return wrap
