"""`watch` with no sidecar: it reads a spool of its own, and serves what it finds."""

from __future__ import annotations

import signal
import threading
import time
from typing import Sequence

from ..errors import InputError
from ..log import logger
from ..report.output import write_report
from ..report.summary import summary
from ..serve.push import Pusher
from ..serve.server import SPARE_PORTS, Server
from ..serve.service import Service
from ..serve.tls import load_context
from ..settings import Settings
from ..spool.runs import SpoolReader
from ..spool.temporary import TemporarySpool
from ..threads import start_thread
from ..units import duration
from .command import Command, become
from .environment import environment, our_own_environment

_NO_MXNET = (
    "no process used MXNet, beyond perhaps importing it. If one did, it lost our variables or PYTHONPATH on the way, "
    "as with PYTHONPATH=., env -i, sudo, python -I, docker run or ssh. "
    "Put 'mxnet-exporter watch --' directly before its python."
)


def watch_and_serve(words: Sequence[str], settings: Settings) -> int:
    """Returns the command's status."""
    try:
        spool = TemporarySpool()
    except OSError as error:
        logger.warning("the command runs unwatched: no spool can be made (%s). Set TMPDIR.", error)
        become(words, our_own_environment())
    try:
        return _watch(words, settings, spool.path)
    finally:
        spool.remove()


def _watch(words: Sequence[str], settings: Settings, spool: str) -> int:
    tls = load_context(settings.web_config) if settings.web_config else None
    command, reader, ended = Command(), SpoolReader(spool, is_ours=True), threading.Event()
    service = Service(reader.runs)
    service.sources["sidecar"] = reader.health
    server = Server(service, settings.host, tls)
    server.listen_when_possible(settings.port, SPARE_PORTS)
    if server.url:
        logger.info("live page at %s/ and metrics at %s/metrics", server.url, server.url)
    pusher = Pusher(service, settings) if settings.pushgateway else None
    reading = start_thread("spool", _read, reader, ended)
    began = time.monotonic()
    try:
        command.start(words, _variables(settings, spool, server.url))
        status = command.wait()
    finally:
        command.close()
        ended.set()
    seconds = time.monotonic() - began
    reading.join()
    try:
        reader.note_status(command.process, status)
        _sum_up(status, seconds, reader, service, settings)
    except Exception as error:  # the status is the command's, whatever happens to us
        logger.warning("%s", error, exc_info=not isinstance(error, InputError))
    if pusher:
        pusher.finish()
    service.wait_for_scrape(settings.linger or 0, command.is_interrupted)
    server.close()
    return status


def _variables(settings: Settings, spool: str, url: str | None) -> dict[str, str]:
    try:
        return environment(settings, spool, url, is_private=True)
    except OSError as error:
        logger.warning("the command runs unwatched: %s cannot be written (%s). Set TMPDIR.", spool, error.strerror)
        return our_own_environment()


def _read(reader: SpoolReader, ended: threading.Event) -> None:
    while not ended.wait(0 if reader.poll() else reader.pause):
        pass
    reader.drain()


def _sum_up(status: int, seconds: float, reader: SpoolReader, service: Service, settings: Settings) -> None:
    how = f"with status {status}" if status >= 0 else f"by signal {-status} ({signal.strsignal(-status)})"
    logger.info("the command ended %s after %s", how, duration(seconds))
    report = service.report_for(settings.report)
    snapshots = service.snapshots()
    for words, chosen in (
        ("failed", [one for one in snapshots if one.state == "failed" and not one.crashed]),
        ("was killed", [one for one in snapshots if one.crashed and one.state == "failed"]),
        ("still runs, and is served no longer", [one for one in snapshots if one.state in ("starting", "running")]),
    ):
        if chosen:
            logger.info("rank %s %s", ", ".join(snapshot.info.rank for snapshot in chosen), words)
    for line in summary(report.profiles):
        logger.info("%s", line)
    if not report.profiles:
        logger.warning("%s", _NO_MXNET)
    if settings.report:
        write_report(report, settings.report)
        logger.info("wrote %s", settings.report)
