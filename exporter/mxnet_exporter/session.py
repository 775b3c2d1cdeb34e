"""Wires a probe to a spool, or to statistics and a server in the same process."""

from __future__ import annotations

import _sitebuiltins
import os
import select
import sys
import time
import uuid
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable

from . import watched
from .faults import suppress_ours
from .log import logger
from .model.window import RunInfo, Sink, Window
from .probe import launcher
from .probe.activity import runs_in_ipython
from .probe.forks import Forked
from .probe.patches import Function, Patches
from .probe.probe import Probe
from .probe.stacks.ending import ending_of
from .settings import Settings, allowance_of, is_watched, uses_profiler
from .spool.directory import RunDirectory
from .spool.rank_gate import RankGate
from .spool.writer import SpoolWriter

if TYPE_CHECKING:
    from .serve.in_process import OwnServing

_RANK_PATIENCE_SECONDS = 2.0  # for a peer to give up the rank that its launcher gave it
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
        self._serving = None if settings.spool else _own_serving(settings)
        self.server = self._serving.server if self._serving else None
        self.service = self._serving.service if self._serving else None
        run_id, wanted = uuid.uuid4().hex[:16], settings.rank or launcher.rank(os.environ)
        self._directory = RunDirectory(run_id, settings.spool)
        self._directory.clear_abandoned(_DEAD_RUNS_KEPT if settings.spool else 0)
        self._run = run = RunInfo(
            run_id,
            (wanted or "") if self.is_watched else self._claim_rank(wanted),
            time.time(),
            "profiler" if uses_profiler(settings) else settings.mode,
            settings.interval,
            settings.trace_budget,
            settings.slowdown_factor,
            settings.baseline_hold,
            settings.max_names,
            settings.user_ranges,
            self.is_watched,
            max_overhead=allowance_of(settings),
            process=self._process,
            rank_may_change=launcher.is_kvstore_worker(os.environ) and not settings.rank,
        )
        self._rank_gate: RankGate | None = None
        if self._serving:
            sink: Sink = self._serving.sink
        else:
            sink = writer = SpoolWriter(self._directory, settings.spool_limit)
            if self.is_watched:
                self._is_helper = parent is not None or watched.is_helper()
                sink = self._rank_gate = RankGate(writer, self._directory, self._qualifies)
        self.probe = Probe(settings, run, self._directory.fragment_path, sink, at_exit, give_up)
        self.probe.job.directory, self.probe.job.change_rank = self._directory.path, self._change_rank
        if parent:
            self.probe.job.is_forked = True
            self.probe.job.profiling.inherit(parent.probe.job.profiling)
        self._patches = Patches()
        self._error_before = getattr(sys, "last_value", None)
        self._exit_failed_at_step: int | None = None

    def _claim_rank(self, wanted: str | None, patience: float = 0.0) -> str:
        rank = self._directory.claim_rank(wanted, patience)
        if wanted and rank != wanted:
            logger.warning("rank %s is taken in this spool, so this process is rank %s", wanted, rank)
        return rank

    def _change_rank(self, wanted: str) -> None:
        run = self._run
        if run.rank != wanted:
            run.former_rank, run.rank = run.rank or None, self._claim_rank(wanted, _RANK_PATIENCE_SECONDS)
            logger.info("this process is now rank %s, as its kvstore says", run.rank)
        run.rank_may_change = False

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
        if self._serving:
            return self._serving.start(launcher.local_rank(os.environ))
        logger.info("rank %s writes to %s, for 'mxnet-exporter sidecar' to serve", self._run.rank, settings.spool)
        if settings.report or settings.pushgateway:
            logger.warning("with a spool, give report and pushgateway to the sidecar: they do nothing here")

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
        interactive = hasattr(sys, "ps1") or runs_in_ipython()
        return self._exit_failed_at_step == self.probe.job.recorder.ends or (uncaught and not interactive)

    def stop(self) -> None:
        try:
            self._patches.undo()
            if self.failed:
                self._note_exception()
            self.probe.stop("failed" if self.failed else "finished")
            if self._serving:
                self._serving.deliver_last_figures(self._run.rank)
        finally:
            self._close()

    def _note_exception(self) -> None:
        uncaught, job = getattr(sys, "last_value", None), self.probe.job
        error = sys.exc_info()[1] or (uncaught if uncaught is not self._error_before else None)
        job.was_interrupted = isinstance(error, KeyboardInterrupt)
        if isinstance(error, Exception):
            with suppress_ours():
                job.ending = ending_of(error, job.recorder.sites.package)

    def abandon(self) -> None:
        """The probe has turned itself off, and calls this on its own thread."""
        self._patches.undo()
        self._close()

    def _close(self) -> None:
        if self._serving:
            self._serving.close()
        if not self.settings.spool or (self._rank_gate and not self._rank_gate.is_admitted):
            self._directory.remove()
        self._directory.close()

    def leave_child(self, kind: Forked) -> None:
        self._patches.undo()
        self.probe.leave()
        self._directory.close()
        if self.server:
            self.server.close_in_child()
        if kind is Forked.WORKER:
            self.probe.job.accompany_worker()


def _own_serving(settings: Settings) -> OwnServing:
    from .serve.in_process import OwnServing  # with a spool, the job's own prometheus_client may be of any age

    return OwnServing(settings)
