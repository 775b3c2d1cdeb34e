"""What the exporter costs: cost.py [--rounds N] [--seconds S] [--arms A,B] [WORKLOAD...]

A shared machine's speed drifts by tens of percent within seconds, and differs from process to process. So each arm
is paired with "off" inside one process: the two take turns of 50 ms, or of one step if that is longer, in random
order. In an off turn the profiler is stopped, the hooks are out and the arm's clock stands still. In each round
every arm gets a fresh process, which is on for S seconds. The intervals are 95%, by a bootstrap over rounds and
blocks of turns. CPU time is that of the whole process, on both cores.

The warm-up leaves out what the exporter spends once: learning its baselines, the first mapping of layers, and the
reserve of trace budget that it starts with.

glibc is told to keep freed memory. Otherwise a job without the profiler gives it back and faults it in again at
each step, which the profiler's own small allocations happen to prevent, and profiling seems to speed training up.
"""

import argparse
import json
import operator
import os
import random
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from paired import ratio_of_sums

WORKLOADS = ("tiny_mlp", "lenet", "resnet18", "lstm")
TURN_SECONDS = 0.05
BLOCK_SECONDS = 1.0
WARM_UP_STEPS, WARM_UP_SECONDS = 24, 2.0
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(2000 << 20)}


class Turn(NamedTuple):
    steps: int
    seconds: float
    cpu: float


class Block(NamedTuple):
    """Turns with the arm on, and how much more they took than as many steps in their off turns."""

    steps: int = 0
    seconds: float = 0.0
    added_seconds: float = 0.0
    added_cpu: float = 0.0

    def plus(self, on, off):
        added = (on.seconds - off.seconds * on.steps / off.steps, on.cpu - off.cpu * on.steps / off.steps)
        return Block(*map(operator.add, self, (on.steps, on.seconds, *added)))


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
        blocks, own = [], arm.own_seconds()
        while sum(block.seconds for block in blocks) < seconds:
            block = Block()
            while block.seconds < BLOCK_SECONDS:
                block = block.plus(*pair())
            blocks.append(block)
        return blocks, arm.own_seconds() - own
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
    blocks, own = {arm: [] for arm in arms}, dict.fromkeys(arms, 0.0)
    for _ in range(rounds):
        for arm in random.sample(arms, len(arms)):
            measured, own_seconds = in_process(workload, arm, seconds)
            blocks[arm].append(list(map(Block._make, measured)))
            own[arm] += own_seconds
    rate = ratio_of_sums(blocks[arms[0]], lambda block: (calls * block.steps, block.seconds - block.added_seconds))
    print(f"\n{workload}: {calls} calls a step, {rate.value:.0f} a second; {rounds} rounds of {seconds} s")
    print("| arm | throughput lost, % | added CPU, µs a call | own code, % of a core |\n|---|---|---|---|")
    lost, added = {}, {}
    for arm in arms:
        lost[arm] = ratio_of_sums(blocks[arm], lambda block: (100 * block.added_seconds, block.seconds))
        added[arm] = ratio_of_sums(blocks[arm], lambda block: (1e6 * block.added_cpu, calls * block.steps))
        share = 100 * own[arm] / sum(block.seconds for one_round in blocks[arm] for block in one_round)
        print(f"| {arm} | {lost[arm]} | {added[arm]} | {f'{share:.1f}' if share else ''} |")
    if {"floor", "exporter"} <= set(arms):
        print(f"exporter over the floor: {lost['exporter'].combined(lost['floor'], operator.sub)} points")
    for arm in ("exporter", "floor"):
        if {"tutorial", arm} <= set(arms):
            part = added[arm].combined(added["tutorial"], lambda ours, theirs: 100 * ours / theirs)
            print(f"added CPU of the {arm}: {part} % of the tutorial's")
    sys.stdout.flush()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=int, default=20, help="light mode needs 30")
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
