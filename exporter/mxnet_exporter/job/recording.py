"""One process's recording: it opens the tape, follows the process through its forks, and says how it ended."""

import atexit
import os
import sys
import threading
import time
from _thread import RLock, get_ident
from collections import deque
from typing import Any, Callable, Deque, Dict, Optional

from . import launcher, layout, native, process
from .attachment import Attachment
from .cuda import Cuda
from .destination import Destination
from .ending import Exits, note_exception
from .events import Events
from .faults import ours, suppress_ours
from .files import identity_of
from .health import Part
from .hooks.patches import Patches
from .import_hook import OnMxnetImport
from .native import FORKED, LOOK_UP
from .recorder import OTHER_PASS, TRAINING_PASS, UPDATE, Recorder
from .sampler import Sampler
from .surroundings import surroundings
from .tape import Tape
from .threads import OURS, patcher, refusal
from .ticks import Ticks, note_threads, python_threads

current: Optional["Recording"] = None

_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
_DAEMON = (
    "the process that started the exporter has ended, and its metrics with it. If it trains in a child, as a daemon "
    "does, call mxnet_exporter.start() there, or keep it in the foreground under mxnet-exporter watch"
)
_QUEUED_WORK_SECONDS, _LAST_TICK_SECONDS, _LAST_DRAIN_SECONDS = 0.3, 2.0, 20.0
_ROOM_FOR_STACKS = 24_000  # in a segment

_native: Optional[native.Portable] = None
_tape: Optional[Tape] = None


def write_to_stderr(text: str) -> None:
    """For what no reader will see."""
    with suppress_ours(OSError):
        os.write(2, f"mxnet-exporter: {text}\n".encode(errors="replace"))


class Recording:
    def __init__(
        self,
        options: Dict[str, Any],
        destination: Destination,
        at_exit: Optional[Callable[[bool], None]] = None,
        give_up: Callable[[str], None] = write_to_stderr,
    ) -> None:
        """`options` are as `Settings.for_a_job` gives them. `at_exit` must call `finish`. Raises OSError."""
        global _native, _tape
        self.options = options
        self._destination = destination
        self._finish = at_exit or self.finish
        self._give_up = give_up
        self.id = ""
        self._native = _native = _native or native.load()
        if current:  # it has stopped, or is that of the process from which this one was forked
            current.recorder.look_up(False)
            current.close()
        if not _tape and destination.room() < layout.SMALLEST_BYTES:
            raise OSError("the spool's disk is full")
        self.tape = _tape = _tape or Tape(_native, min(options["spool_limit"], destination.room()))
        self.attachment: Optional[Attachment] = None
        self._parts: Dict[str, Part] = {}
        self._messages: Deque[str] = deque(maxlen=100)
        self.recorder: Recorder = Recorder(_native, self.part("steps"), self._look_up)
        self._facts: Dict[str, Any] = {}
        self._patches, self._cuda = Patches(), Cuda()
        self._locks: Dict[int, Any] = {}  # by process, since a fork may find one taken
        self._sampler: Optional[Sampler] = None
        self._ticks: Optional[Ticks] = None
        self._import_hook: Optional[OnMxnetImport] = None
        self._is_closed = self._has_noted_surroundings = False
        self._typed: object = None

    def start(self, is_late: bool, waits_for_work: bool = False) -> None:
        """`is_late` says that the script may have used MXNet. With `waits_for_work`, the tape is opened only then."""
        global current
        current, self._native.flags[FORKED], self._native.flags[LOOK_UP] = self, 0, waits_for_work
        self.exits = Exits(self.recorder, self._patches)
        self._native.allow_tracer(self.options["host_process"])
        if not waits_for_work:
            self._open(with_totals=False)
        self._import_hook = OnMxnetImport(lambda mx: self._attach(mx, is_late))

    def part(self, name: str) -> Part:
        """It shows in the metrics from the first time that it is asked for."""
        return self._parts.get(name) or self._parts.setdefault(name, Part(name, self.say))

    def say(self, text: str) -> None:
        """For the reader's log."""
        self._messages.append(text[:3000])

    def tell(self, name: str, value: Any) -> None:
        if self._facts.get(name) != value:
            self._facts[name] = value
            self.recorder.look_up(False)
            if self.recorder.events:
                self._describe()

    def ask_for_gpus(self) -> Any:
        return self._destination.ask_for_gpus(self._cuda.devices())

    def _attach(self, mx: Any, is_late: bool) -> None:
        if patcher():
            return self._native.wake()
        self.recorder.look_up(False)
        if self._is_closed:
            return
        attachment = Attachment(mx, self, self._patches)
        try:
            attachment.install(self._native, self._destination, is_late)
        finally:
            self.attachment = attachment
            self._turn_on()

    def _turn_on(self) -> None:
        is_open, directory = self.recorder.events is not None, self._destination.directory
        if self.attachment:
            self.attachment.turn_on(is_open)
        if self.attachment and is_open:
            self._describe()
            if directory:  # after MXNet has set its own handlers
                self._native.watch_ending(os.path.join(directory, layout.CRASH), self._destination.mode)
        atexit.unregister(self._at_exit)
        atexit.register(self._at_exit)  # hooks run last first, and ours must run before MXNet shuts its engine down

    def _open(self, with_totals: bool) -> None:
        self.id, recorder = os.urandom(8).hex(), self.recorder
        self._facts.update(id=self.id, process=os.getpid(), identity=identity_of(os.getpid()), options=self.options)
        self._facts.update(began=time.monotonic(), started=time.time(), waited_for_work=with_totals)
        self._facts.update(rank=launcher.rank(os.environ), is_kvstore_worker=launcher.is_kvstore_worker(os.environ))
        self._destination.open(self.tape, with_totals, self.id, self._describe)
        events, sampling, self._has_noted_surroundings = Events(self.tape), self.part("parts"), False
        if self.tape.sizes.segment_bytes < _ROOM_FOR_STACKS:
            sampling.failed("the tape is too small for stacks. Raise spool_limit, or make room on its disk", True)
        self._ticks = Ticks(self.tape, self._native.library, recorder, self.options["interval"])
        self._sampler = Sampler(self._native, recorder, sampling, self._tick, self._tick_is_due)
        recorder.events, recorder.reads, self._native.flags[LOOK_UP] = events, 0, process.has_prompt()
        recorder.wanted |= {UPDATE, TRAINING_PASS, OTHER_PASS} if sampling.on else set()
        self._sampler.start(events)
        self._turn_on()
        if process.is_multiprocessing_child():  # which leaves through os._exit, and so skips the exit hooks
            sys.modules["multiprocessing.util"].Finalize(None, self._at_exit, exitpriority=100)

    def _describe(self) -> None:
        """Writes the status: what is known of the process as a whole."""
        threads = [getattr(one, "native_id", None) or 0 for one in python_threads().values()]
        shell = "ipython" if process.ipython() else "python" if hasattr(sys, "ps1") else ""
        status = {
            **self._facts,
            **(self.attachment.facts() if self.attachment else {}),
            "main_thread": threading.main_thread().ident,
            "python_threads": [self._sampler.native_id if self._sampler else 0, *threads][:64],
            "shell": shell,
            "is_distributed": launcher.is_distributed(os.environ),
            "is_disposable": bool(getattr(process.as_multiprocessing_has_it(), "daemon", False)),
            "workers": process.workers(),
            "full_descriptors": process.full_descriptors(),
            "gpu_variables": {name: os.environ[name][:1000] for name in _GPU_VARIABLES if name in os.environ},
            "passes_without_room": self.recorder.passes_without_room,
            "parts": {name: part.report() for name, part in list(self._parts.items())},
        }
        self.tape.publish(status)

    def _look_up(self, is_work: bool) -> None:
        flags, recorder = self._native.flags, self.recorder
        if flags[FORKED] or (is_work and not recorder.events):
            with self._locks.setdefault(os.getpid(), RLock()):
                if flags[FORKED]:
                    self._in_child()
                if is_work and not (recorder.events or self._is_closed):
                    self._begin_work()
        if self.attachment and self.attachment.wants_census and recorder.events and get_ident() not in OURS:
            self.attachment.wants_census, flags[LOOK_UP] = False, process.has_prompt()
            self.attachment.load_census()
        typed = process.has_prompt() and get_ident() == threading.main_thread().ident and process.latest_input()
        if typed and typed is not self._typed and recorder.events:
            self._typed = typed
            recorder.events.note_now("cell")

    def _in_child(self) -> None:
        """The tape is already this process's own, and in its memory. Our threads are gone."""
        self.recorder.events = self._sampler = None
        self._locks = {os.getpid(): self._locks[os.getpid()]}
        OURS.clear()
        self._native.drop_dead_threads()
        self.recorder.sites.clear()
        self._messages.clear()
        if self._ticks:
            self._ticks.close()
        if self.attachment:
            self.attachment.in_child()
        self._native.flags[FORKED] = 0

    def _begin_work(self) -> None:
        library, is_watched = patcher(), self.options["watched"]
        if library and is_watched:
            self._give_up(refusal(library))
        if not is_watched and identity_of(self._facts["process"]) != self._facts["identity"]:
            write_to_stderr(_DAEMON)
        if library or not is_watched or process.is_loader_worker():
            return self.close()
        try:
            self._open(with_totals=True)
        except Exception as error:
            self.close()
            self._give_up(f"this process is not followed, and goes on: {ours(error)}")

    def _tick_is_due(self, now: float) -> float:
        profiling = self.attachment and self.attachment.profiling
        return min(self._ticks.due - now if self._ticks else 1.0, profiling.drain_is_due(now) if profiling else 10.0)

    def _tick(self, is_flush: bool) -> None:
        events, ticks, sampler, sampling = self.recorder.events, self._ticks, self._sampler, self.part("parts")
        if not (events and ticks and sampler):
            return
        library = None if is_flush else patcher()
        ticks.schedule()
        try:
            self._follow(self._destination.requests(), events, sampler)
            self.part("steps").dropped, self._facts["cuda"] = events.dropped, self._cuda.devices()
            while self._messages:
                events.note_now("message", self._messages.popleft())
            if self.attachment and sampling.on and (is_flush or not self._has_noted_surroundings):
                self._has_noted_surroundings = True
                events.note_now("surroundings", *surroundings())
            self._describe()
            ticks.note(events, sampling.on, sampler.cpu_seconds, is_flush)
            if library:  # it ends as after stop(), so that a sidecar does not take it for dead
                self.tape.counts.ending = layout.FINISHED
                self.close()
                self._give_up(refusal(library))
        except Exception as error:
            self.part("spool").failed(error)
        self._destination.after_tick()

    def _follow(self, requests: Dict[str, Any], events: Events, sampler: Sampler) -> None:
        events.keep_from, sampler.need = int(requests.get("keep_from", 0)), float(requests.get("need", 1))
        sampler.wants_helpers = bool(requests.get("helpers"))
        for part in list(self._parts.values()):
            part.review()
        for part, tick in self.attachment.tickers if self.attachment else ():
            try:
                if part.on:
                    tick(events, requests)
            except Exception as error:
                part.failed(error)
        if self.part("parts").on:
            self.recorder.wanted |= {UPDATE, TRAINING_PASS, OTHER_PASS}
        if process.has_prompt():
            self._native.flags[LOOK_UP] = 1

    def flush(self, patience: float, is_last: bool = False) -> bool:
        """Has the sampler tick. False if we would wait for ourselves, as in a handler amid `profiler.dump()`."""
        self.recorder.look_up(False)
        profiling = self.attachment and self.attachment.profiling
        can_wait = not (profiling and profiling.is_held_by_this_thread())
        if self._sampler:
            self._sampler.tick_now(patience * can_wait, is_last)
        return can_wait

    def _at_exit(self) -> None:
        with suppress_ours():
            self.recorder.look_up(False)
            self._finish(self.exits.has_failed())

    def finish(self, failed: bool) -> None:
        """Under `watch` the hooks stay, since a later exit hook of the script's may do work."""
        self.recorder.look_up(False)
        events, profiling = self.recorder.events, self.attachment and self.attachment.profiling
        try:
            if events and not self.tape.counts.ending:
                self.tape.counts.signal = 0  # it has survived any
                error = self.exits.error() if failed else None
                self._facts["was_interrupted"] = isinstance(error, KeyboardInterrupt)
                with suppress_ours():
                    if isinstance(error, Exception) and self.part("parts").on:
                        note_threads(events)
                        note_exception(events, error)
                        process.poll_workers()
                    elif not failed:
                        self._let_queued_work_finish()
                self.flush(_LAST_DRAIN_SECONDS if profiling else _LAST_TICK_SECONDS, is_last=True)
                self.tape.counts.ending = layout.FAILED if failed else layout.FINISHED
        finally:
            if profiling or not self.options["watched"]:
                self.close()

    def _let_queued_work_finish(self) -> None:
        """Only briefly: at exit MXNet skips what is still queued, and waiting for all of it would delay the end."""
        counts = self.tape.counts
        marks = self.recorder.marks
        calls = 0
        deadline = time.monotonic() + _QUEUED_WORK_SECONDS
        while (
            marks
            and (counts.calls != calls or (counts.operator_count > 1 and not calls))
            and time.monotonic() < deadline
        ):
            calls, stamps = counts.calls, counts.stamp_count
            marks.push(0, ())
            while time.monotonic() < deadline:
                time.sleep(0.003)
                if counts.stamp_count > stamps:
                    break
            if not counts.calls:
                return

    def close(self) -> None:
        """Takes our hooks out. The tape keeps what it holds until the next recording."""
        was_closed, self._is_closed, self.recorder.events = self._is_closed, True, None
        if was_closed:
            return
        atexit.unregister(self._at_exit)
        for part in self._parts.values():
            part.close()
        if self._sampler and self._ticks:
            self._sampler.close()
            self._ticks.close()
        if self._import_hook:
            self._import_hook.cancel()
        if self.attachment:
            self.attachment.turn_off()
        self._patches.undo()
        self._native.watch_ending(None)
        if get_ident() not in OURS:
            self.recorder.free_graphs()
