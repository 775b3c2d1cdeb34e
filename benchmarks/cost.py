"""What the exporter costs: cost.py [--rounds N] [--seconds S] [--arms A,B] [WORKLOAD...]

A shared machine's speed drifts by tens of percent within seconds, and differs from process to process. So each arm
is paired with "off" inside one process: the two take turns of 50 ms, or of one step if that is longer, in random
order. In an off turn the profiler is stopped, the hooks are out and the arm's clock stands still. In each round
every arm gets a fresh process, which is on for S seconds. Turns are summed, since a median would drop the work that
comes in lumps. The 95% intervals are over the rounds. CPU time is that of the whole process, on both cores.

The warm-up leaves out what the exporter spends once: learning its baselines, its first mapping of layers, and the
reserve of trace budget that it starts with.

glibc is told to keep freed memory. Otherwise a job without the profiler gives it back and faults it in again at
each step, which the profiler's own small allocations happen to prevent, and profiling seems to speed training up.
"""

import argparse
import json
import operator
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from paired import percent_of, shown

WORKLOADS = ("tiny_mlp", "lenet", "resnet18", "lstm")
TURN_SECONDS = 0.05
WARM_UP_STEPS, WARM_UP_SECONDS = 24, 2.0
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(2000 << 20)}


class Turn(NamedTuple):
    steps: int
    seconds: float
    cpu: float


class Sums(NamedTuple):
    """Turns with the arm on, and how much more they took than as many steps in their off turns."""

    steps: int = 0
    seconds: float = 0.0
    added_seconds: float = 0.0
    added_cpu: float = 0.0

    def plus(self, on, off):
        added = (on.seconds - off.seconds * on.steps / off.steps, on.cpu - off.cpu * on.steps / off.steps)
        return Sums(*map(operator.add, self, (on.steps, on.seconds, *added)))


def train_in_turns(workload, arm_name, seconds):
    import mxnet as mx

    import workloads
    from arms import ARMS

    def turn(on, least_seconds=TURN_SECONDS, least_steps=1):
        steps, began, cpu = 0, time.perf_counter(), time.process_time()
        while True:
            step()
            steps += 1
            due = steps >= least_steps and time.perf_counter() - began >= least_seconds
            if due and (not on or (not arm.busy() and arm.clock.try_to_stop())):
                mx.nd.waitall()
                return Turn(steps, time.perf_counter() - began, time.process_time() - cpu)

    def switched_turn(on, least_seconds=TURN_SECONDS):
        arm.switch(on)
        if on:
            arm.clock.resume()
        return turn(on, least_seconds)

    def pair():
        turns = {on: switched_turn(on) for on in random.sample((True, False), 2)}
        longer_by = turns[True].seconds - turns[False].seconds
        if longer_by > 2 * turns[False].seconds:  # it ran on through a long dump, and needs as long a comparison
            turns[False] = Turn(*map(operator.add, turns[False], switched_turn(False, longer_by)))
        return turns[True], turns[False]

    arm, step = ARMS[arm_name](), workloads.make(workload)
    try:
        turn(True, WARM_UP_SECONDS, WARM_UP_STEPS)
        arm.warmed_up()
        sums, own = Sums(), arm.own_seconds()
        while sums.seconds < seconds:
            sums = sums.plus(*pair())
        return sums, arm.own_seconds() - own
    finally:
        arm.close()


def calls_per_step(workload):
    import mxnet as mx

    import workloads

    step = workloads.make(workload)
    step()
    mx.nd.waitall()
    mx.profiler.set_config(filename="", aggregate_stats=True, profile_api=False)
    mx.profiler.set_state("run")
    step()
    mx.nd.waitall()
    return sum(row["Count"] for row in json.loads(mx.profiler.dumps(format="json"))["Time"]["operator"].values())


def in_process(workload, arm, seconds):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, os.path.abspath(__file__), "--arm", arm, "--seconds", str(seconds), workload]
        environment = {**os.environ, **KEEP_FREED_MEMORY, "TMPDIR": folder}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=120 + 10 * seconds)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return json.loads(done.stdout)


def measure(workload, arms, rounds, seconds):
    calls = in_process(workload, "count", 0)
    lost, added, own, rates = *({arm: [] for arm in arms} for _ in range(3)), []
    for _ in range(rounds):
        for arm in random.sample(arms, len(arms)):
            sums, own_seconds = in_process(workload, arm, seconds)
            sums = Sums(*sums)
            lost[arm].append(100 * sums.added_seconds / sums.seconds)
            added[arm].append(1e6 * sums.added_cpu / (calls * sums.steps))
            own[arm].append(100 * own_seconds / sums.seconds)
            rates.append(calls * sums.steps / (sums.seconds - sums.added_seconds))
    print(f"\n{workload}: {calls} calls a step, {statistics.mean(rates):.0f} a second; {rounds} rounds of {seconds} s")
    print("| arm | throughput lost, % | added CPU, µs a call | own code, % of a core |\n|---|---|---|---|")
    for arm in arms:
        print(f"| {arm} | {shown(lost[arm])} | {shown(added[arm])} | {shown(own[arm]) if any(own[arm]) else ''} |")
    if {"floor", "exporter"} <= set(arms):
        print(f"exporter over the floor: {shown(list(map(operator.sub, lost['exporter'], lost['floor'])))} points")
    for arm in ("exporter", "floor"):
        if {"tutorial", arm} <= set(arms):
            print(f"added CPU of the {arm}: {shown(percent_of(added[arm], added['tutorial']))} % of the tutorial's")
    sys.stdout.flush()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--arms", default="off,floor,tutorial,exporter", help="there are also light, full and spool")
    parser.add_argument("--arm", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.arm:
        [chosen] = given.workloads
        result = calls_per_step(chosen) if given.arm == "count" else train_in_turns(chosen, given.arm, given.seconds)
        print(json.dumps(result), flush=True)
        os._exit(0)  # the arm is stopped in mid-turn, and its exit hooks would wait for it
    for chosen in given.workloads:
        measure(chosen, given.arms.split(","), given.rounds, given.seconds)
