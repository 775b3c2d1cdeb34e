"""The recorded healthy runs on which the detector is scored. To record them again: corpus.py [JOB... | overloaded]

Each job runs alone and beside a noisy neighbour, with every call traced. Of each job, one of the two recordings is for
tuning and the other is held out. Durations on a CPU are rounded to about 4%, which keeps the files small.
For `overloaded`, eight jobs at a time share two cores. One such crowd is for tuning, and another is held out.
"""

import lzma
import math
import os
import subprocess
import sys
import tempfile
import time
from bisect import bisect_right
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Barrier
from typing import List, Optional, Tuple

import msgspec

from jobs import CONFORMANCE, ROOT, python_for
from mxnet_exporter.analysis.stats.engine_steps import MarkedSteps, by_start, is_judged
from mxnet_exporter.analysis.windows.maker import Cursor, WindowMaker
from mxnet_exporter.model.kinds import live_name
from mxnet_exporter.model.window import Step
from recordings import readings_in

FOLDER = ROOT / "tests/data/corpus"
OURS = ("mlp", "small_resnet", "bucketed_lstm", "validation", "custom", "buckets-600")
JOBS = (*OURS, *CONFORMANCE, "server", "gpu-1", "gpu-4")
SECONDS, MOST_CALLS = 18, 400_000
CROWDS = {
    "tuning": ("mlp", "small_resnet", "custom", "validation", "bucketed_lstm", "bert", "keras_cnn", "estimator"),
    "held-out": ("small_resnet", "bert", "keras_cnn", "gpu-4", "bert-parallel", "bucketing", "seq2seq", "server"),
}
CROWD_SECONDS = 80
HERE = Path(__file__).resolve().parent


class Recorded(msgspec.Struct, array_like=True):
    """One step. Times are microseconds, and moments count from the end of the step before."""

    step: Step
    length: int
    kinds: List[int]  # of each call, as an index of the recording's names and devices
    durations: List[int]
    starts: Optional[List[int]]  # kept only where calls overlap, on GPUs
    waits: List[Tuple[int, int]]  # for a core, by the busiest engine thread: when it was read, and how much more
    other_wait: float  # seconds, for the other threads


class Recording(msgspec.Struct):
    version: int
    kinds: List[Tuple[str, str]]
    steps: List[Recorded]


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


def windows_in(spool):
    """Those that are new each time, with their calls."""
    maker = None
    for readings in readings_in(spool):
        maker = maker or (readings and WindowMaker(readings[0], Cursor()))
        yield [made for reading in readings for made in maker.add(reading)]


def run_into(spool, job, is_noisy, environment, seconds, start):
    settings = ["--spool", spool, "--spool-limit", "200MB", "--mode", "full", "--layers", "off", "--interval", "0.25"]
    command = [python_for(job), "-m", "mxnet_exporter", "run", *settings, HERE / "jobs.py", job]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=spool.parent, env=environment, **quiet)
    try:
        coming, made = windows_in(spool), []
        while not any(one.window.steps for one in made):
            assert process.poll() is None, f"{job} ended before its first step"
            made += next(coming)
        start.wait(300)  # a job that outlived its crowd would record a change of speed
        noise = is_noisy and subprocess.Popen([sys.executable, HERE / "noise.py", str(seconds)])
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            made += next(coming)
    finally:
        process.kill()
        process.wait()
    if noise:
        noise.wait()
    return [(one.trace, one.window) for one in made]


def rounded(duration):
    return round(1.08 ** round(math.log(max(duration, 1), 1.08)))


def recording_of(windows):
    steps = {step.mark: step for _, window in windows for step in window.steps}
    pairs = (pair for _, window in windows for pair in zip(window.wait_samples, window.wait_samples[1:]))
    waits = [(moment, after - before) for (_, before), (moment, after) in pairs]
    others = [(window.time * 1e6, window.cpu_wait or 0.0) for _, window in windows]
    marked, kinds, recorded, calls_kept, previous = MarkedSteps(), {}, [], 0, None

    def within(items, start, end):
        return items[bisect_right(items, (start, math.inf)) : bisect_right(items, (end, math.inf))]

    for trace, window in windows:
        if window.partly_traced or not window.traced or calls_kept > MOST_CALLS:
            marked.interrupt()
            continue
        for whole in marked.split(sorted(trace.calls, key=by_start), steps):
            calls = [call for call in whole.calls if is_judged(call.name)]
            follows = previous and previous.step.number + 1 == whole.step.number
            start = previous.end if follows else whole.end - round(1e6 * whole.step.seconds)
            previous, on_gpu = whole, any(call.device.startswith("gpu") for call in calls)
            calls_kept += len(calls)
            one = Recorded(
                msgspec.structs.replace(whole.step, start=0, seconds=round(whole.step.seconds, 5)),
                whole.end - start,
                [kinds.setdefault((live_name(call.name), call.device), len(kinds)) for call in calls],
                [call.duration if on_gpu else rounded(call.duration) for call in calls],
                [call.start - start for call in calls] if on_gpu else None,
                [(moment - start, waited) for moment, waited in within(waits, start, whole.end)],
                sum(waited for _, waited in within(others, start, whole.end)),
            )
            recorded.append(one)
    return Recording(1, list(kinds), recorded)


def record(name, seconds, start):
    job, company = name.split(".")
    with surroundings() as (folder, environment):
        recording = recording_of(run_into(folder / "spool", job, company == "noisy", environment, seconds, start))
    size = (FOLDER / f"{name}.xz").write_bytes(lzma.compress(msgspec.msgpack.encode(recording)))
    calls, length = (sum(each) for each in zip(*((len(one.kinds), one.length / 1e6) for one in recording.steps)))
    print(f"{name}: {len(recording.steps)} steps, {calls} calls, {length:.0f} s, {size} B", flush=True)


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
