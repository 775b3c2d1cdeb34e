"""Runs a workload, a conformance program or a server without end: jobs.py JOB. live.py can plant a fault in it."""

import runpy
import socket
import sys
import time
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / "tests/programs"
CONFORMANCE = ("deepar", "bert", "bert-parallel", "estimator", "bucketing", "seq2seq", "keras_cnn")
CASES = {"gpu": "gpu/healthy.py", "buckets": "loops/buckets.py"}  # these do not tell of their steps


def python_for(job):
    environment = "conformance" if job in CONFORMANCE else "gpu" if job.startswith("gpu") else "test"
    return str(ROOT / f".venvs/{environment}/bin/python")


def run(job, end_step):
    if job == "server":
        sys.path.insert(0, str(PROGRAMS / "serving"))
        with socket.create_server(("127.0.0.1", 0)):  # which makes it a server to the exporter
            predict = import_module("app").predict
            while True:
                time.sleep(0.001)
                end_step(None, float(predict(4)))
    name, *arguments = job.split("-")
    while name in CASES:
        sys.argv[1:] = arguments
        runpy.run_path(str(PROGRAMS / CASES[name]))
    path = PROGRAMS / f"conformance/{name}.py"
    if not path.exists():
        step = import_module("workloads").make(job)
        while True:
            step()
            end_step(None)
    phases = [None, None]

    def count(phase, samples, bucket=None):
        phases[:] = phases[1], (phase, int(samples))  # some programs count a step as it begins
        end_step((*phases, bucket))

    sys.path.insert(0, str(path.parent))
    vars(import_module("outcome")).update(count=count, epochs=lambda _: 5000)
    sys.argv[1:] = arguments
    runpy.run_path(str(path), run_name="__main__")


if __name__ == "__main__":
    run(sys.argv[1], import_module("real_faults").plant_when_asked)
