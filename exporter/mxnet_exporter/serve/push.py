"""Pushes each run's metrics to a Pushgateway, grouped by job, host and rank."""

from __future__ import annotations

import base64
import socket
import threading
import urllib.request

from ..health import Source
from ..metrics.render import CONTENT_TYPE, render
from ..pacing import be_polite
from ..settings import Settings
from .service import Service


class Pusher:
    def __init__(self, service: Service, settings: Settings) -> None:
        self._service, self._settings = service, settings
        self._source = service.sources["push"] = Source("push")
        self._finishing = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="mxnet-exporter-push", daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """The last push is made by the same thread, so that an earlier one cannot overtake it."""
        self._finishing.set()
        self._thread.join(self._settings.push_timeout)
        if self._thread.is_alive():
            self._source.failed("the Pushgateway did not take the last push within push_timeout")

    def _loop(self) -> None:
        be_polite()
        last = False
        while not last:
            last = self._finishing.wait(self._settings.push_interval)
            with self._source.attempt():
                self._push()

    def _push(self) -> None:
        from .. import __version__

        settings = self._settings
        for run in self._service.runs():
            group = {"job": settings.push_job, "instance": socket.gethostname(), "rank": run.info.rank}
            path = "".join(f"/{k}@base64/{base64.urlsafe_b64encode(v.encode()).decode()}" for k, v in group.items())
            body = render([run], self._service.sources, __version__)
            request = urllib.request.Request(
                f"{settings.pushgateway}/metrics{path}", body, {"Content-Type": CONTENT_TYPE}, method="PUT"
            )
            urllib.request.urlopen(request, timeout=settings.push_timeout).close()
