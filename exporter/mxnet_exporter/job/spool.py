"""Finds the runs in a spool, and keeps it bounded while it has no reader."""

import ctypes
import os
import shutil
from contextlib import suppress
from typing import Any, Dict, List

from . import layout
from .faults import suppress_ours
from .files import identity_of, is_held, is_locked, open_regular, read_json
from .tape import status_of

READER_LOCK = "sidecar.lock"

_REMOVED_PREFIX = "removed-"  # an empty directory, whose name ends with the number of runs that no reader got
_MOST_ENDED_RUNS, _MOST_ENDED_BYTES = 256, 256e6
_TRIES = 10
_PUNCH_HOLE, _HOLE = 3, bytes(1 << 15)


def runs_in(spool: str) -> List[str]:
    with os.scandir(spool) as entries:
        return sorted(
            e.path for e in entries if e.name.startswith(layout.RUN_PREFIX) and e.is_dir(follow_symlinks=False)
        )


def requests_of(run: str) -> str:
    """They lie beside a run's directory, in which a sidecar that is another user cannot write."""
    spool, name = os.path.split(run)
    return os.path.join(spool, layout.REQUESTS_PREFIX + name[len(layout.RUN_PREFIX) :])


def has_gone(tape: int, status: Dict[str, Any]) -> bool:
    """On an overlay file system a mapping does not keep a lock, so we look for the process too."""
    return not is_held(tape) and identity_of(status.get("process", 0)) != status.get("identity", "")


def has_ended(run: str) -> bool:
    """True only when that is certain."""
    with suppress(OSError), open(open_regular(os.path.join(run, layout.TAPE)), "rb", 0) as file:
        return has_gone(file.fileno(), status_of(run))
    return is_locked(os.path.join(run, "alive")) is False  # of format 1


def runs_removed_from(spool: str) -> int:
    counts = (name[len(_REMOVED_PREFIX) :] for name in os.listdir(spool) if name.startswith(_REMOVED_PREFIX))
    return max((int(count) for count in counts if count.isdecimal()), default=0)


def clear_away(spool: str) -> None:
    """The runs that their reader is done with. With no reader, the oldest ended ones, past the limits."""
    with suppress_ours(OSError):
        runs = runs_in(spool)
        for run in runs:
            if read_json(requests_of(run)).get("is_spent"):
                shutil.rmtree(run, ignore_errors=True)
        if len(runs) > 1 and not is_locked(os.path.join(spool, READER_LOCK)):
            size = 0
            for count, run in enumerate(sorted(filter(has_ended, runs), key=os.path.getmtime, reverse=True)):
                size += _shrink(run)
                if count and (count >= _MOST_ENDED_RUNS or size > _MOST_ENDED_BYTES):
                    _give_up(spool, run)


def _shrink(run: str) -> int:
    """Frees the room that its tape reserved and never used, which changes no byte. Returns what the run still takes."""
    with suppress_ours(OSError), open(open_regular(os.path.join(run, layout.TAPE), os.O_RDWR), "rb", 0) as file:
        about, allocate = os.fstat(file.fileno()), ctypes.CDLL(None).fallocate64
        for at in range(0, about.st_size if 512 * about.st_blocks >= about.st_size else 0, len(_HOLE)):
            if file.read(len(_HOLE)) == _HOLE:
                allocate(file.fileno(), _PUNCH_HOLE, ctypes.c_int64(at), ctypes.c_int64(len(_HOLE)))
    return sum(512 * os.lstat(os.path.join(run, name)).st_blocks for name in os.listdir(run))


def _give_up(spool: str, run: str) -> None:
    """Several processes may do this at once, and each rename succeeds for only one."""
    hidden, counter = os.path.join(spool, f".{os.path.basename(run)}"), os.path.join(spool, _REMOVED_PREFIX)
    os.rename(run, hidden)
    shutil.rmtree(hidden, ignore_errors=True)
    for _ in range(_TRIES):
        count = runs_removed_from(spool)
        with suppress(FileExistsError, FileNotFoundError):
            return os.rename(f"{counter}{count}", f"{counter}{count + 1}") if count else os.mkdir(f"{counter}1", 0o700)
