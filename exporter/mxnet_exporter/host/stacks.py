"""The stacks of processes that cannot give their own, as py-spy reads them. It does not stop them to do so."""

import json
import os
import shutil
import subprocess
import sys
import time
from typing import Any, Dict, Sequence

from ..job.masking import masked

_PATIENCE_SECONDS = 5.0
_MOST_CHARACTERS = 20_000
_FORBIDDEN = "reading it is forbidden. Allow ptrace, in a container with the capability SYS_PTRACE"


def py_spy() -> str:
    """It is installed with us, which may be off the PATH."""
    beside = (os.path.dirname(sys.executable), os.path.dirname(os.path.abspath(sys.argv[0] if sys.argv else ".")))
    return shutil.which("py-spy", path=os.pathsep.join((*beside, os.environ.get("PATH", "")))) or ""


def stacks_of(processes: Sequence[int]) -> Dict[int, Dict[str, str]]:
    """For each, the `text` in the form that faulthandler writes, or else an `obstacle`."""
    program, deadline = py_spy(), time.monotonic() + _PATIENCE_SECONDS
    # A fork would wait for the engine of the process that makes it.
    if not program or ("mxnet" in sys.modules and not getattr(subprocess, "_USE_POSIX_SPAWN", False)):
        obstacle = "py-spy cannot be started from inside the job here. Use watch" if program else "py-spy is missing"
        return {process: {"obstacle": obstacle} for process in processes}
    command = program, "dump", "--json", "--nonblocking", "--full-filenames", "--pid"
    pipes: Dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    spies = {process: subprocess.Popen([*command, str(process)], close_fds=False, **pipes) for process in processes}
    return {process: _answer(process, spy, deadline) for process, spy in spies.items()}


def _answer(process: int, spy: "subprocess.Popen[bytes]", deadline: float) -> Dict[str, str]:
    try:
        output, errors = spy.communicate(timeout=max(deadline - time.monotonic(), 0.1))
    except subprocess.TimeoutExpired:
        spy.kill()
        spy.communicate()
        return {"obstacle": "py-spy did not answer"}
    try:
        threads = json.loads(output)
    except ValueError:
        said = (errors or output).decode(errors="replace").strip().partition("\n")[0]
        return {"obstacle": _FORBIDDEN if _is_forbidden(process) else f"py-spy failed ({masked(said)[:200]})"}
    threads.sort(key=lambda thread: not thread.get("owns_gil"))
    return {"text": masked("\n".join(map(_text, threads)))[:_MOST_CHARACTERS]}


def _is_forbidden(process: int) -> bool:
    try:
        os.close(os.open(f"/proc/{process}/mem", os.O_RDONLY))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _text(thread: Dict[str, Any]) -> str:
    name = thread.get("thread_name") or hex(thread["thread_id"])
    lines = (f'  File "{one["filename"]}", line {one["line"]} in {one["name"]}\n' for one in thread["frames"])
    return (
        f"{'Current thread' if thread.get('owns_gil') else 'Thread'} {name} (most recent call first):\n{''.join(lines)}"
    )
