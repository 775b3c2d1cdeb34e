"""What the hooks share. It decides nothing, and never waits."""

import os
import sys
from _thread import _local, get_ident  # bound now, before any monkey patching
from collections import deque
from time import monotonic
from typing import Any, Callable, Deque, Dict, Optional, Sequence, Set, Tuple

from .events import Events, Facts
from .faults import ours, suppress_ours
from .frames import Frame, Stack, stack_of
from .health import Part
from .marks import Handle, Marks
from .native import BLOCKS, DEPTH, FRESH, LOOK_UP, PASS, Portable

NOT_READ, WAITED_FOR, VALUES_READ = range(3)
FORWARD, BACKWARD, UPDATE = "forward", "backward", "update"  # the stages of a pass
TRAINING_PASS, OTHER_PASS = "training", "other"  # with UPDATE, the kinds of site
SEPARATOR = "\x1f"  # of a pass's facts, on the tape

_MOST_PASSES, _MOST_PHASES = 2000, 16


class Thread:
    __slots__ = ("awaited", "depth", "hints", "id", "in_network", "loading", "opens_scope", "sets_up", "words")

    def __init__(self, words: memoryview) -> None:
        self.id, self.words, self.depth = get_ident(), words, 0
        self.in_network = self.opens_scope = self.sets_up = False
        self.loading = False  # a block that is called meanwhile is a transform
        self.hints: Tuple[int, ...] = ()
        self.awaited: Sequence[Handle] = ()  # the outputs of its latest inference, until it has waited for one


class _Local(_local):
    def __init__(self, native: Portable) -> None:
        self.thread = Thread(native.thread_words())


class Recorder:
    """`look_up` does all that is rare and slow. It is told whether the thread is about to do work of its own."""

    def __init__(self, native: Portable, part: Part, look_up: Callable[[bool], None]) -> None:
        self.local, self.flags, self.part, self.look_up = _Local(native), native.flags, part, look_up
        self.events: Optional[Events] = None  # None until a forked child does work of its own
        self.marks: Optional[Marks] = None
        self.names_mark: Optional[Callable[[float], bool]] = None  # where the profiler is the source
        self.text: Optional[Callable[[str], int]] = None  # its place on the tape, where the timer keeps layers
        self.on_symbol: Optional[Callable[[Any, bool], None]] = None  # where the layers come from a symbol instead
        self.phase: Optional[str] = None
        self.read = VALUES_READ  # how far the results of the latest pass have been read
        self.reads = self.scopes = self.passes_without_room = 0
        self.not_finite: Set[Frame] = set()  # the lines whose latest scalar was NaN or infinite
        self.ends = 0  # events so far that may have ended a step
        self.latest_weights: Callable[[], Sequence[Handle]] = tuple  # of the network that was called last
        self.wanted: Set[str] = set()  # the kinds of site that are yet to be seen in this tick
        self.sites: Deque[Tuple[str, int, str, Stack]] = deque(maxlen=3)
        self.unfreed: Deque[Callable[[], None]] = deque()  # for each graph that one of our threads would have freed
        self._wake = native.wake
        self._passes: Dict[Facts, int] = {}
        self._phases = {"train", "validation"}

    def failed(self, error: Exception) -> None:
        """The one guard of every hook. A fault of ours turns them off for a while, and the script's exceptions pass."""
        self.part.failed(ours(error))

    def note(self, facts: Facts, start: float, end: float) -> int:
        if self.flags[LOOK_UP]:
            self.look_up(False)
        return self.events.note(facts, start, end) if self.events else 0

    def note_now(self, *facts: Any) -> None:
        now = monotonic()
        self.note(facts, now, now)

    def begin_work(self, thread: Thread, facts: Facts) -> None:
        """A pass which shows that this process is more than a helper."""
        if self.flags[LOOK_UP]:
            self.look_up(True)
        self.begin_pass(thread, facts)

    def begin_pass(self, thread: Thread, facts: Facts) -> None:
        """Its facts are its stage, its phase, its network, and whether it is recorded and in training mode."""
        if self.text:
            words = thread.words
            words[PASS], words[BLOCKS] = self._passes.get(facts) or self._new_pass(facts, self.text), FRESH

    def _new_pass(self, facts: Facts, place_of: Callable[[str], int]) -> int:
        """Its number is the place of its facts. The timer reads the stage from the lowest bits."""
        stage, phase, network, recorded, training = facts
        text = SEPARATOR.join(
            (stage, "-" if phase is None else f"+{phase}", (network or "")[:64], f"{recorded:d}{training:d}")
        )
        place = place_of(text) if len(self._passes) < _MOST_PASSES else 0
        if not place:
            self.passes_without_room += 1
            return 0
        self._passes[facts] = place + (stage == BACKWARD) + 2 * (stage == UPDATE and network is not None)
        return self._passes[facts]

    def note_forward(self, facts: Facts, start: float, recorded: bool, written: Optional[Sequence[Handle]]) -> None:
        """With `written`, it may end a step."""
        end = monotonic()
        number, self.read, kind = self.note(facts, start, end), NOT_READ, TRAINING_PASS if recorded else OTHER_PASS
        if written is not None:
            self._mark(number, end, written)
        if kind in self.wanted:
            self._note_site(kind)
        if self.unfreed:
            self.free_graphs()

    def note_end(self, thread: Thread, facts: Facts, start: float, written: Sequence[Handle]) -> None:
        """Of an update, or of the script's own step. `written` are complete when the engine has come as far."""
        end, words = monotonic(), thread.words
        thread.in_network = thread.loading = False  # in case a signal's exception cut a hook short
        thread.depth = words[DEPTH] = words[PASS] = 0
        self.read = NOT_READ
        self._mark(self.note(facts, start, end), end, written)
        if UPDATE in self.wanted:
            self._note_site(UPDATE)

    def _mark(self, number: int, now: float, written: Sequence[Handle]) -> None:
        self.ends += 1
        if number and self.marks:
            self.marks.push(number, written, self.names_mark is not None and self.names_mark(now))

    def _note_site(self, kind: str) -> None:
        """Where in the script the loop is. The sampler does the rest."""
        self.wanted.discard(kind)
        with suppress_ours(OSError):
            self.sites.append((kind, get_ident(), os.readlink("/proc/thread-self"), stack_of(sys._getframe())))
        self._wake()

    def free_graphs(self) -> None:
        with suppress_ours(IndexError):
            while True:
                self.unfreed.popleft()()

    def explicit_step(self, samples: Optional[int]) -> None:
        try:
            if self.flags[LOOK_UP]:
                self.look_up(True)
            if self.part.on:
                thread = self.local.thread
                count = None if samples is None else max(int(samples), 0)  # it may be NumPy's
                self.note_end(thread, ("explicit", thread.id, self.phase, count), monotonic(), self.latest_weights())
        except Exception as error:
            self.failed(error)

    def set_phase(self, name: Optional[str]) -> Optional[str]:
        """Returns the one before."""
        if name is not None and name not in self._phases:
            if len(self._phases) < _MOST_PHASES:
                self._phases.add(name)
            else:
                name = "(other)"
        previous, self.phase = self.phase, name
        return previous
