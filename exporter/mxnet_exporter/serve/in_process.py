"""All that a process needs to serve its own metrics. One that writes to a spool never loads it."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Callable

from ..analysis.live.run import Run
from ..health import Health
from ..job.faults import ours
from ..log import logger
from ..report.output import write_report
from ..settings import Settings
from .push import Pusher
from .server import SPARE_PORTS, Server
from .service import Service
from .tls import load_context


class OwnServing:
    def __init__(self, settings: Settings, runs: Callable[[], list[Run]]) -> None:
        self.service = Service(runs, beside_training=True)
        tls = load_context(settings.web_config) if settings.web_config else None
        self.server = Server(self.service, settings.host, tls)
        self._settings = settings
        self._pusher: Pusher | None = None

    @property
    def cpu_seconds(self) -> float:
        return sum(one.cpu_seconds for one in list(self.service.sources.values()))

    def start(self, local_rank: int) -> None:
        self.server.listen_when_possible(self._settings.port and self._settings.port + local_rank, SPARE_PORTS)
        if self.server.url:
            logger.info("live page at %s/ and metrics at %s/metrics", self.server.url, self.server.url)
        if self._settings.pushgateway:
            self._pusher = Pusher(self.service, self._settings)

    def deliver_last_figures(self, rank: str) -> None:
        settings = self._settings
        if self._pusher:
            self._pusher.finish()
        if settings.report:
            self._write_report(settings.report, rank)
        if settings.linger and self.server.url:
            with suppress(KeyboardInterrupt):
                self.service.wait_for_scrape(settings.linger)

    def _write_report(self, wanted: str, rank: str) -> None:
        stem, suffix = os.path.splitext(wanted)
        path = wanted if rank == "0" else f"{stem}-rank{rank}{suffix}"
        try:
            write_report(self.service.report_for(path), path)
        except Exception as error:
            Health("report").failed(ours(error))
        else:
            logger.info("wrote %s", path)

    def close(self) -> None:
        if self._pusher:
            self._pusher.cancel()
        self.server.close()
