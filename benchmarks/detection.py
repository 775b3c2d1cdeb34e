"""Recall and false alarms of the detector, beside two plain ones, on recorded MXNet runs.

    detection.py record DIR --seed N [--seconds S] [--noisy]    real runs, every call traced
    detection.py score DIR                                      replays them with and without faults
    detection.py healthy --minutes M                            the real exporter, on healthy runs

A fault multiplies the recorded durations of an operator, or of one of its calls in each step, and
delays what follows. "sampled" replays the same calls through the probe's own schedule, at the default
budget, so that most windows reach the detector only as a table.
"""

import argparse
import logging
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict, deque
from pathlib import Path

from replay import FAULT_RATIO, Fault, Recording, replay

HERE = Path(__file__).parent
NAMES = ("mlp", "small_resnet", "bucketed_lstm", "validation")
SMALLEST = 500  # µs a step


def record(arguments):
    for name in NAMES:
        noise = arguments.noisy and subprocess.Popen([sys.executable, HERE / "noise.py", str(arguments.seconds)])
        spool = Path(arguments.directory) / f"{name}-{arguments.seed}-{'noisy' if noise else 'quiet'}"
        command = [sys.executable, HERE / "record.py", name, str(arguments.seed), str(arguments.seconds), spool]
        subprocess.run(command, check=True, timeout=arguments.seconds + 120)
        if noise:
            noise.wait()


def faults_for(recording):
    """Every operator of 0.5 ms a step or more, and each of its layers."""
    for name, layers in recording.usual_costs().items():
        if sum(layers) >= SMALLEST:
            yield "lasting", Fault(name)
            yield "1 step in 10", Fault(name, every=10)
            if name == "RNN":
                yield "rare spike", Fault(name, every=len(recording.steps) // 7)
            for position, cost in enumerate(layers if len(layers) > 1 else ()):
                yield (("one layer" if cost >= SMALLEST else "one smaller layer"), Fault(name, position=position))


def plain_detectors(recording, fault):
    """Flagged (operator, block of 20 steps) pairs, for 10x the median call and for 3x the window mean."""
    calls, means = defaultdict(lambda: deque(maxlen=500)), defaultdict(lambda: deque(maxlen=20))
    flagged = {"10x median": set(), "window mean": set()}
    steps = recording.with_fault(fault)
    for block in range(1, len(steps) // 20):
        durations = defaultdict(list)
        for step in steps[20 * block : 20 * block + 20]:
            for call in step.calls:
                durations[call.name].append(call.duration)
        for name, values in durations.items():
            if calls[name] and max(values) > 10 * statistics.median(calls[name]):
                flagged["10x median"].add((name, block))
            if means[name] and statistics.mean(values) > 3 * statistics.median(means[name]):
                flagged["window mean"].add((name, block))
            calls[name].extend(values)
            means[name].append(statistics.mean(values))
    return flagged


def score(arguments):
    logging.disable(logging.WARNING)
    found, tried, alarms, wrong = Counter(), Counter(), Counter(), Counter()
    delays, shares, seconds = defaultdict(list), [], 0.0
    for path in sorted(Path(arguments.directory).glob(arguments.only)):
        recording = Recording(path)
        seconds += recording.seconds
        healthy = plain_detectors(recording, None)
        alarms.update({detector: len(pairs) for detector, pairs in healthy.items()})
        for detector, sampled in (("traced", False), ("sampled", True)):
            outcome = replay(recording, None, sampled)
            alarms[detector] += len(outcome.paged)
            if sampled:
                shares.append(outcome.traced_share)
            if outcome.paged:
                print(f"false alarm: {path.name}, {detector}: {outcome.paged}")
        for kind, fault in faults_for(recording):
            tried[kind] += 1
            for detector, pairs in plain_detectors(recording, fault).items():
                found[detector, kind] += any(name == fault.operator for name, _ in pairs - healthy[detector])
            for detector, sampled in (("traced", False), ("sampled", True)):
                outcome = replay(recording, fault, sampled)
                named = fault.operator in outcome.paged
                if kind == "rare spike":  # counted from the first, and standing by the third
                    named = named and outcome.first_counted_after <= 1 and outcome.paged[fault.operator][1] <= 3
                found[detector, kind] += named
                wrong[detector] += len(outcome.paged.keys() - {fault.operator})
                if named and kind == "lasting":
                    delays[detector].append(outcome.paged[fault.operator][0])
                if arguments.verbose and (len(outcome.paged) != 1 or not named) and kind != "one smaller layer":
                    print(f"{path.name}, {detector}, {kind}: {fault} gave {outcome.paged}", flush=True)
        if "quiet" in path.name:
            lasting = [fault for kind, fault in faults_for(recording) if kind == "lasting"]
            recording.slow_down_to(1.0)
            for fault in lasting:
                paged = replay(recording, fault, sampled=True, until_named=True).paged
                if fault.operator in paged:
                    delays["sampled, at a step a second"].append(paged[fault.operator][0])
                if paged.keys() != {fault.operator}:
                    print(f"{path.name}, at a step a second: {fault} gave {paged}")
    print(f"\n{seconds:.0f} s of recordings; faults of {FAULT_RATIO}x")
    print("| detector | false alarms | " + " | ".join(tried) + " |\n|" + "---|" * (len(tried) + 2))
    for detector in ("10x median", "window mean", "traced", "sampled"):
        recalls = " | ".join(f"{found[detector, kind]}/{count}" for kind, count in tried.items())
        print(f"| {detector} | {alarms[detector]} | {recalls} |")
    print(f"sampled: {min(shares):.0%} to {max(shares):.0%} of a healthy run's calls were traced")
    for detector, values in delays.items():
        print(
            f"{detector}: {len(values)} lasting verdicts, after {statistics.median(values):.0f} s (median), "
            f"{max(values):.0f} s (longest)"
        )
    print(f"verdicts on something else, in {sum(tried.values())} faulty runs: {dict(wrong)}")


def healthy(arguments):
    """All at once, each the others' noisy neighbour."""
    seconds = 60 * arguments.minutes / len(NAMES)
    for job in [subprocess.Popen([sys.executable, __file__, "watch", name, str(seconds)]) for name in NAMES]:
        job.wait(seconds + 300)


def watch(arguments):
    import urllib.request

    import mxnet_exporter

    with mxnet_exporter.start(port=0) as exporter:
        import workloads

        step, steps, paged = workloads.make(arguments.name, seed=7), 0, set()
        for _ in range(round(arguments.seconds / 2)):
            until = time.monotonic() + 2
            while time.monotonic() < until:
                step()
                steps += 1
            lines = urllib.request.urlopen(exporter.url + "/metrics").read().decode().splitlines()
            verdicts = (line for line in lines if line.startswith("mxnet_") and "_slowdown_ratio" in line)
            paged.update(line.rsplit(" ", 1)[0] for line in verdicts if "larger_input" not in line)
    print(f"{arguments.name}: {steps} steps in {arguments.seconds:.0f} s, {len(paged)} verdicts {sorted(paged)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    parsers = {command: commands.add_parser(command.__name__) for command in (record, score, healthy, watch)}
    for command, own in parsers.items():
        own.set_defaults(run=command)
    for command in (record, score):
        parsers[command].add_argument("directory")
    parsers[record].add_argument("--seed", type=int, default=1)
    parsers[record].add_argument("--seconds", type=int, default=45)
    parsers[record].add_argument("--noisy", action="store_true")
    parsers[score].add_argument("--only", default="*")
    parsers[score].add_argument("--verbose", action="store_true")
    parsers[healthy].add_argument("--minutes", type=float, default=30)
    parsers[watch].add_argument("name")
    parsers[watch].add_argument("seconds", type=float)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
