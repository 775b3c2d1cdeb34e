"""On the script's threads, tells a fault of ours from an exception that only surfaced in our code."""

import ctypes
import opcode
import os
import traceback
from contextlib import contextmanager
from types import FrameType
from typing import Iterator, Type

from .frames import OUR_PACKAGES

_CALLED_BY_US = (*OUR_PACKAGES, "mxnet", "numpy", "msgspec", "prometheus_client", "psutil", "pynvml")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_RAISE = opcode.opmap["RAISE_VARARGS"]


def belongs_to_script(error: BaseException) -> bool:
    """A signal handler may raise at any line, and another thread may send an exception to this one."""
    if not isinstance(error, Exception):
        return True
    if isinstance(error, ctypes.ArgumentError):  # ctypes wraps a handler's exception, as it does a wrong argument's
        return "TypeError" not in str(error)
    if any(_is_foreign(frame) for frame, _ in traceback.walk_tb(error.__traceback__)):
        return True
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or last.tb_frame.f_code.co_code[last.tb_lasti] == _RAISE:
        return False
    # What is sent is a class, so it has no message. What Python raises by itself has one, and is of a known kind.
    known = type(error).__module__.split(".")[0] in (
        "builtins",
        "io",
        "socket",
        "ssl",
        "json",
        "struct",
        *_CALLED_BY_US,
    )
    return not (known and (error.args or isinstance(error, (StopIteration, MemoryError))))


def _is_foreign(frame: FrameType) -> bool:
    path = frame.f_code.co_filename
    standard = path.startswith("<frozen ") or (path.startswith(_STANDARD_LIBRARY) and "-packages" not in path)
    importing = frame.f_code.co_name == "<module>"  # no handler is that, and a broken dependency is our fault
    return not (standard or importing) and str(frame.f_globals.get("__name__")).split(".")[0] not in _CALLED_BY_US


def ours(error: Exception) -> Exception:
    """For a hook's `except`: gives back a fault of ours, and raises anything else again."""
    if belongs_to_script(error):
        raise error
    return error


@contextmanager
def suppress_ours(kind: Type[Exception] = Exception) -> Iterator[None]:
    """`contextlib.suppress` would also drop the TimeoutError of the script's alarm."""
    try:
        yield
    except kind as error:
        ours(error)
