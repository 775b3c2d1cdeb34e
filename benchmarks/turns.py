"""One process of cost.py: turns.py JOB ARM SECONDS [first]. It runs a job with an arm on and off in turns."""

import json
import os
import random
import statistics
import sys
import time
from collections import defaultdict
from importlib import import_module
from typing import NamedTuple

from arms import ARMS
from jobs import run

TURN_SECONDS = 0.05
WARM_UP_STEPS, WARM_UP_SECONDS = 40, 4.0


class Turn(NamedTuple):
    on: bool
    steps: list  # the kind and the seconds of each
    seconds: float
    cpu: float


def turn(arm, on, least_seconds=TURN_SECONDS, least_steps=1):
    """A coroutine, which is sent the kind of each step as it ends, and the seconds of a request."""
    steps, began, cpu = [], time.perf_counter(), time.process_time()
    last = began
    while True:
        kind, latency = yield
        now = time.perf_counter()
        steps.append((kind, latency or now - last))
        last = now
        due = len(steps) >= least_steps and now - began >= least_seconds
        if due and (not on or arm.clock.try_to_stop()):
            sys.modules["mxnet"].nd.waitall()
            return Turn(on, steps, time.perf_counter() - began, time.process_time() - cpu)


def switched_turn(arm, on, least_seconds=TURN_SECONDS):
    arm.switch(on)
    if on:
        arm.clock.resume()
    return (yield from turn(arm, on, least_seconds))


def take_turns(arm, seconds, from_the_start):
    warm_up = (0, 2) if from_the_start else (WARM_UP_SECONDS, WARM_UP_STEPS)
    yield from turn(arm, True, *warm_up)
    pairs, on_seconds = [], 0.0
    while on_seconds < seconds:
        pair = []
        for on in random.sample((True, False), 2):
            pair.append((yield from switched_turn(arm, on)))
        longer_by = sum(one.seconds * (1 if one.on else -1) for one in pair)
        if longer_by > 2 * TURN_SECONDS and len(max(pair).steps) > 1:  # it ran on, and needs as long a comparison
            pair.append((yield from switched_turn(arm, False, longer_by)))
        pairs.append(pair)
        on_seconds += max(pair).seconds
    print("\n" + json.dumps(summed(pairs)), flush=True)
    os._exit(0)  # the arm is stopped in mid-turn, and its exit hooks would wait for it


def summed(pairs):
    """For each pair: its on turn's seconds, and how much more time and CPU that took than the same work took off."""
    by_kind, latencies = defaultdict(list), {True: [], False: []}
    for one in (one for pair in pairs for one in pair):
        for kind, seconds in one.steps:
            by_kind[kind].append(seconds)
            latencies[one.on].append(seconds)
    usual, rows = {kind: statistics.median(values) for kind, values in by_kind.items()}, []
    for pair in pairs:
        on, offs = max(pair), [one for one in pair if not one.on]
        scale = sum(usual[kind] for kind, _ in on.steps) / sum(usual[kind] for off in offs for kind, _ in off.steps)
        off_seconds, off_cpu = sum(off.seconds for off in offs), sum(off.cpu for off in offs)
        rows.append((on.seconds, on.seconds - scale * off_seconds, on.cpu - scale * off_cpu))
    on, off = (statistics.quantiles(latencies[side], n=100) for side in (True, False))
    return {"pairs": rows, "steps": len(latencies[True]), "p50": on[49] / off[49] - 1, "p99": on[98] / off[98] - 1}


def count_calls():
    """A coroutine like `take_turns`, which gives the job's calls in a step."""
    profiler = import_module("mxnet").profiler
    profiler.set_config(filename="", aggregate_stats=True, profile_api=False)
    os.environ.update(MXNET_EXEC_BULK_EXEC_TRAIN="0")
    yield
    profiler.set_state("run")
    for _ in range(30):
        yield
    calls = sum(row["Count"] for row in json.loads(profiler.dumps(format="json"))["Time"]["operator"].values())
    print(f"\n{calls / 30}", flush=True)
    os._exit(0)


if __name__ == "__main__":
    job, arm_name, seconds, *first = sys.argv[1:]
    taker = count_calls() if arm_name == "count" else take_turns(ARMS[arm_name](), float(seconds), first)
    next(taker)
    run(job, lambda kind, latency=None: taker.send((kind, latency)))
