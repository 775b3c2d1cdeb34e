"""Tells a signal that went to our whole process group, as Ctrl-C does, from one that went to us alone.

The signal itself does not say. So a further process sits in the group, and is asked whether it got one too.
"""

import os
import select
import subprocess
import sys
from contextlib import suppress
from typing import Optional

# It inherits our blocked signals, and ends with our end of the pipe. It forgets a signal that we do not ask about.
# Its names are neither ours nor the job's, so that `pkill` does not find it.
_PROGRAM = """
import os, select, _signal
try:
    os.write(os.open("/proc/self/comm", os.O_WRONLY), b"signal-witness")
except OSError:
    pass
unasked = set()
while True:
    if not select.select([0], [], [], 0.25)[0]:
        unasked and _signal.sigtimedwait(unasked, 0)
        unasked = _signal.sigpending()
        continue
    number = os.read(0, 1)
    if not number:
        break
    seconds = 0.02 if number[0] in (1, 2, 3, 15) else 0.001  # a supervisor may end its processes one by one
    os.write(1, b"y" if _signal.sigtimedwait(number, seconds) else b"n")
    unasked.discard(number[0])
"""
_PATIENCE_SECONDS = 2.0


class Witness:
    def __init__(self) -> None:
        self._process: Optional["subprocess.Popen[bytes]"] = None
        with suppress(OSError):
            self._process = subprocess.Popen(
                ["signal-witness", "-S", "-c", _PROGRAM],
                executable=sys.executable,
                env={**os.environ, "PYTHONHOME": f"{sys.base_prefix}:{sys.base_exec_prefix}"},
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )

    def got(self, number: int) -> bool:
        """False if it cannot say: a signal that comes twice does less harm than one that never comes."""
        process = self._process
        if process and process.stdin and process.stdout:
            with suppress(OSError):
                process.stdin.write(bytes([number]))
                if select.select([process.stdout], [], [], _PATIENCE_SECONDS)[0]:
                    return process.stdout.read(1) == b"y"
            self.close()
        return False

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()
