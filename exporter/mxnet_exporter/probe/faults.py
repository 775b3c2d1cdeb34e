"""Tells a fault in a hook of ours from an exception that only surfaced there, and is the script's."""

from __future__ import annotations

import ctypes
import opcode
import os
import traceback
from types import FrameType

_CALLED_BY_HOOKS = ("mxnet_exporter", "mxnet", "numpy")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_RAISE = opcode.opmap["RAISE_VARARGS"]


def belongs_to_script(error: BaseException) -> bool:
    """A signal handler may raise at any line, and another thread may send an exception to this one."""
    if not isinstance(error, Exception) or isinstance(error, ctypes.ArgumentError):  # ctypes wraps a handler's
        return True
    if any(_is_foreign(frame) for frame, _ in traceback.walk_tb(error.__traceback__)):
        return True
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or last.tb_frame.f_code.co_code[last.tb_lasti] == _RAISE:
        return False
    # What is sent is a class, so it has no message. What Python raises by itself has one, and is built in.
    return type(error).__module__ != "builtins" or not (error.args or isinstance(error, (StopIteration, MemoryError)))


def _is_foreign(frame: FrameType) -> bool:
    path = frame.f_code.co_filename
    standard = path.startswith("<frozen ") or (path.startswith(_STANDARD_LIBRARY) and "-packages" not in path)
    return not standard and str(frame.f_globals.get("__name__")).split(".")[0] not in _CALLED_BY_HOOKS


def ours(error: Exception) -> Exception:
    """For a hook's `except`: gives back a fault of ours, and raises anything else again."""
    if belongs_to_script(error):
        raise error
    return error
