"""The answers to each route, the same in process and in a sidecar."""

from __future__ import annotations

import threading
import time
from typing import Callable, NamedTuple

import msgspec

from ..health import Source
from ..metrics.render import CONTENT_TYPE, render
from ..report.chrome_trace import chrome_trace
from ..report.from_run import profile_of_run
from ..report.graph_view import view_of
from ..report.html import render_html
from ..report.model import Report
from ..stats.run import Run

_JSON = "application/json"
_TEXT = "text/plain; charset=utf-8"
_GRAPH_FRESH_SECONDS = 5.0
_GRAPH_PATIENCE_SECONDS = 5.0


class Answer(NamedTuple):
    status: int
    content_type: str
    body: bytes


def _message(status: int, text: str) -> Answer:
    return Answer(status, _TEXT, text.encode() + b"\n")


class Service:
    def __init__(self, runs: Callable[[], list[Run]]) -> None:
        self.runs = runs
        self.sources: dict[str, Source] = {}
        self.scraped_at = 0.0  # when the newest scrape that was served had begun
        self._working = threading.Lock()  # fifty askers at once must not be fifty threads after the GIL
        self._rendered = (0.0, b"")

    def metrics(self) -> bytes:
        from .. import __version__

        asked_at = time.monotonic()
        with self._working:
            if self._rendered[0] < asked_at:  # else it was begun while we waited, and is new enough
                self._rendered = (time.monotonic(), render(self.runs(), self.sources, __version__))
            return self._rendered[1]

    def report(self, runs: list[Run] | None = None) -> Report:
        return Report(profiles=[profile_of_run(run) for run in (self.runs() if runs is None else runs)])

    def wait_for_scrape(self, seconds: float) -> None:
        since = time.monotonic()
        while self.scraped_at < since and time.monotonic() < since + seconds:
            time.sleep(0.02)

    def answer(self, method: str, path: str, query: dict[str, str]) -> Answer:
        runs = [run for run in self.runs() if query.get("rank") in (None, run.info.rank)]
        if path == "/baseline" and method == "POST" and runs:
            for run in runs:
                run.accept_baseline()
            return _message(200, "The current speed is the new baseline.")
        if path not in ("/", "/metrics", "/healthz", "/report.json", "/trace.json", "/graph.json", "/baseline"):
            return _message(404, "Try /, /metrics, /report.json, /trace.json, /graph.json or /healthz.")
        if (method == "POST") != (path == "/baseline"):
            return _message(405, "/baseline takes POST, and the other routes GET.")
        if path == "/metrics":
            return Answer(200, CONTENT_TYPE, self.metrics())
        if path == "/healthz":
            return _message(200, "ok")
        if path == "/":
            return Answer(200, "text/html; charset=utf-8", render_html(None).encode())
        if not runs and ("rank" in query or path != "/report.json"):
            ranks = ", ".join(run.info.rank for run in self.runs())
            return _message(404, f"No such rank. There is: {ranks}." if ranks else "No trainer has started yet.")
        if path == "/graph.json":
            return self._graph(runs[0], query.get("phase"))
        with self._working:
            if path == "/trace.json":
                return self._trace(runs[0], query.get("anomaly"))
            report = self.report(runs[:1] if "page" in query else runs)
            report.ranks = [run.info.rank for run in self.runs()]
            return Answer(200, _JSON, msgspec.json.encode(report))

    def _trace(self, run: Run, anomaly: str | None) -> Answer:
        with run.lock:
            kept = {str(number): stretches for number, stretches in run.timeline.kept.items()}
            stretches = list(run.timeline.recent) if anomaly is None else kept.get(anomaly)
            if stretches is None:
                return _message(404, "That trace is no longer kept.")
            return Answer(200, _JSON, chrome_trace(stretches, run.graphs, run.history.points))

    def _graph(self, run: Run, phase: str | None) -> Answer:
        """Asks for a new measurement, but waits for it only if there is none."""
        phases = list(run.totals.phases)
        if phase is not None and phase not in phases:
            return _message(404, f"No step of that phase so far. There is: {', '.join(phases) or 'none'}.")
        deadline = time.monotonic() + _GRAPH_PATIENCE_SECONDS
        graph = run.graphs.latest(phase)
        if graph is None or run.latest.elapsed - graph.measured_at > _GRAPH_FRESH_SECONDS:
            run.want_layers()
        while graph is None and run.state == "running" and run.maps_layers and time.monotonic() < deadline:
            time.sleep(0.1)
            graph = run.graphs.latest(phase)
        with self._working, run.lock:
            return Answer(200, _JSON, msgspec.json.encode(view_of(graph, run.peak_bytes(graph))))
