"""Makes one window after another of a tape's readings. Each part may fail without taking the others with it."""

from __future__ import annotations

from collections import defaultdict
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional

from msgspec import Struct, field, structs

from ...health import Health
from ...job import layout
from ...job.events import CELL
from ...log import warn
from ...model.records import TraceBatch
from ...model.vitals import Ending, Setup, WorkerDeath
from ...model.window import FORMAT_VERSION, RunInfo, SourceHealth, Surroundings, UserValue, Window
from ..layers.phases import Phases
from ..layers.symbols import Symbols
from ..parts.helpers import Helpers
from ..parts.parts import Parts
from ..parts.sites import Sites
from ..parts.stacks import place_in
from ..steps.loop import Counted, Loop, Moment
from ..steps.spans import Urgency
from ..tape import events
from ..tape.events import Decoder, Event, Tick
from ..tape.gains import Seen
from ..tape.paces import Paces
from ..tape.pauses import Pauses
from ..tape.reading import HostReading, PartHealth, Reading, Status
from ..tape.tables import STAMP, Tables
from . import drains, incidents
from .activity import Activity
from .calls import TimedCalls
from .cpu_wait import CpuWait
from .overhead import Overhead
from .piece import Piece, cut
from .progress import Progress
from .scalars import Scalars

_SMALLEST_CLOCK_JUMP = 0.1
_STALE_HOST_SECONDS = 10.0
_LONGEST_PAGE_FAULT = 4e-6  # with the release of its page


class Cursor(Struct):
    """How far a tape has been read. A checkpoint stores it."""

    number: int = 0  # of the next event
    ended_at: float = 0.0  # the last window
    timed_until: float = 0.0
    calls_read: int = 0  # of the ring
    slow_calls_read: Optional[int] = None
    seen: Seen = field(default_factory=Seen)
    counted: Counted = field(default_factory=Counted)
    steps: Dict[str, int] = {}  # by phase
    counters: List[UserValue] = []
    markers: List[UserValue] = []
    trace_seconds: float = 0.0
    ending: Optional[Ending] = None
    is_over: bool = False
    worker_death: Optional[WorkerDeath] = None
    surroundings: Optional[Surroundings] = None

    def oldest_segment(self, sizes: layout.Sizes) -> int:
        """A new reader goes through a segment again, from which the step builder learns the loop's habits."""
        undecided = min([self.number, *self.counted.open_inferences])
        return max(undecided // (sizes.segment_bytes // CELL.size) - 1, 1)


class Made(NamedTuple):
    window: Window
    trace: TraceBatch | str  # or the name of the profiler's file
    lost_windows: int  # before it
    has_worked: bool


class WindowMaker:
    def __init__(self, reading: Reading, cursor: Cursor, info: RunInfo | None = None) -> None:
        status, cells = reading.status, reading.sizes.segment_bytes // CELL.size
        self.info, self.tables = info or _info_of(status), Tables(reading.sizes)
        self.wants_trace, self.heard_at = True, reading.time
        self.loop, self.symbols = Loop(status, cursor.counted), Symbols()
        sites = self._sites = Sites()
        self.parts = Parts(sites, self.loop)
        self.progress = Progress(sites, self.loop)
        self.activity = Activity(self.loop)
        self._cursor, self._decoder = cursor, Decoder(cells, cursor.oldest_segment(reading.sizes) * cells)
        cursor.ended_at, cursor.timed_until = cursor.ended_at or status.began, cursor.timed_until or status.began
        self._calls = TimedCalls(self.tables, cursor.seen, cursor.calls_read)
        self._paces = Paces(self.tables, self._calls.gains.name_of, cursor.slow_calls_read)
        self._phases = Phases(self.tables, self._calls.gains.name_of, self.loop, cursor.steps)
        self._pauses, self._texts, self._cpu_wait, self._overhead = Pauses(), drains.Texts(), CpuWait(), Overhead()
        self._helpers, self._scalars = Helpers(), Scalars()
        self._healths: dict[str, Health] = {}
        self._waiting: list[Event] = []
        self._tick = Tick(0, 0, 0, 0, 0, status.started - status.began, False, [], 0, 0, False)
        self._host: HostReading | None = None
        self._memory_complete: bool | None = None
        self._state, self._clock_jump = "starting", 0.0

    @property
    def ended_at(self) -> float:
        return self._cursor.ended_at

    def cursor(self) -> Cursor:
        cursor = self._cursor
        cursor.counted = self.loop.counted()
        cursor.calls_read, cursor.slow_calls_read = self._calls.ring.read_until, self._paces.slow_read
        cursor.steps = self._phases.periods.steps
        return cursor

    def add(self, reading: Reading) -> Iterator[Made]:
        host, new = reading.host, self._decoder.decode(reading.cells)
        self.tables.update(reading)
        self._pauses.find(new, reading.status)
        self._waiting += new
        if self._decoder.gaps:  # so that no step spans one
            self._waiting = [event for event in self._waiting if event.number >= self._decoder.gaps[-1]]
        self.heard_at = reading.time if new else self.heard_at
        stamps = STAMP.iter_unpack(reading.stamps)
        self.loop.add_stamps([(mark, self._pauses.on_the_loops_clock(at / 1e9)) for mark, at in stamps if mark])
        self._go_through_old_events(reading.status)
        is_in_python = bool(host and (host.is_stopped or any('  File "' in one.text for one in host.stacks.values())))
        awaits_requests = self.activity.may_serve(self._tick.listens) and not is_in_python
        for piece in cut(self._waiting, reading, self._cursor.ended_at, awaits_requests and bool(reading.tables)):
            yield self._make(piece, reading)

    def _go_through_old_events(self, status: Status) -> None:
        """After a restart. What was undecided at the checkpoint comes out with the next window."""
        if self._waiting and self._waiting[0].number < self._cursor.number:
            old = [event for event in self._waiting if event.number < self._cursor.number]
            piece = Piece(old, self._cursor.ended_at, False)
            self._sites.add(piece.all(events.Site))
            self._texts.take(piece.all(events.Text), piece.last(events.Drain))
            self._tick = piece.last(Tick) or self._tick
            self._waiting[: len(old)] = piece.spans

    def _make(self, piece: Piece, reading: Reading) -> Made:
        status, cursor, before = reading.status, self._cursor, self._tick
        self._tick, lost = piece.last(Tick) or before, self._lost_windows(piece)
        window = self._open(piece, reading, before)
        samples = [one for one in piece.all(events.Sample) if not self._pauses.is_within(one.end)]
        is_new = bool(piece.spans) and piece.spans[-1].number >= cursor.number
        cursor.number = max(cursor.number, piece.events[-1].number + 1 if piece.events else 0)
        self._pauses.cut_from(piece.events)
        self._sites.add(piece.all(events.Site))
        host = self._add_host(window, piece, reading)
        is_last, is_flush = reading.is_over and piece.is_current, any(tick.is_flush for tick in piece.all(Tick))
        urgency = Urgency.FINAL if is_last else Urgency.FLUSH if is_flush else Urgency.ROUTINE
        now = self._pauses.on_the_loops_clock(piece.now)
        moment = Moment(now, self._tick.wall_offset + piece.now - now, urgency, self._tick.listens, piece.is_current)
        self._attempt("steps", lambda: self.loop.read(window, piece.spans, moment, status))
        has_waited = is_flush and not (piece.spans and piece.spans[-1].number > self._tick.number) and not is_last
        trace = self._add_calls(window, piece, status, has_waited, is_last, bool(lost))
        is_busy, threads = is_new or bool(window.calls) or self._tick.calls != before.calls, piece.last(events.Threads)
        kernel, faults = (new - old for new, old in zip(self._tick.kernel, before.kernel))
        window.vitals.faulting_seconds = max(min(kernel, faults * _LONGEST_PAGE_FAULT), 0.0) * bool(before.kernel[1])
        window.vitals.reads = max(self._tick.reads - before.reads, 0)
        window.vitals.has_mkldnn = status.has_mkldnn
        window.vitals.is_distributed, window.vitals.longest_weights = status.is_distributed, status.longest_weights
        self._attempt("activity", lambda: self.activity.read(window, is_busy, moment.listens, threads, host, status))
        self._attempt("parts", lambda: self.parts.read(window, piece.spans, samples, piece.all(events.Collection)))
        has_calls = bool(window.calls or window.vitals.reads) or self._tick.calls != before.calls
        self._attempt("progress", lambda: self.progress.read(window, piece.spans, has_calls, threads, host, status))
        self._attempt("stacks", lambda: self._add_incidents(window, piece, status))
        self._attempt("stacks", lambda: self._add_lines(window, piece, host))
        if piece.is_current:
            self._attempt("cpu_wait", lambda: self._cpu_wait.read(window, host, status))
            outside = reading.reader_seconds + (host.cpu_seconds if host else 0.0)
            costs = len(piece.spans), self._tick.sampler_seconds, outside, self.tables.counts.gpu_events
            self._attempt("overhead", lambda: self._overhead.read(window, *costs))
        has_worked = bool(window.steps or window.inferences or window.calls or window.out_of_memory or self._tick.calls)
        self._state = "running" if has_worked else self._state
        window.state, cursor.is_over = window.state or self._state, is_last
        window.sources = self._sources(status, host)
        return Made(window, trace, lost, has_worked or self.loop.role.has_network)

    def _open(self, piece: Piece, reading: Reading, before: Tick) -> Window:
        status, cursor, offset = reading.status, self._cursor, self._tick.wall_offset
        since, cursor.ended_at = cursor.ended_at, max(piece.now, cursor.ended_at)
        seconds = cursor.ended_at - since - self._pauses.suspended(since, cursor.ended_at)
        window = Window(FORMAT_VERSION, self.info, 0, piece.now + offset, cursor.ended_at - status.began, seconds, "")
        window.mxnet_version, self.info.disposable = status.mxnet_version, status.is_disposable
        jump = offset - before.wall_offset if abs(offset - before.wall_offset) > _SMALLEST_CLOCK_JUMP else 0.0
        window.clock_jump, self._clock_jump = jump or self._clock_jump, jump  # a call that spans it may end in the next
        if reading.is_over and piece.is_current and self.tables.counts.ending and not self.fatal_signal:
            window.final, window.state = True, "failed" if self.tables.counts.ending == layout.FAILED else "finished"
        for message in piece.all(events.Message):
            warn(message.text)
        return window

    @property
    def fatal_signal(self) -> int | None:
        """Not one from which the process went on."""
        counts = self.tables.counts
        return counts.signal if counts.signal and counts.signal_time / 1e9 > self._cursor.ended_at - 2 else None

    def _lost_windows(self, piece: Piece) -> int:
        """A gap from before the checkpoint has cost nothing."""
        gaps, last = self._decoder.gaps, piece.events[-1].number if piece.events else 0
        own = [gap for gap in gaps if gap <= last]
        del gaps[: len(own)]
        if not own or own[-1] <= self._cursor.number:
            return 0
        self.loop.builder.interrupt()
        self._health("steps").dropped = self._decoder.lost_cells
        resumed = next(event.end for event in piece.events if event.number >= own[-1])
        return max(round((resumed - self._cursor.ended_at) / self.info.interval), 1)

    def _add_host(self, window: Window, piece: Piece, reading: Reading) -> HostReading | None:
        """Of a process that has ended, the last reading stands."""
        is_gone = not reading.host or (reading.is_over and not reading.host.process)
        host = self._host = self._host if is_gone else reading.host
        is_fresh = host is not None and abs(piece.now - host.time) < _STALE_HOST_SECONDS + self.info.interval
        host = host if is_fresh and (piece.is_current or window.seconds < self.info.interval) else None
        if host:
            window.process, window.vitals.held_bytes, window.gpus = dict(host.process), host.held_bytes, host.gpus
        if self._tick.process_seconds:
            window.process["process_cpu_seconds_total"] = self._tick.process_seconds
        return host

    def _add_calls(
        self, window: Window, piece: Piece, status: Status, has_waited: bool, is_last: bool, follows_a_gap: bool
    ) -> TraceBatch | str:
        cursor, offset = self._cursor, self._tick.wall_offset
        window.user_counters = cursor.counters = drains.with_values(cursor.counters, piece.all(events.Value), False)
        window.user_markers = cursor.markers = drains.with_values(cursor.markers, piece.all(events.Value), True)
        if status.source == "timer":
            batch = self._add_timed_calls(window, piece, status, has_waited, is_last, follows_a_gap)
            batch.ranges = drains.add_ranges(window, piece.all(events.Range), offset)
            return batch
        drain, cursor.timed_until = piece.last(events.Drain), cursor.ended_at
        table, symbol = self._texts.take(piece.all(events.Text), drain)
        if drain:
            drains.add_drain(window, drain, table)
            self._memory_complete = drain.memory_complete
            cursor.trace_seconds += drain.trace_seconds
        window.memory_complete, window.trace_cpu_seconds = self._memory_complete, cursor.trace_seconds
        if symbol:
            self.symbols.add(symbol)
        if status.has_layers:
            self._attempt("layers", lambda: window.graphs.extend(self.symbols.graphs(window.steps)))
        return drain.trace if drain else ""

    def _add_timed_calls(
        self, window: Window, piece: Piece, status: Status, has_waited: bool, is_last: bool, follows_a_gap: bool
    ) -> TraceBatch:
        cursor, calls, phases, batch = self._cursor, self._calls, self._phases, TraceBatch()
        window.by_timer, suspended = True, self._pauses.suspended(cursor.timed_until, cursor.ended_at)
        calls.gains.note_peaks(piece.all(Tick))
        if piece.is_current and self._attempt("timer", lambda: calls.read(window, status, suspended)):
            window.recorded_seconds = cursor.ended_at - cursor.timed_until - suspended
            cursor.timed_until = cursor.ended_at
        calls.describe(window, status)
        if status.has_layers:
            phases.sites.passes_without_room = status.passes_without_room
            phases.periods.is_spoiled |= follows_a_gap or bool(window.untimed_calls)
            self._attempt("layers", lambda: phases.read(window, piece.spans, has_waited or is_last, piece.is_current))
            self._health("layers").dropped = phases.sites.calls_without_room
        if window.recorded_seconds:
            self._attempt("timings", lambda: self._add_timings(window, has_waited or is_last))
        if window.recorded_seconds and status.options.mode != "light":
            layers, offset = phases.periods.layers, self._tick.wall_offset
            self._attempt("trace", lambda: batch.extend(calls.trace(window, self.wants_trace, layers, offset)))
        return batch

    def _add_timings(self, window: Window, at_once: bool) -> None:
        timings = self._paces.read(window.elapsed, self._tick.wall_offset, at_once)
        self._paces.name(self._phases.periods.layers if window.graphs else {}, self._phases.phase_of)
        window.timings = None if window.untimed_calls else timings

    def _add_incidents(self, window: Window, piece: Piece, status: Status) -> None:
        census, failure, ending = piece.last(events.Census), piece.last(events.OutOfMemory), piece.last(events.Ending)
        vitals, package = window.vitals, self._sites.package
        vitals.census = incidents.census_of(census, package) if census else None
        window.out_of_memory = incidents.out_of_memory_of(failure, self._tick.wall_offset) if failure else None
        if ending:
            self._cursor.ending = incidents.ending_of(ending, piece.last(events.Threads), package)
        vitals.ending, vitals.was_interrupted = self._cursor.ending, status.was_interrupted
        cursor, surroundings = self._cursor, piece.last(events.Surroundings)
        cursor.worker_death = incidents.with_deaths(cursor.worker_death, piece.all(events.WorkerDeath), window.elapsed)
        vitals.worker_death, vitals.full_descriptors = cursor.worker_death, status.full_descriptors
        cursor.surroundings = incidents.surroundings_of(surroundings) if surroundings else cursor.surroundings
        if cursor.surroundings:
            window.surroundings = structs.replace(cursor.surroundings, optimizer=status.optimizer or None)

    def _add_lines(self, window: Window, piece: Piece, host: HostReading | None) -> None:
        """What the job has noted of lines of the script, other than the samples of its loop."""
        vitals, package, graph = window.vitals, self._sites.package, piece.last(events.KeptGraph)
        stacks, setups = (one.stack for one in piece.all(events.Helper)), piece.all(events.Setup)
        vitals.helpers = self._helpers.read(stacks, host.samples if host else ())
        vitals.setups = [Setup(one.what, place_in(one.stack, package), one.end - one.start) for one in setups]
        vitals.not_finite = self._scalars.read(piece.all(events.Scalar), piece.spans, package)
        vitals.kept_graph = list(filter(None, [place_in(graph.stack, package)])) if graph else None

    def _health(self, name: str) -> Health:
        return self._healths.get(name) or self._healths.setdefault(name, Health(name))

    def _attempt(self, name: str, work: Callable[[], object]) -> bool:
        health = self._health(name)
        if health.ready():
            with health.attempt():
                work()
        return health.on

    def _sources(self, status: Status, host: HostReading | None) -> dict[str, SourceHealth]:
        """A part may have one half in the job and one here."""
        self._health("inferences").succeeded()
        self._health("inferences").dropped = self.loop.inferences.untimed
        sources = defaultdict(
            lambda: SourceHealth(True, age=0.0), {name: one.report() for name, one in self._healths.items()}
        )
        others: dict[str, PartHealth] = {**status.parts, **(host.parts if host else {})}
        for name, (up, errors, dropped, message) in others.items():
            own = sources[name]
            own.errors, own.dropped = own.errors + errors, own.dropped + dropped
            if not up:
                own.up, own.age, own.message = False, None, message
        sources["parts"].cpu_seconds += self._tick.sampler_seconds
        sources["steps"].dropped += self._decoder.damaged
        return dict(sources)


def _info_of(status: Status) -> RunInfo:
    """With no rank yet."""
    options = status.options
    return RunInfo(
        status.id,
        "",
        status.started,
        "profiler" if options.uses_profiler else options.mode,
        options.interval,
        options.trace_budget,
        options.slowdown_factor,
        options.baseline_hold,
        options.max_names,
        options.user_ranges,
        options.watched,
        max_overhead=options.allowance,
        process=status.process,
        rank_may_change=status.is_kvstore_worker and not options.rank,
    )
