"""`watch --spool`: it stays as the command's parent, and takes the host's readings. It runs on Python 3.6 too."""

import os
import threading
from contextlib import suppress
from typing import Sequence

from ..host.spooling import HostWriter, until_just_before_a_tick
from ..job.files import identity_of, read_json
from ..log import logger
from ..settings import Settings
from ..threads import start_thread
from .command import Command, become
from .environment import WATCH_PREFIX, environment, our_own_environment

_MOST_ENDED_WATCHES = 16


def watch_for_a_sidecar(words: Sequence[str], settings: Settings, spool: str) -> int:
    """Returns the command's status."""
    if settings.report or settings.pushgateway:
        logger.warning("with a spool, give report and pushgateway to the sidecar: they do nothing here")
    try:
        os.makedirs(spool, exist_ok=True)
        _clear_old_files(spool)
        variables = environment(settings, spool, None, is_private=False)
    except OSError as error:
        logger.warning("the command runs unwatched: %s cannot be written (%s).", spool, error.strerror)
        become(words, our_own_environment())
    command, ended = Command(), threading.Event()
    writer = HostWriter(spool, lambda status: bool(status["options"]["host_process"] == os.getpid()))

    def read() -> None:
        while not ended.wait(until_just_before_a_tick(settings.interval)):
            writer.write()

    try:
        command.start(words, variables)
        reading = start_thread("host", read)
        status = command.wait()
    finally:
        command.close()
        ended.set()
    reading.join(1)  # it may be stuck on a dead volume
    writer.write()
    writer.note_status(command.process, status)
    return status


def _clear_old_files(spool: str) -> None:
    """Each `watch` leaves its file, for a daemon that outlives it."""
    paths = [os.path.join(spool, name) for name in os.listdir(spool) if name.startswith(WATCH_PREFIX)]
    with suppress(OSError):
        ended = [path for path in paths if not identity_of(read_json(path).get("options", {}).get("host_process", 0))]
        for path in sorted(ended, key=os.path.getmtime)[:-_MOST_ENDED_WATCHES]:
            os.unlink(path)
