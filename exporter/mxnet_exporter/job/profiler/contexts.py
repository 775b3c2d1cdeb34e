"""What exists before we attach, and CPU contexts that the profiler has no slot for."""

import ctypes
import gc
import re
import sys
import threading
import time
from typing import Any, Callable, Dict, NamedTuple

from ..faults import suppress_ours
from ..frames import stacks_of
from ..hooks.patches import Function, Patches

_DESTRUCTORS_SECONDS = 1.0
_CPU = 1
_AS_TEXT = re.compile(r"cpu\((\d+)\)")


class Existing(NamedTuple):
    arrays: bool = False
    highest_cpu: int = 0


def find_existing(mx: Any) -> Existing:
    """One pass over the heap: nothing else tells whether arrays were allocated before we came."""
    array_type, context_type = mx.nd.NDArray, type(mx.cpu())
    arrays, highest, items = False, 0, gc.get_objects()
    _let_destructors_finish()
    for item in items:
        kind = type(item)
        if issubclass(kind, (array_type, context_type)) and not _is_finalized(item):
            arrays |= kind is not context_type
            with suppress_ours():  # an array that was never filled
                context = item if kind is context_type else item.context
                highest = max(highest, context.device_id * (context.device_typeid == _CPU))
    return Existing(arrays, highest)


def _let_destructors_finish() -> None:
    """An array that another thread is just freeing is still on the heap, and reading it would crash."""
    busy, deadline = None, time.monotonic() + _DESTRUCTORS_SECONDS
    while busy != set() and time.monotonic() < deadline:
        time.sleep(0.0005 * bool(busy))
        now = {thread for thread, stack in stacks_of().items() if any(one.code.co_name == "__del__" for one in stack)}
        busy = (now if busy is None else busy & now) - {threading.get_ident()}


def _is_finalized(item: object) -> bool:
    if sys.version_info >= (3, 9):
        return gc.is_finalized(item)
    words_before = 1 if sys.version_info >= (3, 8) else (sys.getsizeof(()) - ().__sizeof__()) // 8 - 2
    return bool(ctypes.c_size_t.from_address(id(item) - 8 * words_before).value & 1)  # the same flag


def watch_cpu_contexts(mx: Any, patches: Patches, slots: int, on_beyond: Callable[[int], None]) -> None:
    """An operator on a CPU past the slots aborts the process, so we must step aside before it runs."""

    def check(context: Any) -> None:
        fields = vars(context)
        if fields.get("device_typeid") == _CPU and fields.get("device_id", 0) >= slots:
            on_beyond(fields["device_id"])

    class DeviceId:
        """Without `__get__`, reading the number costs nothing."""

        def __set__(self, context: Any, number: int) -> None:
            context.__dict__["device_id"] = number
            if number:
                check(context)

    def unpickle(context: Any, state: Dict[str, Any]) -> None:
        vars(context).update(state)
        check(context)

    def wrap_operator(original: Function) -> Function:
        def create(*arguments: Any, **named: Any) -> Any:
            for text in (*arguments, named.get("ctx")):
                given = _AS_TEXT.fullmatch(text) if isinstance(text, str) else None
                if given and int(given[1]) >= slots:
                    on_beyond(int(given[1]))
            return original(*arguments, **named)

        return create

    patches.set(type(mx.cpu()), "device_id", DeviceId())
    patches.set(type(mx.cpu()), "__setstate__", unpickle)
    for namespace in (mx.nd, mx.nd.op, mx.nd._internal):
        for name, function in list(vars(namespace).items()):
            code = getattr(function, "__code__", None)
            if code and code.co_filename == "<string>" and "ctx" in code.co_varnames:  # an operator, as generated
                patches.wrap(namespace, name, wrap_operator)
