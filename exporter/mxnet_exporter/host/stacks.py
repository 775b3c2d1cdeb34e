"""The stacks of processes that cannot give their own, as py-spy reads them. It does not stop them to do so."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from typing import Any, Dict, List, Optional, Sequence, Tuple

from ..job.masking import masked

_PATIENCE_SECONDS = 5.0
_MOST_CHARACTERS = 20_000
_SAMPLED_SECONDS, _SAMPLES_A_SECOND, _MOST_STACKS = 2, 100, 60
_SAMPLED_FRAME = re.compile(r"([^;. ]+) \(([^;]*):(\d+)\)(?=;| \d+$)")  # a function, without its class
_HELPING = re.compile(r"/mxnet/operator\.py|_worker_fn|prefetch_func")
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


class Sampling:
    """A few seconds of the stacks of a process and its children. The GIL has no say in when they are taken."""

    def __init__(self, process: int) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        options = f"--nonblocking --idle --subprocesses --full-filenames -f raw -o /dev/fd/{self._file.fileno()}"
        command = f"record {options} -d {_SAMPLED_SECONDS} -r {_SAMPLES_A_SECOND} --pid {process}".split()
        quiet: Dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self._spy = subprocess.Popen([py_spy(), *command], pass_fds=[self._file.fileno()], **quiet)

    def result(self) -> Optional[List[Tuple[int, str]]]:
        """Once it has ended: how often each stack of a helper was seen, and its text."""
        if self._spy.poll() is None:
            return None
        counts: "Counter[str]" = Counter()
        with self._file:
            for line in filter(_HELPING.search, self._file.read().decode(errors="replace").splitlines()):
                frames, count = _SAMPLED_FRAME.findall(line)[::-1], line.rpartition(" ")[2]
                outermost = max((at for at, frame in enumerate(frames) if _HELPING.search(" ".join(frame))), default=0)
                lines = (f'  File "{file}", line {at} in {name}\n' for name, file, at in frames[: outermost + 1])
                counts["".join(lines)] += int(count) if count.isdigit() else 0
        return [(count, masked(text[:_MOST_CHARACTERS])) for text, count in counts.most_common(_MOST_STACKS)]

    def close(self) -> None:
        self._spy.kill()
        self._spy.wait()
        self._file.close()
