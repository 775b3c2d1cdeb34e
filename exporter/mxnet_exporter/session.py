"""Wires a probe to a spool, or to statistics and a server in the same process."""

from __future__ import annotations

import _sitebuiltins
import os
import select
import sys
import time
import uuid
from contextlib import suppress
from typing import Any, Callable

from . import watched
from .faults import ours
from .health import Health
from .live.in_process import InProcess
from .log import logger
from .model.window import RunInfo, Sink, Window
from .probe import launcher
from .probe.patches import Function, Patches
from .probe.probe import Probe
from .report.output import write_report
from .serve.push import Pusher
from .serve.server import SPARE_PORTS, Server
from .serve.service import Service
from .serve.tls import load_context
from .settings import Settings, is_watched
from .spool.applicant import Applicant
from .spool.directory import RunDirectory
from .spool.writer import SpoolWriter

_IMMEDIATE_EXIT_SECONDS = 1.0
_DEAD_RUNS_KEPT = 16  # in a spool that no sidecar tidies


class Session:
    def __init__(
        self,
        settings: Settings,
        at_exit: Callable[[], None],
        give_up: Callable[[str], None],
        parent: Session | None = None,
    ) -> None:
        """`parent` is that of the process from which this one was forked."""
        self.settings = settings
        self.is_watched = is_watched(settings)
        self.failed = False
        self._process = os.getpid()
        self.server: Server | None = None
        self._tls = load_context(settings.web_config) if settings.web_config and not settings.spool else None
        run_id, wanted = uuid.uuid4().hex[:16], settings.rank or launcher.rank(os.environ)
        self._directory = RunDirectory(run_id, settings.spool)
        self._directory.clear_abandoned(_DEAD_RUNS_KEPT if settings.spool else 0)
        self.rank = (wanted or "") if self.is_watched else self._directory.claim_rank(wanted)
        if wanted and self.rank != wanted:
            logger.warning("rank %s is taken in this spool, so this process is rank %s", wanted, self.rank)
        self._run = run = RunInfo(
            run_id,
            self.rank,
            time.time(),
            settings.mode,
            settings.interval,
            settings.trace_budget,
            settings.slowdown_factor,
            settings.baseline_hold,
            settings.max_names,
            settings.user_ranges,
            self.is_watched,
        )
        in_process = InProcess()
        self.service = Service(in_process.runs, beside_training=True)
        sink: Sink = in_process
        self._applicant: Applicant | None = None
        if settings.spool:
            sink = writer = SpoolWriter(self._directory, settings.spool_limit)
            if self.is_watched:
                self._is_helper = parent is not None or watched.is_helper()
                sink = self._applicant = Applicant(writer, self._directory, self._qualifies)
        self.probe = Probe(settings, run, self._directory.fragment_path, sink, at_exit, give_up)
        if parent:
            self.probe.job.profiling.inherit(parent.probe.job.profiling)
        self._pusher: Pusher | None = None
        self._patches = Patches()
        self._error_before = getattr(sys, "last_value", None)
        self._exit_failed_at_step: int | None = None

    def _qualifies(self, window: Window) -> bool:
        window.run.disposable |= watched.is_disposable()
        return watched.does_own_work(self.probe, self._is_helper, window)

    def start(self) -> None:
        settings = self.settings
        self._patches.wrap(sys, "exit", self._wrap_exit)
        self._patches.wrap(_sitebuiltins.Quitter, "__call__", self._wrap_exit)  # exit() and quit()
        self._patches.wrap(os, "_exit", self._wrap_immediate_exit)
        self.probe.start()
        if self.is_watched:
            watched.flush_before_results(self.probe, self._patches)
            watched.flush_before_exec(self.probe, self._run, self._patches)
        if settings.spool:
            logger.info("rank %s writes to %s, for 'mxnet-exporter sidecar' to serve", self.rank, settings.spool)
            if settings.report or settings.pushgateway:
                logger.warning("with a spool, give report and pushgateway to the sidecar: they do nothing here")
            return
        self.server = Server(self.service, settings.host, self._tls)
        self.server.listen_when_possible(settings.port and settings.port + launcher.local_rank(os.environ), SPARE_PORTS)
        if self.server.url:
            logger.info("live page at %s/ and metrics at %s/metrics", self.server.url, self.server.url)
        if settings.pushgateway:
            self._pusher = Pusher(self.service, settings)

    def _wrap_exit(self, original: Function) -> Function:
        def exit_noting_status(*arguments: Any, **named: Any) -> Any:  # an exit hook cannot see it
            try:
                return original(*arguments, **named)
            except SystemExit as ending:
                self._exit_failed_at_step = None if ending.code in (None, 0) else self.probe.job.recorder.ends
                raise

        return exit_noting_status

    def _wrap_immediate_exit(self, original: Function) -> Function:
        def exit_at_once(*arguments: Any, **named: Any) -> Any:
            try:
                if self.is_watched and os.getpid() == self._process:  # it is how a forked child usually ends
                    self.probe.stop(
                        "failed" if any((*arguments, *named.values())) else "finished", _IMMEDIATE_EXIT_SECONDS
                    )
                elif select.select((), [2], (), 0)[1]:  # a watchdog's exit must not wait for a reader of our line
                    self.warn_of_a_daemon()
            finally:
                original(*arguments, **named)

        return exit_at_once

    def warn_of_a_daemon(self) -> None:
        """As this process ends. A script that daemonizes trains in a child, and we stay behind in the parent."""
        multiprocessing = sys.modules.get("multiprocessing")
        if self.probe.job.recorder.ends or os.getpid() != self._process or not hasattr(os, "waitid"):
            return
        if self.is_watched or self.probe.job.has_pointed_to_watch:
            return
        if multiprocessing and multiprocessing.active_children():
            return
        with suppress(ChildProcessError):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            self.probe.job.has_pointed_to_watch = True
            logger.warning(
                "this process ends before any step, and its metrics with it. If it trains in a child, as a daemon "
                "does, call mxnet_exporter.start() there, or keep it in the foreground under mxnet-exporter watch"
            )

    def ended_badly(self) -> bool:
        uncaught = getattr(sys, "last_value", None) is not self._error_before
        ipython = sys.modules.get("IPython")
        interactive = hasattr(sys, "ps1") or bool(ipython and ipython.get_ipython())
        return self._exit_failed_at_step == self.probe.job.recorder.ends or (uncaught and not interactive)

    def stop(self) -> None:
        settings = self.settings
        try:
            self._patches.undo()
            self.probe.stop("failed" if self.failed else "finished")
            if self._pusher:
                self._pusher.finish()
            if settings.report and self.server:
                self._write_report(settings.report)
            if settings.linger and self.server and self.server.url:
                with suppress(KeyboardInterrupt):
                    self.service.wait_for_scrape(settings.linger)
        finally:
            self._close()

    def _write_report(self, wanted: str) -> None:
        stem, suffix = os.path.splitext(wanted)
        path = wanted if self.rank == "0" else f"{stem}-rank{self.rank}{suffix}"
        try:
            write_report(self.service.report(), path)
        except Exception as error:
            Health("report").failed(ours(error))
        else:
            logger.info("wrote %s", path)

    def abandon(self) -> None:
        """The probe has turned itself off, and calls this on its own thread."""
        self._patches.undo()
        if self._pusher:
            self._pusher.cancel()
        self._close()

    def _close(self) -> None:
        if self.server:
            self.server.close()
        if not self.settings.spool or (self._applicant and not self._applicant.is_admitted):
            self._directory.remove()
        self._directory.close()

    def leave_child(self) -> None:
        self._patches.undo()
        self.probe.leave()
        self._directory.close()
        if self.server:
            self.server.close_in_child()
