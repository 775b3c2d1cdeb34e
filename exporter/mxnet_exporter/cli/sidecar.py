"""Serves what trainers write to a spool directory. Needs no MXNet."""

from __future__ import annotations

import argparse
import os
import signal
import time

from ..errors import InputError
from ..log import logger
from ..report.output import write_report
from ..serve.push import Pusher
from ..serve.server import Server
from ..serve.service import Service
from ..serve.tls import load_context
from ..settings import ENV_PREFIX, SERVING, Settings
from ..spool.lock import ReaderLock
from ..spool.runs import SpoolReader
from .options import add_settings, settings_from

_POLL_SECONDS = 0.2
_LINGER_SECONDS = 20.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, SERVING)


def run(arguments: argparse.Namespace) -> int:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    settings = settings_from(arguments)
    if not settings.enabled:
        return _idle(settings_from(arguments, {**os.environ, ENV_PREFIX + "ENABLED": "1"}), signals)
    if settings.spool and os.path.isfile(settings.spool):
        raise InputError(f"{settings.spool}: this is a file. Give --spool the trainers' directory.")
    if not settings.spool:
        raise InputError("give --spool DIR, the directory that the trainers are given too.")
    reader, lock = SpoolReader(settings.spool), ReaderLock(settings.spool)
    _be_alone(lock, settings.spool)
    service = Service(reader.runs)
    service.sources["sidecar"] = reader.health
    reader.drain()  # or a scrape just after a restart would see counters go back
    server = _listening(service, settings)
    logger.info("serving %s at %s/ and %s/metrics", settings.spool, server.url, server.url)
    pusher = Pusher(service, settings) if settings.pushgateway else None
    while not signals:
        _be_alone(lock, settings.spool)
        if not reader.poll():
            time.sleep(reader.pause)
    reader.drain()
    if signals[0] == signal.SIGTERM and reader.runs():
        _wait_for_last_scrape(reader, service, _LINGER_SECONDS if settings.linger is None else settings.linger, signals)
    if pusher:
        pusher.finish()
    if settings.report:
        write_report(service.report_for(settings.report), settings.report)
    server.close()
    return 0


def _listening(service: Service, settings: Settings) -> Server:
    server = Server(service, settings.host, load_context(settings.web_config) if settings.web_config else None)
    try:
        server.listen(settings.port)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"cannot listen on {settings.host}:{settings.port} ({error}). Choose another --port."
        ) from None
    return server


def _idle(settings: Settings, signals: list[int]) -> int:
    """It still listens, or its pod's probes would restart it again and again."""
    server = _listening(Service(list), settings)
    logger.info("turned off; answering %s/healthz until told to stop", server.url)
    while not signals:
        time.sleep(_POLL_SECONDS)
    return 0


def _be_alone(lock: ReaderLock, spool: str) -> None:
    if lock.is_with_another():
        raise InputError(f"{spool}: another sidecar reads this spool. Scrape that one, or stop it first.")


def _wait_for_last_scrape(reader: SpoolReader, service: Service, seconds: float, signals: list[int]) -> None:
    """Until a scrape has seen every trainer's end, time is up, or a second signal comes."""
    deadline, ended_at = time.monotonic() + seconds, float("inf")
    while time.monotonic() < deadline and len(signals) < 2 and service.scraped_at < ended_at:
        reader.poll(save_now=True)
        if all(run.snapshot.state in ("finished", "failed") for run in reader.runs()):
            ended_at = min(ended_at, time.monotonic())
        time.sleep(_POLL_SECONDS / 2)
