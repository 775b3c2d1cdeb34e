"""The answers to each route, the same in process and in a sidecar. They come from snapshots alone."""

from __future__ import annotations

import io
import threading
import time
from contextlib import nullcontext
from typing import Callable, Container, ContextManager, Iterable, NamedTuple, Sequence

import msgspec

from ..analysis.live.profile import ALL_VIEWS, outline_of_snapshot, profile_of_snapshot
from ..analysis.live.run import Run
from ..analysis.pacing import yielding_gil
from ..analysis.stats.graph_view import live_view
from ..analysis.stats.snapshot import Snapshot
from ..health import Health
from ..metrics.collector import Series, gather
from ..metrics.exposition import exposition
from ..metrics.family import Metric
from ..model.report import Graph, Report
from ..report.chrome_trace import chrome_trace
from ..report.html import render_html
from ..report.output import format_of
from .allowance import Allowance

_JSON = "application/json"
_TEXT = "text/plain; charset=utf-8"
_WARM_UP_CALLS = 10
_PAGES_WITHOUT_A_GRAPH = ("overview", "timeline", "ranks")
_GRAPH_PATIENCE_SECONDS = 5.0
_SCRAPE_FRESH_SECONDS = 1.0  # ages go on rising when no new snapshot comes
_LONGEST_WAITS = {"/metrics": 3, "/healthz": 0.5, "/report.json": 15, "/trace.json": 30, "/graph.json": 15, "": 1}


class Answer(NamedTuple):
    status: int
    content_type: str
    body: bytes


class _Scrape(NamedTuple):
    snapshots: Sequence[Snapshot]
    accept: str
    made_at: float
    answer: Answer

    def still_holds(self, snapshots: Sequence[Snapshot], accept: str) -> bool:
        same = accept == self.accept and list(map(id, snapshots)) == list(map(id, self.snapshots))
        return same and time.monotonic() - self.made_at < _SCRAPE_FRESH_SECONDS


def _message(status: int, text: str) -> Answer:
    return Answer(status, _TEXT, text.encode() + b"\n")


def _foremost(runs: Sequence[Run]) -> Run:
    """For a reader who names no rank: the first that is at work, not a parent that only loaded the model."""

    def standing(run: Run) -> tuple[bool, bool]:
        return run.snapshot.totals.steps_and_inferences > _WARM_UP_CALLS, run.snapshot.state != "finished"

    return max(runs, key=standing)


def _joined(pieces: Iterable[bytes]) -> bytes:
    body = io.BytesIO()  # not one join: touching megabytes of new memory takes milliseconds
    for piece in yielding_gil(pieces):
        body.write(piece)
    return body.getvalue()


class Service:
    def __init__(self, runs: Callable[[], list[Run]], beside_training: bool = False) -> None:
        self.runs = runs
        self.beside_training = beside_training
        self.sources: dict[str, Health] = {}
        self.scraped_at = 0.0  # when the newest scrape that was served had begun
        self._working = threading.Lock()  # fifty askers at once must not be fifty threads after the GIL
        self._last_scrape: _Scrape | None = None
        self._allowances = {route: Allowance(seconds) for route, seconds in _LONGEST_WAITS.items()}

    def turn(self, path: str, has_left: Callable[[], bool]) -> ContextManager[None]:
        allowance = self._allowances.get(path, self._allowances[""])
        return allowance.turn(has_left) if self.beside_training else nullcontext()

    def forgive_readers(self) -> None:
        for allowance in self._allowances.values():
            allowance.refill()

    def snapshots(self) -> list[Snapshot]:
        return [run.snapshot for run in self.runs()]

    def gathered(self, snapshots: Sequence[Snapshot]) -> dict[Metric, Series]:
        from .. import __version__

        return gather(snapshots, {name: source.report() for name, source in list(self.sources.items())}, __version__)

    def report(self, snapshots: Sequence[Snapshot] | None = None, views: Container[str] = ()) -> Report:
        chosen = self.snapshots() if snapshots is None else snapshots
        return Report(profiles=[profile_of_snapshot(snapshot, views=views) for snapshot in chosen])

    def report_for(self, path: str | None) -> Report:
        """With the timeline, if the file is to be a page."""
        return self.report(views=ALL_VIEWS if path and format_of(path) == "html" else ())

    def wait_for_scrape(self, seconds: float, is_interrupted: Callable[[], bool] = bool) -> None:
        since = time.monotonic()
        while self.scraped_at < since and time.monotonic() < since + seconds and not is_interrupted():
            time.sleep(0.02)

    def answer(self, method: str, path: str, query: dict[str, str], accept: str = "") -> Answer:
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
            return self._metrics(accept)
        if path == "/healthz":
            return _message(200, "ok")
        if path == "/":
            return Answer(200, "text/html; charset=utf-8", render_html(None).encode())
        if not runs and ("rank" in query or path != "/report.json"):
            ranks = ", ".join(run.info.rank for run in self.runs())
            return _message(404, f"No such rank. There is: {ranks}." if ranks else "No trainer has started yet.")
        if path == "/graph.json":
            return self._graph(_foremost(runs), query.get("phase"))
        with self._working:
            if path == "/trace.json":
                return self._trace(_foremost(runs).snapshot, query.get("anomaly"))
            return Answer(200, _JSON, msgspec.json.encode(self._asked_report(runs, query)))

    def _asked_report(self, runs: Sequence[Run], query: dict[str, str]) -> Report:
        """The live page gets one rank whole, and its graph only in the views that draw it."""
        page, views = query.get("page"), query.get("views", "")
        chosen = [_foremost(runs)] if page and runs else runs
        report = self.report([run.snapshot for run in chosen], ALL_VIEWS if views == "all" else views.split())
        report.ranks = [run.info.rank for run in self.runs()]
        if page:
            report.others = [outline_of_snapshot(run.snapshot) for run in self.runs() if run not in chosen]
        for profile in report.profiles if page in _PAGES_WITHOUT_A_GRAPH else ():
            profile.graph = None
        return report

    def _metrics(self, accept: str) -> Answer:
        with self._working:
            snapshots, scrape = self.snapshots(), self._last_scrape
            if scrape is None or not scrape.still_holds(snapshots, accept):
                job_pays = self.beside_training or any(snapshot.info.max_overhead for snapshot in snapshots)
                content_type, pieces = exposition(self.gathered(snapshots), accept, job_pays)
                answer = Answer(200, content_type, _joined(pieces))
                scrape = self._last_scrape = _Scrape(snapshots, accept, time.monotonic(), answer)
            return scrape.answer

    def _trace(self, snapshot: Snapshot, anomaly: str | None) -> Answer:
        kept = {str(number): stretches for number, stretches in snapshot.timeline.kept.items()}
        stretches = snapshot.timeline.recent if anomaly is None else kept.get(anomaly)
        if stretches is None:
            return _message(404, "That trace is no longer kept.")
        return Answer(200, _JSON, _joined(chrome_trace(stretches, snapshot.graphs, snapshot.history)))

    def _graph(self, run: Run, phase: str | None) -> Answer:
        """Waits a little for a job's first graph."""
        snapshot, deadline = run.snapshot, time.monotonic() + _GRAPH_PATIENCE_SECONDS
        if phase is not None and phase not in snapshot.totals.phases:
            phases = ", ".join(snapshot.totals.phases) or "none"
            return _message(404, f"No step of that phase so far. There is: {phases}.")
        graph = snapshot.graphs.latest(phase)
        while graph is None and snapshot.state == "running" and snapshot.maps_layers and time.monotonic() < deadline:
            time.sleep(0.1)
            snapshot = run.snapshot
            graph = snapshot.graphs.latest(phase)
        with self._working:
            return Answer(200, _JSON, msgspec.json.encode(live_view(snapshot, phase) or Graph()))
