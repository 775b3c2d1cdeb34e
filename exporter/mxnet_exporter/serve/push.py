"""Pushes each run's metrics to a Pushgateway, grouped by job, host and rank."""

from __future__ import annotations

import socket
import threading
from functools import partial

from prometheus_client import push_to_gateway

from ..health import Health
from ..metrics.collector import MetricsCollector
from ..settings import Settings
from ..threads import start_thread
from .service import Service


class Pusher:
    def __init__(self, service: Service, settings: Settings) -> None:
        self._service, self._settings = service, settings
        self._health = service.sources["push"] = Health("push")
        self._finishing, self._cancelled = threading.Event(), False
        self._thread = start_thread("push", self._loop)

    def finish(self) -> None:
        """The last push is made by the same thread, so that an earlier one cannot overtake it."""
        self._finishing.set()
        self._thread.join(self._settings.push_timeout)
        if self._thread.is_alive():
            self._health.failed("the Pushgateway did not take the last push within push_timeout")

    def cancel(self) -> None:
        self._cancelled = True

    def _loop(self) -> None:
        last = False
        while not last:
            last = self._finishing.wait(self._settings.push_interval)
            if self._cancelled:
                return
            with self._health.attempt():
                self._push()

    def _push(self) -> None:
        settings = self._settings
        for snapshot in self._service.snapshots():
            collector = MetricsCollector(partial(self._service.gathered, [snapshot]))
            group = {"instance": socket.gethostname(), "rank": snapshot.info.rank}
            push_to_gateway(settings.pushgateway or "", settings.push_job, collector, group, settings.push_timeout)
