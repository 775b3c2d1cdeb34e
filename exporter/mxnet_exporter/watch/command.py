"""The command's process. It shares our process group, so the terminal and job control treat it as their own."""

import errno
import os
import resource
import shutil
import signal
import subprocess
from contextlib import suppress
from functools import partial
from typing import Callable, Mapping, NoReturn, Optional, Sequence, Set, TypeVar

from ..job.threads import every_signal
from ..log import logger
from .witness import Witness

T = TypeVar("T")
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_OUR_OWN = (
    *(signal.SIGKILL, signal.SIGSTOP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGXCPU, *_IGNORED_BY_PYTHON),
    *(signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP, signal.SIGSYS),
)
_TAKEN = every_signal() - set(_OUR_OWN)
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def become(command: Sequence[str], variables: Mapping[str, str]) -> NoReturn:
    for number in _IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    _launch(command, lambda words: os.execvpe(words[0], list(words), variables))


def _launch(command: Sequence[str], start: Callable[[Sequence[str]], T]) -> T:
    """Fails as a shell does, with status 126 or 127."""
    try:
        try:
            return start(command)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            return start(["/bin/sh", shutil.which(command[0]) or command[0], *command[1:]])  # it has no #! line
    except OSError as error:
        name = command[0]
        fix = f"Put its interpreter first, as in: watch -- {'python' if name.endswith('.py') else 'sh'} {name}"
        logger.error("%s: %s. %s", name, error.strerror, fix if os.path.isfile(name) else "Check the name and PATH.")
        raise SystemExit(127 if error.errno == errno.ENOENT else 126) from None


class Command:
    """Make it before any thread: each must inherit the blocking of the signals that `wait` takes."""

    def __init__(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it came ignored, we would never learn the status
        self._first_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _TAKEN)
        self.process = 0
        self._early: Set[int] = set()
        self._witness: Optional[Witness] = None

    def start(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        early = signal.sigpending()  # these came before there was a command, whoever else they went to
        self._witness = Witness()
        unblock = partial(signal.pthread_sigmask, signal.SIG_SETMASK, self._first_mask)
        child = _launch(command, partial(subprocess.Popen, env=variables, close_fds=False, preexec_fn=unblock))
        self.process, child.returncode = child.pid, 0  # it is ours to reap
        self._early = set(early)
        _let_go_of_streams()

    def wait(self) -> int:
        """Passes signals on until it ends. Returns its status, or the negative number of the signal that ended it."""
        while True:
            number = signal.sigwait(_TAKEN)
            if number != signal.SIGCHLD:
                self._pass_on(number)
            with suppress(ChildProcessError):
                # A container's first process inherits the orphans.
                for ended, status in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
                    if ended == self.process:
                        return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    def _pass_on(self, number: int) -> None:
        went_to_group = self._witness is not None and self._witness.got(number) and number not in self._early
        self._early.discard(number)
        with suppress(OSError):
            if not (went_to_group and os.getpgid(self.process) == os.getpgrp()):
                os.kill(self.process, number)
        if number == signal.SIGTSTP:  # stops us, unless there is no shell that could have us go on
            os.kill(os.getpid(), number)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
            signal.pthread_sigmask(signal.SIG_BLOCK, [number])

    @staticmethod
    def is_interrupted() -> bool:
        """Once it has ended, a signal is meant for us."""
        return not signal.sigpending().isdisjoint(_ENDING)

    def close(self) -> None:
        if self._witness:
            self._witness.close()


def end_as(status: int) -> int:
    """A shell stops a loop only for a child that Ctrl-C really ended. A container's first process survives this."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status


def _let_go_of_streams() -> None:
    """Or the other end of a pipe would not see the command close it. Standard error stays, for our messages."""
    nothing = os.open(os.devnull, os.O_RDWR)
    with suppress(OSError):
        for number in map(int, os.listdir("/proc/self/fd")):
            with suppress(OSError):
                if number != 2 and os.get_inheritable(number):
                    os.dup2(nothing, number)
