"""Records backward passes, `record()` blocks, and the moments at which results are read."""

from __future__ import annotations

import threading
import time
from typing import Any, Callable

from ..patches import Function, Patches
from .recorder import VALUES_READ, WAITED_FOR, Recorder
from .spans import Backward, Read


def install(mx: Any, patches: Patches, recorder: Recorder) -> None:
    thread = recorder.thread

    def wrap_backward(original: Function) -> Function:
        def backward(*arguments: Any, **named: Any) -> Any:
            start = time.perf_counter()
            if recorder.passes:
                recorder.guarded(recorder.passes.begin_backward, recorder.phase)
            result = original(*arguments, **named)
            recorder.guarded(end_backward, start)
            return result

        return backward

    def end_backward(start: float) -> None:
        recorder.add(Backward(threading.get_ident(), start, time.perf_counter()))
        if recorder.passes:
            recorder.passes.end_backward(recorder.phase)

    def wrap_scope(original: Function) -> Function:
        def enter(scope: Any) -> Any:
            result = original(scope)
            if scope._enter_is_record and not scope._prev_is_record:
                thread.scope = next(recorder.numbers)
                if recorder.passes and not thread.in_network:
                    recorder.guarded(recorder.passes.begin_recording, recorder.phase, bool(scope._enter_train_mode))
            return result

        return enter

    def reading(level: int) -> Callable[[Function], Function]:
        def wrap(original: Function) -> Function:
            def read(*arguments: Any, **named: Any) -> Any:
                inference = thread.inference
                recorder.reads += 1
                if (recorder.read >= level and not inference) or thread.in_network or thread.loading:
                    return original(*arguments, **named)
                start = time.perf_counter()
                result = original(*arguments, **named)
                if inference and arguments and inference.note_wait(arguments[0], start):
                    thread.inference = None
                if recorder.read < level:
                    recorder.read = level
                    span = Read(threading.get_ident(), start, time.perf_counter(), values=level == VALUES_READ)
                    recorder.guarded(recorder.add, span)
                return result

            return read

        return wrap

    def wrap_optimizer(original: Function) -> Function:
        def construct(*arguments: Any, **named: Any) -> None:
            recorder.has_optimizer = True
            original(*arguments, **named)

        return construct

    patches.wrap(mx.optimizer.Optimizer, "__init__", wrap_optimizer)
    # These two are wrapped where they reach the library, since scripts import them by name.
    patches.wrap(mx.base._LIB, "MXAutogradBackwardEx", wrap_backward)
    patches.wrap(mx.base._LIB, "MXNDArrayWaitAll", reading(WAITED_FOR))
    patches.wrap(mx.executor.Executor, "backward", wrap_backward)
    patches.wrap(mx.autograd._RecordingStateScope, "__enter__", wrap_scope)
    patches.wrap(mx.nd.NDArray, "wait_to_read", reading(WAITED_FOR))
    patches.wrap(mx.nd.NDArray, "asnumpy", reading(VALUES_READ))
