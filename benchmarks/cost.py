"""What watching costs: cost.py [--rounds N] [--seconds S] [--arms A,B] [--first] [JOB...]

A shared machine's speed drifts by tens of percent within seconds, and differs from process to process. So each arm is
paired with "off" inside one process: the two take turns of 50 ms, or of one step if that is longer, in random order.
In an off turn the timer is off, the hooks are out, `watch` is suspended and the arm's clock stands still. In
each round every arm gets a fresh process, which is on for S seconds, or a quarter of that if it is the tutorial's
arm. Turns are summed, since a median would drop the work that comes in lumps. The 95% intervals are over stretches
of the rounds. CPU time is that of the whole process and of `watch`, on both cores.

The warm-up leaves out what the exporter spends once: learning its baselines and the graph. With
--first there is no warm-up, and the seconds added are shown.

glibc is told to keep freed memory. Otherwise a job without the profiler gives it back and faults it in again at
each step, which the profiler's own small allocations happen to prevent, and profiling seems to speed training up.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from jobs import CONFORMANCE, python_for
from paired import percent_of, shown

HERE = Path(__file__).resolve().parent
JOBS = ("tiny_mlp", "unrolled_lstm", "lenet", "resnet18", *CONFORMANCE, "server")
DEAR = ("tutorial",)
STRETCHES = 8  # of each round
# It is suspended for half of the time, so its own periods are doubled. And it must not pass our SIGCONT on.
SUSPENDABLE_WATCH = """
import signal, sys
from mxnet_exporter.cli import main
from mxnet_exporter.analysis.live import spooled, spooled_run
from mxnet_exporter.watch import command
command._TAKEN.remove(signal.SIGCONT)
spooled._CALM_PAUSE_SECONDS *= 2
spooled_run._CALM_SECONDS_BETWEEN_CHECKPOINTS *= 2
sys.exit(main.main())
"""
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(2000 << 20)}


def in_process(job, arm, seconds, first=False):
    command = [python_for(job), str(HERE / "turns.py"), job, arm, str(seconds), *["first"] * first]
    if arm == "watch":
        command = [sys.executable, "-c", SUSPENDABLE_WATCH, "watch", "--port", "0", "--", *command]
    with tempfile.TemporaryDirectory() as folder:
        ours = {"TMPDIR": folder, "HOME": folder, "MPLBACKEND": "Agg", "PYTHONPATH": str(HERE.parent / "exporter")}
        environment = {"OMP_NUM_THREADS": "1", **os.environ, **KEEP_FREED_MEMORY, **ours}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=120 + 10 * seconds)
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
            sums.append((seconds, added, cpu + one["outside"] / STRETCHES))
    return zip(*sums)


def row(job, arm, rounds, calls_in_a_step, first):
    seconds, added, cpu = stretches_of(rounds)
    calls = calls_in_a_step * sum(one["steps"] for one in rounds)
    estimates = [100 * one["estimate"] for one in rounds if one["estimate"] is not None]
    cells = [
        job,
        f"{calls / (sum(seconds) - sum(added)):,.0f}",
        arm,
        shown(percent_of(added, seconds)),
        f"{statistics.mean(estimates):.1f}" if estimates else "",
        shown([1e6 * one * len(cpu) / calls for one in cpu]),
        f"{100 * sum(one['own'] for one in rounds) / sum(seconds):.2f}" if estimates else "",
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
    parser.add_argument("--arms", default="tutorial,run,watch", help="there are also floor, and off against itself")
    parser.add_argument("--first", action="store_true", help="measure from the job's first steps")
    given = parser.parse_args()
    arms = given.arms.split(",")
    print(
        "| job | calls a second | arm | lost, % | its own estimate, % | added CPU, µs a call | own code, % of a core |"
    )
    for job in given.jobs:
        calls_in_a_step, results = in_process(job, "count", 0), {arm: [] for arm in arms}
        for _ in range(given.rounds):
            for arm in random.sample(arms, len(arms)):
                results[arm].append(in_process(job, arm, given.seconds / (4 if arm in DEAR else 1), given.first))
        for arm in arms:
            print(row(job, arm, results[arm], calls_in_a_step, given.first), flush=True)
