"""Real jobs under `watch` at its defaults: live.py FAULT MINUTES [--at-once N] [JOB...]

FAULT is one of these, and begins after 20 s:
    none       nothing; every verdict is false
    starved    three busy processes come to the one core on which the job runs
    float64    the costliest dense or convolutional layer casts its inputs to float64, and its output back
    repeated   that layer computes its output for many copies of its input, and keeps one
Each job's verdicts are printed, with the seconds from the fault's beginning, and the causes that were given.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Queue

import psutil

from corpus import JOBS, surroundings
from jobs import python_for

ONSET, STARTING = 20, 120
BUSY = [sys.executable, "-c", "while True: pass"]


def end(process):
    for one in (*process.children(recursive=True), process) if process.poll() is None else ():
        with suppress(psutil.Error):
            one.kill()
    process.wait()


def costliest_layer(profile):
    nodes = (node for node in profile["graph"]["nodes"] if node["operator"] in ("FullyConnected", "Convolution"))
    # MXNet cannot build DeepAR's graph with the fault in a cell's state, or in its second cell.
    nodes = (node for node in nodes if not node["layer"].endswith("_h2h") and "_lstm1_" not in node["layer"])
    return max(nodes, key=lambda node: node["forward_seconds"] or 0)["layer"]


def verdicts_of(job, fault, seconds, core):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    pinned, quiet = ["taskset", "-c", str(core)] * (fault == "starved"), subprocess.DEVNULL
    command = [Path(sys.executable).with_name("mxnet-exporter"), "watch", "--port", str(port), "--", *pinned]
    command += [python_for(job), Path(__file__).resolve().with_name("jobs.py"), job]
    with surroundings() as (folder, environment), ExitStack() as stack:
        environment["TMPDIR"], log = str(folder), stack.enter_context(open(folder / "log", "w"))
        watch = psutil.Popen(command, cwd=folder, env=environment, stdout=quiet, stderr=log)
        stack.callback(end, watch)
        found, began, is_planted, layer, deadline = {}, None, False, "", time.monotonic() + STARTING
        while time.monotonic() < deadline:
            time.sleep(3 if fault == "none" else 1)
            assert watch.poll() is None, (folder / "log").read_text()
            [profile] = json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/report.json"))["profiles"] or [{}]
            if not began and (profile.get("phases") or profile.get("models")):
                began, deadline = time.monotonic(), time.monotonic() + seconds
            since = time.monotonic() - (began or deadline) - ONSET
            if since > 0 and not is_planted:
                is_planted = True
                layer = costliest_layer(profile) if fault in ("float64", "repeated") else ""
                (folder / "asking").write_text(layer)
                (folder / "asking").rename(folder / fault)
                for _ in range(3 * bool(pinned)):
                    stack.callback(end, psutil.Popen([*pinned, *BUSY]))
            for one in profile["live"]["standing"] if began else ():
                if one["pattern"] != "larger_input":
                    first = found.get((one["pattern"], one["operator"]), [round(since)])[0]
                    found[one["pattern"], one["operator"]] = first, list(one["causes"]), one["text"]
                    deadline = min(deadline, time.monotonic()) if one["causes"] and fault != "none" else deadline
    is_ready = not any("not ready" in warning for warning in profile["warnings"])
    steps = sum(phase["steps"] for phase in profile["phases"]) or profile["models"][0]["inferences"]
    return (
        f"| {job} | {steps:,} | {layer} | {'ready' if is_ready else 'not ready'} | {list(found.values()) or 'none'} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fault", choices=("none", "starved", "float64", "repeated"))
    parser.add_argument("minutes", type=float)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--at-once", type=int, default=len(os.sched_getaffinity(0)))
    given, cores = parser.parse_args(), Queue()
    for number in range(given.at_once):
        cores.put(number)

    def run(job):
        core = cores.get()
        try:
            print(verdicts_of(job, given.fault, 60 * given.minutes, core), flush=True)
        finally:
            cores.put(core)

    with ThreadPoolExecutor(given.at_once) as pool:
        list(pool.map(run, given.jobs))
