"""What the exporter costs: cost.py [--rounds N] [--seconds S] [--arms A,B] [WORKLOAD...]

Each arm is a process of its own, since MXNet's profiler cannot be wholly undone. In a round, fresh
processes warm up, then take turns of about a second in shuffled order, so that the machine's drift hits
all alike; between its turns an arm is stopped by a signal. A turn holds one of the arm's drains and every
fifth turn a scrape, as a second of a real job does. Each round gives one ratio to "off", and the interval
is over the rounds. "off again" shows the noise. CPU time is that of the whole process, on both cores.

The exporter's clock is held still while it is stopped, or it would earn trace budget meanwhile. The
warm-up leaves out what it spends once: learning its baselines, the first mapping of layers, and the
reserve that it starts with.
"""

import argparse
import itertools
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import ExitStack

from paired import interval, shown

ARMS = ("off", "off again", "floor", "tutorial", "exporter", "light", "full", "spool")
WORKLOADS = ("tiny_mlp", "lenet", "resnet18", "lstm")
TURN_SECONDS = 1.0
WARM_UP_TURNS = 3


class TurnClock:
    """Stands in for time.monotonic and time.time in the exporter's probe, and for its wait between windows."""

    def __init__(self):
        self.lost, self.stopped_at, self.running = 0.0, None, threading.Event()
        self.drained = 0.0
        self.thread_time, self.sleep = time.thread_time, time.sleep

    def monotonic(self):
        return (self.stopped_at or time.monotonic()) - self.lost

    def time(self):
        return self.monotonic() + 1e9

    def pause(self):
        self.running.clear()
        self.stopped_at = time.monotonic()

    def resume(self):
        self.lost += time.monotonic() - (self.stopped_at or time.monotonic())
        self.stopped_at = None
        self.running.set()

    def wait(self, seconds):
        end = self.monotonic() + seconds
        while self.running.wait() and self.monotonic() < end:
            time.sleep(max(end - self.monotonic(), 0))


def start_arm(arm, clock):
    """Returns the exporter, if this arm has one."""
    import mxnet as mx

    if arm == "tutorial":
        mx.profiler.set_config(profile_all=True, aggregate_stats=True, continuous_dump=True, filename="profile.json")
        mx.profiler.set_state("run")
    elif arm == "floor":
        from mxnet_exporter.probe.profiler import Profiler

        profiler = Profiler(mx)
        profiler.take(c_api=False, memory=True)

        def drain():
            while True:
                clock.wait(1)
                profiler.drain(None)
                clock.drained = time.thread_time()

        threading.Thread(target=drain, daemon=True).start()
    elif not arm.startswith("off"):
        import mxnet_exporter
        from mxnet_exporter.probe import probe
        from mxnet_exporter.probe.layers import mapper

        def loop(self):
            probe.be_polite()
            while True:
                clock.wait(self._plan.seconds)
                self.flush()

        probe.time, probe.Probe._loop, mapper.time = clock, loop, clock
        settings = {"spool": "spool"} if arm == "spool" else {"mode": "auto" if arm == "exporter" else arm}
        return mxnet_exporter.start(port=0, **settings)
    return None


def own_seconds(exporter, clock):
    """By the exporter's own clocks: its drain, parsing, serving and step hooks."""
    if not exporter:
        return clock.drained
    session = exporter._session
    sources = (session.probe.sources, session.probe.attachment.sources, session.service.sources)
    return sum(source.cpu_seconds for group in sources for source in group.values())


def serve_turns(workload, arm):
    clock = TurnClock()
    clock.resume()
    exporter = start_arm(arm, clock)
    import workloads

    step = workloads.make(workload)
    for _ in range(45):
        step()
    for turn in itertools.count():
        clock.pause()
        print(json.dumps(exporter and exporter.url), flush=True)
        if not sys.stdin.readline():
            os._exit(0)
        clock.resume()
        if exporter and turn == WARM_UP_TURNS:
            exporter._session.probe._schedule._reserve = 0.0
        steps, began = 0, time.perf_counter()
        while time.perf_counter() - began < TURN_SECONDS:
            step()
            steps += 1
        print(
            json.dumps([steps, time.perf_counter() - began, time.process_time(), own_seconds(exporter, clock)]),
            flush=True,
        )


def calls_per_step(workload):
    import mxnet as mx

    import workloads

    step = workloads.make(workload)
    step()
    mx.profiler.set_config(filename="", aggregate_stats=True, profile_api=False)
    mx.profiler.set_state("run")
    step()
    mx.nd.waitall()
    print(
        sum(row["Count"] for row in json.loads(mx.profiler.dumps(format="json"))["Time"]["operator"].values()),
        flush=True,
    )
    os._exit(0)


class Arm:
    def __init__(self, stack, workload, name):
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        options = {"cwd": folder, "env": {**os.environ, "TMPDIR": folder}, "stderr": subprocess.DEVNULL, "text": True}
        command = [sys.executable, os.path.abspath(__file__), "--arm", name, workload]
        self.processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)]
        if name == "spool":
            self.processes.append(
                subprocess.Popen(
                    [sys.executable, "-m", "mxnet_exporter", "sidecar", "--spool", "spool", "--port", "0"], **options
                )
            )
        for process in self.processes:
            stack.callback(process.wait)
            stack.callback(process.kill)
        self.turns = []

    def signal(self, number):
        for process in self.processes:
            process.send_signal(number)

    def await_rest(self):
        self.url = json.loads(self.processes[0].stdout.readline())
        self.signal(signal.SIGSTOP)

    def take_turn(self):
        self.signal(signal.SIGCONT)
        print(file=self.processes[0].stdin, flush=True)
        if self.url and len(self.turns) % 5 == 2:
            urllib.request.urlopen(self.url + "/metrics").read()
        self.turns.append(json.loads(self.processes[0].stdout.readline()))
        self.await_rest()

    def figures(self):
        """Steps a second, CPU seconds per step, and the share of a core that our own code took."""
        turns = self.turns[WARM_UP_TURNS:]
        cpu = (turns[-1][2] - self.turns[WARM_UP_TURNS - 1][2]) / sum(turn[0] for turn in turns)
        seconds = sum(turn[1] for turn in turns)
        own = (turns[-1][3] - self.turns[WARM_UP_TURNS - 1][3]) / seconds
        return sum(turn[0] for turn in turns) / seconds, cpu, own


def one_round(workload, names, seconds):
    with ExitStack() as stack:
        arms = {name: Arm(stack, workload, name) for name in names}
        for arm in arms.values():
            arm.await_rest()
        for _ in range(WARM_UP_TURNS + seconds):
            for arm in random.sample(list(arms.values()), len(arms)):
                arm.take_turn()
        return {name: arm.figures() for name, arm in arms.items()}


def measure(workload, names, rounds, seconds):
    calls = int(subprocess.check_output([sys.executable, __file__, "--arm", "count", workload], timeout=120))
    results = [one_round(workload, names, seconds) for _ in range(rounds)]
    rate = calls * statistics.median(result["off"][0] for result in results)
    print(f"\n{workload}: {calls} calls a step, {rate:.0f} a second; {rounds} rounds of {seconds} s")
    print("| arm | throughput lost, % | added CPU, µs a call | our own code, % of a core |\n|---|---|---|---|")
    added = {}
    for name in names[1:]:
        lost = [100 * (1 - result[name][0] / result["off"][0]) for result in results]
        added[name] = [1e6 * (result[name][1] - result["off"][1]) / calls for result in results]
        own = statistics.median(100 * result[name][2] for result in results)
        print(f"| {name} | {shown(lost)} | {shown(added[name])} | {f'{own:.1f}' if own else ''} |", flush=True)
    if {"floor", "exporter"} <= set(names):
        over = [100 * (result["floor"][0] - result["exporter"][0]) / result["off"][0] for result in results]
        print(f"exporter over the floor: {shown(over)} points")
    if {"tutorial", "exporter"} <= set(names):
        print(
            "added CPU, tutorial over exporter: "
            f"{interval(added['tutorial'])[0] / interval(added['exporter'])[0]:.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--arms", default=",".join(ARMS[1:]))
    parser.add_argument("--arm", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.arm == "count":
        calls_per_step(arguments.workloads[0])
    elif arguments.arm:
        serve_turns(arguments.workloads[0], arguments.arm)
    else:
        for chosen in arguments.workloads:
            measure(chosen, ["off", *arguments.arms.split(",")], arguments.rounds, arguments.seconds)
