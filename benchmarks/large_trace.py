"""`report` on a large real trace, against json.load and a loop: large_trace.py [GIGABYTES]"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress

import psutil


def write_trace(size):
    import mxnet as mx

    import workloads

    step = workloads.make("tiny_mlp")
    mx.profiler.set_config(filename="trace.json", profile_api=False, aggregate_stats=True, dump_period=2)
    mx.profiler.set_state("run")
    while not os.path.exists("trace.json") or os.path.getsize("trace.json") < size:
        for _ in range(200):
            step()
    mx.profiler.dump()


def load_and_loop():
    with open("trace.json") as file:
        events = json.load(file)["traceEvents"]
    calls, totals = Counter(), Counter()
    for event in events:
        if event["ph"] == "B":
            start = event["ts"]
        elif event["ph"] == "E":
            calls[event["name"]] += 1
            totals[event["name"]] += event["ts"] - start
    print(json.dumps({name: [calls[name], totals[name]] for name in calls}))


def timed(*arguments):
    """The output, seconds, CPU seconds, and the peak of resident memory summed over its processes."""
    began, before, memory = time.perf_counter(), sum(os.times()[2:4]), 0
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen([sys.executable, *arguments], stdout=output)
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = max(memory, sum(each.memory_info().rss for each in (process, *process.children())))
            time.sleep(0.05)
        seconds = time.perf_counter() - began
        output.seek(0)
        return json.load(output), seconds, sum(os.times()[2:4]) - before, memory / 1e6


def compare(gigabytes):
    script = os.path.abspath(__file__)
    print("| GB | report: s, CPU s, MB | json.load: s, CPU s, MB | speed-up |\n" + "|---" * 4 + "|")
    for share in (1, 0.25):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            subprocess.run([sys.executable, script, "--write", str(1e9 * gigabytes * share)], check=True, timeout=1800)
            for _ in range(2):
                report, *ours = timed("-m", "mxnet_exporter", "report", "trace.json", "--format", "json")
                truth, *theirs = timed(script, "--loop")
                rows = report["profiles"][0]["operators"]
                assert truth == {row["name"]: [row["calls"], round(1e6 * row["total_seconds"])] for row in rows}
                size = os.path.getsize("trace.json") / 1e9
                cells = " | ".join("{:.1f}, {:.1f}, {:.0f}".format(*figures) for figures in (ours, theirs))
                print(f"| {size:.2f} | {cells} | {theirs[0] / ours[0]:.1f}x |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        write_trace(float(sys.argv[2]))
    elif sys.argv[1:2] == ["--loop"]:
        load_and_loop()
    else:
        compare(float(sys.argv[1]) if sys.argv[1:] else 1)
