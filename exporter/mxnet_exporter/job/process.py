"""What only the process itself can say of its place among others."""

import ctypes
import os
import socket
import sys
from contextlib import suppress
from types import CodeType
from typing import Any, List, Optional, Set, Tuple

from . import launcher
from .faults import suppress_ours
from .frames import stack_of

OWN_SOCKETS: Set[int] = set()  # those of a reader in this process

_LIBC = ctypes.PyDLL(None)  # keeps the GIL, which costs less than to take it back after each call
_MOST_DESCRIPTORS, _MOST_WORKERS = 256, 256
_FIRST_CLIENT_PORT = 32768

_OF_THE_PROCESS, _OF_THE_THREAD, _PEAK_KILOBYTES, _SLEEPS, _FILE_SIZE, _OPEN_FILES = 0, 1, 4, 16, 1, 7
_Usage, _getrusage = ctypes.c_long * 18, _LIBC.getrusage


def _usage(whose: int, place: int) -> int:
    """Not through the module `resource`, since a script may have its own of that name."""
    usage = _Usage()
    _getrusage(whose, usage)
    return int(usage[place])


def _limit(resource: int) -> int:
    limits = (ctypes.c_ulong * 2)()
    _LIBC.getrlimit(resource, limits)
    return int(limits[0])


def largest_file() -> int:
    """As `ulimit -f` sets it."""
    return _limit(_FILE_SIZE)


def full_descriptors() -> Optional[Tuple[int, str]]:
    """If nearly all are taken: their limit, and what most of them hold. The lowest free number is taken first."""
    limit = _limit(_OPEN_FILES)
    if not (_held_by(limit * 19 // 20) or _held_by(limit * 19 // 20 - 1)):
        return None
    kinds = [_held_by(limit * at // 32) for at in range(32)]
    return (limit, max(kinds, key=kinds.count)) if kinds.count("") < 4 else None


def _held_by(descriptor: int) -> str:
    with suppress_ours(OSError):
        path = os.readlink(f"/proc/self/fd/{descriptor}")
        return "arrays" if path.startswith("/dev/shm/mx_") else "files" if path[0] == "/" else "sockets or pipes"
    return ""


def peak_kilobytes() -> int:
    return _usage(_OF_THE_PROCESS, _PEAK_KILOBYTES)


def kernel_work() -> Tuple[float, int]:
    """Its seconds, and the minor page faults."""
    usage = _Usage()
    _getrusage(_OF_THE_PROCESS, usage)
    return usage[2] + usage[3] / 1e6, usage[8]


def sleeps_of_this_thread() -> int:
    return _usage(_OF_THE_THREAD, _SLEEPS)


def listens() -> bool:
    """Whether the script takes connections, other than as a notebook's kernel or a rank of a distributed job does."""
    if "ipykernel" in sys.modules or launcher.is_distributed(os.environ):
        return False
    with suppress(OSError):
        numbers = map(int, os.listdir("/proc/self/fd")[3:_MOST_DESCRIPTORS])
        return any(_is_servers_end(number) and number not in OWN_SOCKETS for number in numbers)
    return False


def _is_servers_end(number: int) -> bool:
    """A listening socket, or a connection that came to one: a server's worker may have only that."""

    def option(name: int) -> int:
        value = ctypes.c_int()
        _LIBC.getsockopt(number, socket.SOL_SOCKET, name, ctypes.byref(value), ctypes.byref(ctypes.c_uint(4)))
        return value.value

    if option(socket.SO_TYPE) != socket.SOCK_STREAM:
        return False
    address = ctypes.create_string_buffer(128)
    _LIBC.getsockname(number, address, ctypes.byref(ctypes.c_uint(len(address))))
    port_or_path = int.from_bytes(address.raw[2:4], "big")
    is_named = option(socket.SO_DOMAIN) == socket.AF_UNIX or port_or_path < _FIRST_CLIENT_PORT
    return bool(option(socket.SO_ACCEPTCONN) or (port_or_path and is_named))


def ipython() -> Any:
    """Its shell, if one runs. Not by `get_ipython()`, which imports, and so can make the script's own import fail."""
    return getattr(
        getattr(sys.modules.get("IPython.core.interactiveshell"), "InteractiveShell", None), "_instance", None
    )


def has_prompt() -> bool:
    return bool(ipython() or hasattr(sys, "ps1"))


def latest_input() -> object:
    """On the main thread, something that differs for each cell or statement that is typed."""
    shell, frame = ipython(), sys._getframe()
    while not shell and frame.f_back and not _is_typed(frame.f_code):
        frame = frame.f_back
    return shell.execution_count if shell else frame.f_code


def _is_typed(code: CodeType) -> bool:
    return code.co_name == "<module>" and code.co_filename.startswith(("<stdin", "<console>", "<python-input"))


def as_multiprocessing_has_it() -> Any:
    """Not by `current_process()`, which fails while another thread is importing its module."""
    return getattr(sys.modules.get("multiprocessing.process"), "_current_process", None)


def is_multiprocessing_child() -> bool:
    process = as_multiprocessing_has_it()
    return bool(process and (process.name != "MainProcess" or getattr(process, "_inheriting", False)))


def has_loaded_mxnet(process: int) -> bool:
    with suppress(OSError), open(f"/proc/{process}/maps", "rb") as file:
        return b"/libmxnet" in file.read()
    return False


def is_loader_worker() -> bool:
    """Whether a DataLoader has forked this process, or has given it its data set."""
    if getattr(sys.modules.get("mxnet.gluon.data.dataloader"), "_worker_dataset", None) is not None:
        return True
    stack = stack_of(sys._getframe())
    return any(one.module == "mxnet.gluon.data.dataloader" and one.code.co_name == "worker_loop_v1" for one in stack)


def _children() -> List[Any]:
    """psutil would scan every process on the host, and active_children() would reap the script's."""
    children = list(getattr(sys.modules.get("multiprocessing.process"), "_children", ()))
    return [popen for popen in (child._popen for child in children) if popen]


def workers() -> List[int]:
    return sorted(popen.pid for popen in _children())[:_MOST_WORKERS]


def poll_workers() -> None:
    """At the end, when multiprocessing is about to do the same. A worker's death may be what the script failed of."""
    for popen in _children():
        popen.poll()
