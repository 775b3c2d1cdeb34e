"""How often `report --fail-over 20%` fails equal runs, and runs whose step does 30% more work: gate.py [PAIRS [CORES]]

A step is ten updates of a small convolutional network, or else thirteen. Runs take turns.
They have one core unless more are given. Set the variables of malloc as the manual says, or leave them out.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

COMMAND = Path(sys.executable).with_name("mxnet-exporter")


def train(passes):
    from mxnet import autograd, gluon, nd

    import mxnet_exporter

    net = gluon.nn.Sequential()
    for _ in range(3):
        net.add(gluon.nn.Conv2D(16, 3, padding=1), gluon.nn.BatchNorm(), gluon.nn.Activation("relu"))
    net.add(gluon.nn.Dense(10))
    net.initialize()
    trainer, x = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0}), nd.ones((16, 3, 16, 16))
    for _ in range(100):
        for _ in range(passes):
            with autograd.record():
                loss = net(x).square().mean()
            loss.backward()
            trainer.step(16)
            loss.asscalar()
        mxnet_exporter.step()


def report_of(passes, path):
    words = COMMAND, "watch", "--port", "0", "--report", path, "--", sys.executable, __file__, "--train", str(passes)
    subprocess.run(words, env={**os.environ, "OMP_NUM_THREADS": "1"}, check=True, capture_output=True, timeout=120)
    return path


def gate(new, old):
    words = COMMAND, "report", new, "--against", old, "--fail-over", "20%", "--format", "json"
    done = subprocess.run(words, capture_output=True, timeout=60)
    [found] = json.loads(done.stdout)["comparisons"]
    return done.returncode, found["new_step_seconds"] / found["old_step_seconds"]


def main(pairs=50, cores=1):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])
    results = {"equal": [], "30% more": []}
    with tempfile.TemporaryDirectory() as folder:
        old = report_of(10, f"{folder}/first.json")
        for pair in range(pairs):
            slower, same = (report_of(passes, f"{folder}/{pair}-{passes}.json") for passes in (13, 10))
            results["30% more"].append(gate(slower, old))
            results["equal"].append(gate(same, old))
            old = same
    for name, own in results.items():
        ratios = sorted(ratio for _, ratio in own)
        print(f"{name}: {sum(status for status, _ in own)} of {pairs} fail; ratios {ratios[0]:.2f} to {ratios[-1]:.2f}")


if __name__ == "__main__":
    train(int(sys.argv[2])) if "--train" in sys.argv else main(*map(int, sys.argv[1:]))
