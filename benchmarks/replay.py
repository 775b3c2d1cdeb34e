"""Plays a recording over and over, with no waiting. Its calls go through the timer's own code, its events through the
job's own writer, and the tape that they fill is read as `watch` reads one. Only MXNet and the clock are left out.
"""

import ctypes
import itertools
import os
import pickle
import subprocess
import tempfile
import traceback
from array import array
from collections import Counter
from ctypes import c_double, c_uint64
from functools import lru_cache
from pathlib import Path

from corpus import HERE, ROUNDING
from jobs import ROOT
from mxnet_exporter.analysis.live.follower import Follower
from mxnet_exporter.analysis.tape.reading import HostReading, Options
from mxnet_exporter.analysis.tape.tables import STAMP
from mxnet_exporter.job.events import Events
from mxnet_exporter.job.native import Native, Portable
from mxnet_exporter.job.tape import Tape
from mxnet_exporter.spool.tape_reader import TapeReader

_ON_WITH_LAYERS, _SPOOL_LIMIT = 5, 200e6


@lru_cache(maxsize=None)
def library():
    """It has one tape, so a process can have one player."""
    sources = ROOT / "exporter/mxnet_exporter/job/c"
    with tempfile.TemporaryDirectory() as folder:
        files = [HERE / "feed.c", *(sources / f"{name}.c" for name in ("record", "pace", "tables"))]
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", "-I", sources, *files, "-o", f"{folder}/feed", "-lm"], check=True
        )
        built = ctypes.CDLL(str(Path(folder, "feed")))
    built.feed_calls.restype, built.feed_calls.argtypes = (
        c_double,
        [*[c_uint64] * 3, ctypes.c_char_p, c_double, c_double],
    )
    return built


def in_a_fork(work, *arguments):
    """What it does to a player is undone."""
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        try:
            with open(writing, "wb") as pipe:
                pickle.dump(work(*arguments), pipe)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        data = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(data)


class Fed(Native):
    def __init__(self):
        Portable.__init__(self, "")
        self.library = library()

    def move_tape(self, *_):
        pass


def as_tuples(value):
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


class Player:
    has_stalls = True

    def __init__(self, recording):
        recording.stalls = recording.stalls if self.has_stalls else bytes(len(recording.stalls))
        self.recording, self.status, self.follower = recording, recording.status, Follower()
        self.status.began, self.status.started, self.status.options = 0.0, 0.0, Options(rank="0")
        self.tape = tape = Tape(Fed(), _SPOOL_LIMIT)
        tape.begin_in_memory()
        for at, data in recording.tables:
            tape.memory[at : at + len(data)] = data
        library().feed_load(recording.sites, recording.inputs, recording.times, recording.stalls, c_double(ROUNDING))
        library().timer_set_state(_ON_WITH_LAYERS)
        self.now, self.fault, self.faulty_marks = 0.0, None, []
        self._events, self._reader = Events(tape), TapeReader("", lambda size, at: bytes(tape.memory[at : at + size]))
        self._facts, self._stamps, self._waits = list(map(as_tuples, recording.facts)), [], Counter()
        self._firsts = [0, *itertools.accumulate(turn.calls for turn in recording.turns)]
        self.warm_up = len(recording.turns) // 8  # the turns of its start, which are played only once
        self._order = itertools.chain(range(self.warm_up), itertools.cycle(range(self.warm_up, len(recording.turns))))
        self._has_updates, self._steps = any(facts[0] == "update" for facts in self._facts), 0
        self.own = array(
            "d", (ROUNDING ** (whole - stall) / 1e7 for whole, stall in zip(recording.times, recording.stalls))
        )
        on_cpu = not any(tape.counts.devices[at].context >> 16 == 2 for at in range(tape.counts.device_count))
        self._stretch = sum(ROUNDING**whole / 1e7 for whole in recording.times) / sum(self.own) if on_cpu else 1.0

    def plant(self, fault, sites):
        self.fault, self._steps = fault, 0
        self._slow_sites = bytes(site in sites for site in range(self.tape.sizes.sites))

    def faulty_steps(self, most):
        """The numbers that the reader has given the first ones."""
        steps = self.follower.run._analysis._marked._steps
        return [steps[mark].number for mark in self.faulty_marks[:most] if mark in steps]

    def play(self):
        """Until the next reading. Returns the snapshot."""
        due, follower = int(self.now) + 1, self.follower
        while self.now < due:
            self._play_turn(next(self._order))
        self._events.note(("tick", 0, 0, 0.0, not self._has_updates, (), 0.0, 0.0, False), self.now, self.now)
        reading = self._reader.read(self.status, False)
        reading.time = reading.wall_time = self.now
        reading.stamps, self._stamps = b"".join(self._stamps), []
        reading.host = HostReading(self.now, threads={one: (0, 1000 * wait) for one, wait in self._waits.items()})
        follower.add(reading)
        follower.info.rank = "0"
        follower.fold(lambda _: None)
        self._events.keep_from = follower.cursor.oldest_segment(self.tape.sizes)
        snapshot = follower.run.snapshot
        assert not [health.message for health in snapshot.sources.values() if health.errors]
        return snapshot

    def _play_turn(self, index):
        """What its calls lose delays its last span, and all that follows."""
        turn, fault, began = self.recording.turns[index], self.fault, self.now
        is_slow = bool(fault) and not self._steps % fault.every
        slow, ratio = (self._slow_sites, fault.ratio) if is_slow else (None, 1)
        first, length = self._firsts[index], max(turn.spans[-1][2], 1) / 1e6
        delay = library().feed_calls(first, turn.calls, round(1e9 * began), slow, ratio, self._stretch) / 1e9
        delay = length * (ratio - 1) if is_slow and fault.slows_all else delay
        for facts, start, end in turn.spans[:-1]:
            self._events.note(self._facts[facts], began + start / 1e6, began + end / 1e6)
        facts, self.now = self._facts[turn.spans[-1][0]], began + length + delay
        mark = self._events.note(facts, min(began + turn.spans[-1][1] / 1e6, self.now), self.now)
        library().timer_mark(None, c_uint64(mark))
        self._stamps.append(STAMP.pack(mark, round(1e9 * (began + turn.passed / 1e6 + delay))))
        for thread, wait in turn.waits.items():  # a longer step also waits longer for a core
            self._waits[thread] += round(wait * (1 + (ratio > 1) * delay / length))
        self._steps += 1
        self.faulty_marks += [mark] * is_slow
