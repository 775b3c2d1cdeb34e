"""Memory, descriptors, threads and disk over a long run that nobody scrapes: soak.py [MINUTES [WORKLOAD]]

WORKLOAD is tiny_mlp, or deep_mlp for many calls a step.
The same job runs beside it without the exporter, and "ours" is the difference in resident memory.
"""

import json
import os
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil


def train(minutes, workload, exported):
    import mxnet_exporter

    exporter = exported and mxnet_exporter.start(port=0)
    import workloads

    step, steps, end = workloads.make(workload), 0, time.monotonic() + 60 * minutes
    while time.monotonic() < end:
        step()
        steps += 1
    if exporter:
        exporter.flush()
        layers = {"tiny_mlp": 3, "deep_mlp": 30}[workload]
        profile = json.load(urllib.request.urlopen(exporter.url + "/report.json"))["profiles"][0]
        calls = {row["name"]: row["calls"] for row in profile["operators"]}
        print(
            f"{sum(calls.values()):,} calls, {profile['live']['traced_share']:.1%} traced; "
            f"verdicts: {profile['live']['standing']}"
        )
        print(
            f"FullyConnected: {calls['FullyConnected']:,} counted, {layers * steps:,} made; "
            f"steps: {profile['phases'][0]['steps']:,} counted, {steps:,} made"
        )
        assert calls["FullyConnected"] == layers * steps == layers * profile["phases"][0]["steps"]


def watch(minutes, workload):
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, __file__, "--train"]
        plain = psutil.Popen([*command, "0.5", workload])
        job = psutil.Popen([*command, str(minutes), workload, "exported"], env={**os.environ, "TMPDIR": scratch})
        time.sleep(25)
        baseline = plain.memory_info().rss
        print("| minute | ours, MB | descriptors | threads | most disk, MB |\n|---|---|---|---|---|")
        began, most_disk, due = time.monotonic() - 25, 0, 0.05 * minutes
        while job.poll() is None:
            try:
                most_disk = max(most_disk, sum(path.stat().st_size for path in Path(scratch).glob("*/*")))
                minute = (time.monotonic() - began) / 60
                if minute >= due:
                    ours = (job.memory_info().rss - baseline) / 1e6
                    print(
                        f"| {minute:.1f} | {ours:.1f} | {job.num_fds()} | "
                        f"{job.num_threads()} | {most_disk / 1e6:.1f} |",
                        flush=True,
                    )
                    due += 0.188 * minutes
            except (OSError, psutil.Error):
                continue
            time.sleep(0.02)
        plain.wait()
        print(f"exit status {job.returncode}; files left: {len(os.listdir(scratch))}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--train"]:
        train(float(sys.argv[2]), sys.argv[3], bool(sys.argv[4:]))
    else:
        watch(float(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2] if sys.argv[2:] else "tiny_mlp")
