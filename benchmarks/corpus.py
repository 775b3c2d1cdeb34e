"""The recorded healthy runs on which the detector is scored. To record them again: corpus.py [JOB... | overloaded]

Each job runs alone and beside a noisy neighbour. Of each job, one of the two recordings is for tuning and the other is
held out. For `overloaded`, eight jobs at a time share two cores. One such crowd is for tuning, and another is held out.
A recording has the loop's events and every call, with times rounded to about 4%, which keeps the files small.
"""

import lzma
import math
import os
import subprocess
import sys
import tempfile
import time
from array import array
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from threading import Barrier
from typing import Any, Dict, List, Tuple

import msgspec

from jobs import CONFORMANCE, ROOT, python_for
from mxnet_exporter.analysis.steps.spans import Span
from mxnet_exporter.analysis.tape.events import Decoder
from mxnet_exporter.analysis.tape.reading import Status
from mxnet_exporter.analysis.tape.ring import RingReader
from mxnet_exporter.analysis.tape.tables import CALL, MARK, Tables
from mxnet_exporter.job.events import CELL, FACTS
from recordings import readings_in

FOLDER = ROOT / "tests/data/corpus"
OURS = ("mlp", "small_resnet", "bucketed_lstm", "validation", "custom", "buckets-600")
JOBS = (*OURS, *CONFORMANCE, "server", "gpu-1", "gpu-4")
SECONDS, MOST_CALLS = 27, 400_000
CROWDS = {
    "tuning": ("mlp", "small_resnet", "custom", "validation", "bucketed_lstm", "bert", "keras_cnn", "estimator"),
    "held-out": ("small_resnet", "bert", "keras_cnn", "gpu-4", "bucketed_lstm", "bucketing", "seq2seq", "server"),
}
CROWD_SECONDS = 80
ROUNDING = 1.08
HERE = Path(__file__).resolve().parent


class Turn(msgspec.Struct, array_like=True):
    """From one mark to the next. Times are microseconds, and moments count from the end of the turn before."""

    spans: List[Tuple[int, int, int]]  # an index of the recording's facts, a start and an end. The last has the mark.
    passed: int  # when the engine came to that mark
    calls: int
    waits: Dict[int, int]  # for a core, by thread, as the host has lately read them


class Recording(msgspec.Struct):
    status: Status
    tables: List[Tuple[int, bytes]]  # as they were at its end
    facts: List[Any]
    turns: List[Turn]
    # Of each call:
    sites: bytes
    inputs: bytes
    times: bytes  # nanoseconds, as a power of ROUNDING
    stalls: bytes  # how much lower that power is for its own time


def names(half):
    """`half` is "tuning" or "held-out"."""
    order = ("alone", "noisy") if half == "tuning" else ("noisy", "alone")
    return [f"{job}.{order[index % 2]}" for index, job in enumerate(JOBS)]


def overloaded_names(half):
    return [f"{job}.overloaded-{half}" for job in CROWDS[half]]


def load(name):
    return msgspec.msgpack.decode(lzma.decompress((FOLDER / f"{name}.xz").read_bytes()), type=Recording)


@contextmanager
def surroundings():
    """A scratch folder, and the environment in which any job runs from it."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([python_for("gpu"), ROOT / "tests/standin/build.py", folder], check=True, capture_output=True)
        paths = {"PYTHONPATH": f"{folder}:{ROOT / 'exporter'}", "LD_LIBRARY_PATH": folder, "HOME": folder}
        yield Path(folder), {**os.environ, **paths, "OMP_NUM_THREADS": "1", "MPLBACKEND": "Agg"}


def readings_of(spool, job, is_noisy, environment, seconds, start):
    settings = ["--spool", spool, "--spool-limit", "200MB", "--mode", "full", "--interval", "0.25"]
    command = [python_for(job), "-m", "mxnet_exporter", "run", *settings, HERE / "jobs.py", job]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=spool.parent, env=environment, **quiet)
    try:
        coming, readings = readings_in(spool), []
        while not any(reading.stamps for reading in readings):
            assert process.poll() is None, f"{job} ended before its first step"
            readings += next(coming)
        start.wait(300)  # a job that outlived its crowd would record a change of speed
        noise = is_noisy and subprocess.Popen([sys.executable, HERE / "noise.py", str(seconds)])
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            readings += next(coming)
    finally:
        process.kill()
        process.wait()
    if noise:
        noise.wait()
    return readings[:-12]  # the machine stalls as the others end


@lru_cache(maxsize=None)
def power_of(nanoseconds):
    return min(max(round(math.log(max(nanoseconds, 1) / 100, ROUNDING)), 0), 255)


def facts_of(span):
    kind = type(span).__name__.lower()
    return msgspec.json.encode([kind, *(getattr(span, name) for name in FACTS[kind].split())])


def all_in(readings):
    """The tables, the spans, and the calls. The last have the threads' waits for a core between them."""
    tables, cells = Tables(readings[0].sizes), readings[0].sizes.segment_bytes // CELL.size
    decoder, ring, spans, calls, patches, waited = Decoder(cells, cells), RingReader(tables, 0), [], [], {}, {}
    places = tables.sizes.places()
    for reading in readings:
        tables.update(reading)
        spans += (event for event in decoder.decode(reading.cells) if isinstance(event, Span))
        calls += CALL.iter_unpack(ring.records(ring.advance()))
        assert ring.gave_all
        for at, data in reading.tables:
            if not any(places[name][0] <= at < places[name][1] for name in ("ring", "slow_calls")):
                patches[at] = data
        threads = reading.host.threads if reading.host else {}
        calls.append({one: (now - waited.get(one, 0)) // 1000 for one, (_, now) in threads.items()})
        waited.update((one, now) for one, (_, now) in threads.items())
    return list(patches.items()), spans, calls


def recording_of(readings):
    tables, spans, calls = all_in(readings)
    places, facts, turns, kept = {span.number: at for at, span in enumerate(spans)}, {}, [], []
    first, counted, origin, waits = 0, 0, spans[0].start, {}
    for call in calls:
        if isinstance(call, dict):
            waits.update((thread, waits.get(thread, 0) + more) for thread, more in call.items() if more > 0)
        elif call[3] != MARK:
            kept.append(call)
        elif places.get(call[4], -1) >= first and counted < MOST_CALLS:
            own, first = spans[first : places[call[4]] + 1], places[call[4]] + 1
            times = [[round(1e6 * (moment - origin)) for moment in (span.start, span.end)] for span in own]
            listed = [(facts.setdefault(facts_of(span), len(facts)), *time) for span, time in zip(own, times)]
            turns.append(Turn(listed, round(call[0] / 1000 - 1e6 * origin), len(kept) - counted, waits))
            counted, origin, waits = len(kept), own[-1].end, {}
    _, _, microseconds, sites, own_times, _, inputs = zip(*kept[:counted])
    owns = [power_of(own // 100 * 100) for own in own_times]
    times = [
        own if abs(1000 * whole - exact) <= 1000 else max(power_of(1000 * whole), own)
        for whole, exact, own in zip(microseconds, own_times, owns)
    ]
    columns = array("H", sites).tobytes(), array("H", inputs).tobytes(), bytes(times)
    stalls = bytes(whole - own for whole, own in zip(times, owns))
    return Recording(readings[-1].status, tables, list(map(msgspec.json.decode, facts)), turns, *columns, stalls)


def record(name, seconds, start):
    job, company = name.split(".")
    with surroundings() as (folder, environment):
        readings = readings_of(folder / "spool", job, company == "noisy", environment, seconds, start)
    start.wait(300)
    recording = recording_of(readings)
    size = (FOLDER / f"{name}.xz").write_bytes(lzma.compress(msgspec.msgpack.encode(recording)))
    length = sum(turn.spans[-1][2] for turn in recording.turns) / 1e6
    print(f"{name}: {len(recording.turns)} turns, {len(recording.times)} calls, {length:.0f} s, {size} B", flush=True)


def record_crowd(half):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    crowd = overloaded_names(half)
    start = Barrier(len(crowd))
    with ThreadPoolExecutor(len(crowd)) as pool:
        list(pool.map(lambda name: record(name, CROWD_SECONDS, start), crowd))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    if sys.argv[1:] == ["overloaded"]:
        for half in CROWDS:
            record_crowd(half)
    else:
        for job in sys.argv[1:] or JOBS:
            for company in ("alone", "noisy"):
                record(f"{job}.{company}", SECONDS, Barrier(1))
