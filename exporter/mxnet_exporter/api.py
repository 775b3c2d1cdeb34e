"""What a training script calls. Python 3.6 imports this too, on its way to `watch --spool`."""

import functools
import os
import sys
import threading
from contextlib import contextmanager
from types import TracebackType
from typing import TYPE_CHECKING, Any, Iterator, Optional, Type

from .errors import InputError
from .job.faults import belongs_to_script, suppress_ours
from .job.masking import label

if TYPE_CHECKING:
    from prometheus_client.registry import Collector

    from .job.recording import Recording
    from .serve.service import Service
    from .session import Session
    from .settings import Settings


class Exporter:
    """What `start()` returns. When the exporter is off or has stopped, its methods do nothing."""

    def __init__(self) -> None:
        self._own: Optional[Session] = None
        self._url: Optional[str] = None
        self._collector: Optional[Collector] = None
        self._is_under_watch = False  # then the recording is not the script's to stop

    @property
    def url(self) -> Optional[str]:
        """As in `http://127.0.0.1:10042`; None if this process has served nothing."""
        serving = self._session.serving if self._session else None
        return serving.server.url if serving else self._url

    @property
    def collector(self) -> "Collector":
        """Our metrics, for an application's own registry: `REGISTRY.register(exporter.collector)`."""
        from .metrics.collector import MetricsCollector

        def gathered() -> Any:
            service = self._service
            return service.gathered(service.snapshots()) if service else {}

        self._collector = self._collector or MetricsCollector(gathered)
        return self._collector

    def flush(self) -> None:
        """Waits for MXNet's queued work, then brings the metrics up to date with it."""
        recording, session = self._recording, self._session
        if recording:
            self._wait_for_mxnet()
            (session or recording).flush(_FLUSH_SECONDS)
        if self._service:
            self._service.forgive_readers()

    def accept_baseline(self) -> None:
        """Clears standing slowdowns and learns the current speed as normal."""
        for run in self._service.runs() if self._service else ():
            run.accept_baseline()

    def stop(self) -> None:
        """Waits for MXNet's queued work, counts it, and puts everything back as it was."""
        if self._is_under_watch:
            return self.flush()
        try:
            self._wait_for_mxnet()
        except BaseException:
            self._end(failed=True)
            raise
        self._end(failed=False)

    @property
    def _session(self) -> Optional["Session"]:
        """A forked child has none."""
        return self._own if self._own and self._own.process == os.getpid() else None

    @property
    def _recording(self) -> Optional["Recording"]:
        return self._session.recording if self._session else _recording() if self._is_under_watch else None

    @property
    def _service(self) -> Optional["Service"]:
        session = self._session
        return session.serving.service if session and session.serving else None

    def _wait_for_mxnet(self) -> None:
        recording = self._recording
        if recording and recording.attachment:
            recording.attachment.mx.nd.waitall()

    def _end(self, failed: bool) -> None:
        with _lock:
            self._url, session, self._own = self.url, self._session, None
            if session:
                session.failed |= failed
                session.stop()

    def _give_up(self, reason: str) -> None:
        from .log import logger

        session, self._own = self._session, None
        if session:
            logger.warning("%s", reason)
            with suppress_ours():
                session.close()

    def __enter__(self) -> "Exporter":
        return self

    def __exit__(
        self, kind: Optional[Type[BaseException]], error: Optional[BaseException], traceback: Optional[TracebackType]
    ) -> None:
        from .job.ending import is_failure

        if not is_failure(error):
            self.stop()
        elif not self._is_under_watch:
            self._end(failed=True)


_WATCHS_PACKAGE = "_mxnet_exporter"  # as job/site/sitecustomize.py loads it
_RECORDINGS = (f"{_WATCHS_PACKAGE}.job.recording", f"{__package__}.job.recording")
_FLUSH_SECONDS = 120.0

_lock = threading.RLock()
_current = Exporter()


def _recording() -> Optional["Recording"]:
    """Under `watch` it is that of the `watch`'s own release."""
    for name in _RECORDINGS:
        recording: Optional[Recording] = getattr(sys.modules.get(name), "current", None)
        if recording:
            return recording
    return None


def start(**settings: Any) -> Exporter:
    """Starts the exporter, or returns the one that is running. docs/settings.md lists the settings.

    Raises InputError for a wrong setting. Nothing else that goes wrong here stops the script.
    """
    from .log import show_messages
    from .settings import load

    show_messages()
    return start_with(load(settings))


def start_with(settings: "Settings") -> Exporter:
    global _current
    from .job.follow import watch_of_this_process
    from .job.launcher import trains
    from .job.threads import patcher, refusal
    from .log import logger

    with _lock:
        if _current._session:
            if settings not in (_current._session.settings, type(settings)()):
                logger.info("already running, with its earlier settings; call stop() first to change them")
            return _current
        exporter = _current = Exporter()
        watch, library = watch_of_this_process(), patcher()
        if watch and settings.enabled:
            exporter._is_under_watch, exporter._url = True, watch.get("url")
            _join_watch(settings)
        elif library and settings.enabled:
            logger.warning("%s", refusal(library))
        elif settings.enabled and trains(os.environ) and not _is_spawned_worker():
            _start_session(exporter, settings)
        return exporter


def _join_watch(settings: "Settings") -> None:
    """Its hook waits for MXNet, and the script's steps may come sooner."""
    from .job.follow import follow
    from .settings import FIELDS, SERVING

    given = {
        name: value for name, value in vars(settings).items() if name not in SERVING and value != FIELDS[name].default
    }
    if not _recording():
        hooks = (finder for finder in sys.meta_path if type(finder).__name__ == "MxnetExporterWatch")
        getattr(next(hooks, None), "follow", follow)(given)


def _start_session(exporter: Exporter, settings: "Settings") -> None:
    from .log import logger

    try:
        from .session import Session

        _watch_forks()
        exporter._own = Session(settings, exporter._end, exporter._give_up)
        exporter._own.start()
    except InputError:
        raise
    except BaseException as error:
        session, exporter._own = exporter._own, None
        with suppress_ours():
            if session:
                session.close()
        if belongs_to_script(error):
            raise
        logger.warning("could not start, and training goes on without it: %r", error)


def mark_failed() -> None:
    if _current._session:
        _current._session.failed = True


def _is_spawned_worker() -> bool:
    """A spawned worker imports the script again, and so reaches a `start()` at its top."""
    process = sys.modules.get("multiprocessing.process")
    return bool(process and getattr(process.current_process(), "_inheriting", False))


@functools.lru_cache(maxsize=None)
def _watch_forks() -> None:
    os.register_at_fork(after_in_child=_leave_child)


def _leave_child() -> None:
    """It must be brief: Python drops an exception that a signal's handler raises here."""
    global _lock
    _lock, session, _current._own = threading.RLock(), _current._own, None
    if session:
        session.leave_child()


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Steps that end inside the block carry `name` as their phase. Training and validation need no help."""
    recording = _recording()
    previous = recording.recorder.set_phase(label(name)) if recording else None
    try:
        yield
    finally:
        if recording:
            recording.recorder.set_phase(previous)


def step(samples: Optional[int] = None) -> None:
    """Ends a step in a loop that has no Trainer or Module. From then on, nothing else ends one."""
    recording = _recording()
    if recording:
        recording.recorder.explicit_step(samples)
