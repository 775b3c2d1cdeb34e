"""Where a recording goes, and how its reader answers."""

import json
import os
import shutil
import stat
import time
from typing import Any, Callable, Dict

from . import layout
from .faults import suppress_ours
from .files import mode_in, read_json, write_atomically
from .process import largest_file
from .spool import clear_away
from .tape import Tape

_PATIENCE_SECONDS = 0.5  # for the driver's figures


class Destination:
    """As it stands, the tape stays in this process's memory."""

    directory = ""
    mode = 0o600

    def room(self) -> float:
        return float("inf")

    def open(self, tape: Tape, with_totals: bool, run: str, describe: Callable[[], None]) -> None:
        tape.begin_in_memory()
        describe()

    def requests(self) -> Dict[str, Any]:
        return {}

    def after_tick(self) -> None:
        pass

    def ask_for_gpus(self, cuda: Any) -> Any:
        """Their readings, at this moment."""

    def trace_directory(self) -> str:
        return self.directory


class Spool(Destination):
    """We never make the spool itself: if it has gone, so has its reader."""

    def __init__(self, path: str, is_private: bool = False) -> None:
        self._path, self._is_private, self._requests = path, is_private, ""

    def room(self) -> float:
        """The rest of its disk is the script's."""
        return min(shutil.disk_usage(self._path).free / 2, largest_file())

    def open(self, tape: Tape, with_totals: bool, run: str, describe: Callable[[], None]) -> None:
        """No one may see the directory before the tape is locked, and says whose it is."""
        clear_away(self._path)
        self.mode, staging = 0o600 if self._is_private else mode_in(self._path), os.path.join(self._path, f".{run}")
        self.directory = os.path.join(self._path, layout.RUN_PREFIX + run)
        self._requests = os.path.join(self._path, layout.REQUESTS_PREFIX + run)
        os.mkdir(staging, self.mode | (self.mode & 0o444) >> 2)
        try:
            tape.begin_in_file(staging, self.directory, self.mode, with_totals)
            describe()
            os.rename(staging, self.directory)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def requests(self) -> Dict[str, Any]:
        """Only their sound numbers, since another user may have written them."""
        given = read_json(self._requests).items()
        return {name: value for name, value in given if isinstance(value, (int, float)) and 0 <= value < 1e18}

    def ask_for_gpus(self, cuda: Any) -> Any:
        asked = time.monotonic()
        with suppress_ours(OSError):
            question = json.dumps({"asked": asked, "cuda": cuda}).encode()
            write_atomically(os.path.join(self.directory, layout.QUESTION), question, self.mode)
            while time.monotonic() < asked + _PATIENCE_SECONDS:
                time.sleep(0.01)
                answer = read_json(os.path.join(self.directory, layout.ANSWER))
                if answer.get("asked") == asked:
                    return answer.get("gpus")
        return None

    def trace_directory(self) -> str:
        if not stat.S_ISDIR(os.lstat(self.directory).st_mode):
            raise OSError(f"{self.directory} is no longer a directory")
        return self.directory
