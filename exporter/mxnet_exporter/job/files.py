"""Who may read a spool's files, and how they are made. Others may be able to write beside them."""

import fcntl
import json
import os
import stat
from contextlib import suppress
from typing import Any, Dict, Optional

from .faults import ours

_LARGEST_JSON_BYTES = 1_000_000


def mode_in(spool: str) -> int:
    """Whoever may write the spool may be its sidecar, and nobody else may read. The umask still applies."""
    about = os.stat(spool)
    is_our_group = about.st_mode & stat.S_ISGID or about.st_gid == os.getegid()
    if about.st_mode & stat.S_IWOTH:
        return 0o644
    return 0o640 if about.st_mode & stat.S_IWGRP and is_our_group else 0o600


def open_regular(path: str, flags: int = os.O_RDONLY) -> int:
    """Neither a link, nor a pipe that would hold us up."""
    file = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(file).st_mode):
        os.close(file)
        raise OSError(f"{path} is no plain file")
    return file


def read_json(path: str) -> Dict[str, Any]:
    """Empty if it is not there, or not whole."""
    try:
        with open(open_regular(path), "rb", 0) as file:
            found = json.loads(file.read(min(os.fstat(file.fileno()).st_size, _LARGEST_JSON_BYTES)) or b"{}")
    except (OSError, ValueError, RecursionError) as error:
        ours(error)
        return {}
    return found if isinstance(found, dict) else {}


def write_atomically(path: str, data: bytes, mode: int) -> None:
    folder, name = os.path.split(path)
    partial, within = f".{name}-{os.urandom(8).hex()}", os.open(os.path.join(folder, "."), os.O_RDONLY | os.O_DIRECTORY)
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=within), "wb") as file:
            file.write(data)
        os.rename(partial, name, src_dir_fd=within, dst_dir_fd=within)
    except OSError:
        with suppress(OSError):
            os.unlink(partial, dir_fd=within)
        raise
    finally:
        os.close(within)


def is_held(file: int) -> bool:
    """Whether someone else has its lock."""
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(file, fcntl.LOCK_UN)
    return False


def is_locked(path: str) -> Optional[bool]:
    """None if there is no telling."""
    try:
        with open(open_regular(path), "rb", 0) as file:
            return is_held(file.fileno())
    except OSError as error:
        ours(error)
        return None


def identity_of(process: int) -> Optional[str]:
    """It differs for any other process that has this number: later, in another container or on another host."""
    with suppress(OSError), open(f"/proc/{process}/stat", "rb") as file:
        facts = file.read().rpartition(b") ")[2].split()
        if len(facts) > 19 and (facts[0] != b"Z" or facts[17] != b"1"):  # a zombie has no other thread left
            return f"{boot_id()} {os.readlink('/proc/self/ns/pid')} {int(facts[19])}"
    return None


def boot_id() -> str:
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
    return ""
