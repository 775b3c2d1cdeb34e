"""The threads of a reader. One may be inside the job, so none of them takes a signal."""

import _thread
import threading
from typing import Any, Callable

from .job.threads import as_ours, patcher, signals_blocked


def start_thread(name: str, work: Callable[..., object], *arguments: Any) -> threading.Thread:
    never_free = _thread.allocate_lock()
    never_free.acquire()

    def run() -> None:
        with as_ours():
            try:
                work(*arguments)
            finally:
                if patcher():  # a thread from before the patching cannot end without a traceback
                    never_free.acquire()

    thread = threading.Thread(target=run, name=f"mxnet-exporter-{name}", daemon=True)
    try:
        with signals_blocked():
            thread.start()
    except RuntimeError as error:
        if "new thread" not in str(error):
            raise
        raise RuntimeError(*error.args) from None  # without the frames of a library that wraps threads, it is ours
    return thread
