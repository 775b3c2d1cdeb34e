"""A script may close every descriptor, and then open files of its own that take the same numbers."""

from __future__ import annotations

import os
import select
import socket
from socket import SocketType  # bound now, before any monkey patching

from .job.faults import ours, suppress_ours
from .job.process import OWN_SOCKETS


def _identity(number: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(number)
    except OSError as error:
        ours(error)
        return None
    return status.st_dev, status.st_ino


class Descriptor:
    def __init__(self, number: int) -> None:
        self.number, self._identity = number, _identity(number)

    @property
    def is_ours(self) -> bool:
        return self._identity is not None and _identity(self.number) == self._identity

    def close(self) -> None:
        if self.is_ours:
            self._identity = None
            os.close(self.number)


class OwnSocket(Descriptor):
    def __init__(self, opened: socket.socket) -> None:
        super().__init__(opened.fileno())
        self.socket = opened
        OWN_SOCKETS.add(self.number)

    def wait_for_input(self, seconds: float) -> bool:
        """A blocking accept or read could take the script's input, if the number became the script's meanwhile."""
        waiting = select.poll()
        waiting.register(self.number, select.POLLIN)
        return bool(waiting.poll(1000 * seconds)) and self.is_ours

    def hang_up(self) -> None:
        """Wakes the thread that waits on it."""
        with suppress_ours(OSError):
            if self.is_ours:
                SocketType.shutdown(self.socket, socket.SHUT_RDWR)  # below TLS

    def close(self) -> None:
        """Only our copy: after a fork, the other process keeps the connection."""
        OWN_SOCKETS.discard(self.number)
        self.socket.detach()  # or it would close the number when it is collected, whoever has it by then
        super().close()
