"""What watching costs: cost.py [--rounds N] [--seconds S] [--arms A,B] [--first] [JOB...]

A shared machine's speed drifts by tens of percent within seconds, and differs from process to process. So each arm is
paired with "off" inside one process: the two take turns of 50 ms, or of one step if that is longer, in random order.
An off turn has none of the arm's wrappers or threads. A timer that is off still passes calls on and counts memory. In
each round every arm gets a fresh process, which is on for S seconds, or a quarter of that if it is the tutorial's
arm. Turns are summed, since a median would drop the work that comes in lumps. The 95% intervals are over stretches
of the rounds. With --first there is no warm-up, and the seconds added are shown.

The reader cannot take turns, since it would judge them. So a further run has the job under a real `watch`, with a
scrape every 5 s, and gives that process's share of a core after the first 40 s, in which the detector learns. The job
loses that share too if it has no core to spare.

glibc is told to keep freed memory. Otherwise a job without the profiler gives it back and faults it in again at
each step, which the profiler's own small allocations happen to prevent, and profiling seems to speed training up.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from pathlib import Path

from jobs import CONFORMANCE, python_for
from paired import percent_of, shown

HERE = Path(__file__).resolve().parent
JOBS = ("tiny_mlp", "unrolled_lstm", "lenet", "resnet18", *CONFORMANCE, "server")
DEAR = ("tutorial",)
STRETCHES = 8  # of each round
SECONDS_BETWEEN_SCRAPES, READERS_WARM_UP = 5, 40
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(2000 << 20)}


def environment_in(folder):
    ours = {"TMPDIR": folder, "HOME": folder, "MPLBACKEND": "Agg", "PYTHONPATH": str(HERE.parent / "exporter")}
    return {"OMP_NUM_THREADS": "1", **os.environ, **KEEP_FREED_MEMORY, **ours}


def readers_share(job, seconds):
    """Of a core, and the exporter's own estimate of the whole cost."""
    watching = [sys.executable, "-m", "mxnet_exporter", "watch", "--port", "0", "--"]
    command = [*watching, python_for(job), HERE / "jobs.py", job]
    with tempfile.TemporaryDirectory() as folder:
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=folder, env=environment_in(folder), **pipes) as watch:
            url, readings = watch.stderr.readline().split()[-1], []
            threading.Thread(target=watch.stderr.read, daemon=True).start()  # or a job that warns would block
            time.sleep(READERS_WARM_UP - SECONDS_BETWEEN_SCRAPES)
            for _ in range(seconds // SECONDS_BETWEEN_SCRAPES + 1):
                time.sleep(SECONDS_BETWEEN_SCRAPES)
                text = urllib.request.urlopen(url, timeout=30).read().decode()
                readings.append((time.monotonic(), time.clock_gettime(~watch.pid << 3 | 2)))  # that process's CPU time
            watch.terminate()
            watch.wait()
    estimates = [float(line.split()[-1]) for line in text.splitlines() if line.startswith("mxnet_exporter_overhead")]
    return (readings[-1][1] - readings[0][1]) / (readings[-1][0] - readings[0][0]), max(estimates, default=None)


def in_process(job, arm, seconds, first=False):
    command = [python_for(job), str(HERE / "turns.py"), job, arm, str(seconds), *["first"] * first]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            command, cwd=folder, env=environment_in(folder), capture_output=True, timeout=120 + 10 * seconds
        )
    if done.returncode or b"Traceback" in done.stderr:
        sys.exit(done.stderr.decode()[-4000:])
    return json.loads(done.stdout.splitlines()[-1])


def stretches_of(rounds):
    """Seconds, added seconds and added CPU, each summed over one stretch of a round after another."""
    sums = []
    for one in rounds:
        pairs = one["pairs"]
        for number in range(STRETCHES):
            part = pairs[number * len(pairs) // STRETCHES : (number + 1) * len(pairs) // STRETCHES]
            seconds, added, cpu = map(sum, zip(*part))
            sums.append((seconds, added, cpu))
    return zip(*sums)


def row(job, arm, rounds, calls_in_a_step, first, reader):
    seconds, added, cpu = stretches_of(rounds)
    calls = calls_in_a_step * sum(one["steps"] for one in rounds)
    share, estimate = reader
    cells = [
        job,
        f"{calls / (sum(seconds) - sum(added)):,.0f}",
        arm,
        shown(percent_of(added, seconds)),
        f"{100 * share:.1f}" if share else "",
        f"{100 * estimate:.1f}" if estimate else "",
        shown([1e6 * (one * len(cpu) + share * sum(seconds)) / calls for one in cpu]),
    ]
    if first:
        cells.append(shown([one * STRETCHES for one in added]) + " s added")
    if job == "server":
        cells += (f"{name} {shown([100 * one[name] for one in rounds])}%" for name in ("p50", "p99"))
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--arms", default="tutorial,watch", help="there are also floor, and off against itself")
    parser.add_argument("--first", action="store_true", help="measure from the job's first steps")
    given = parser.parse_args()
    arms = given.arms.split(",")
    print("| job | calls a second | arm | lost in it, % | reader, % of a core | own estimate, % | CPU, µs a call |")
    for job in given.jobs:
        calls_in_a_step, results = in_process(job, "count", 0), {arm: [] for arm in arms}
        for _ in range(given.rounds):
            for arm in random.sample(arms, len(arms)):
                results[arm].append(in_process(job, arm, given.seconds / (4 if arm in DEAR else 1), given.first))
        for arm in arms:
            reader = readers_share(job, given.seconds) if arm == "watch" else (0.0, None)
            print(row(job, arm, results[arm], calls_in_a_step, given.first, reader), flush=True)
