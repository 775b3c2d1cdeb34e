"""One sidecar on one core, against 8 trainers that share the other: busy_sidecar.py [SECONDS]"""

import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import psutil

TRAINERS, PORT, WARM_UP_SECONDS = 8, 19042, 30
LOOP = "import workloads\nstep = workloads.make('unrolled_lstm')\nwhile True: step()"


def total(name):
    lines = urllib.request.urlopen(f"http://127.0.0.1:{PORT}/metrics").read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"mxnet_{name}"))


def start(core, *arguments):
    command = ["taskset", "-c", str(core), sys.executable, "-m", "mxnet_exporter", *map(str, arguments)]
    variables = {**os.environ, "OMP_NUM_THREADS": "1"}
    return psutil.Popen(command, cwd=Path(__file__).parent, env=variables, stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    seconds, cores = int(sys.argv[1]) if sys.argv[1:] else 30, sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as spool:
        sidecar = start(cores[0], "sidecar", "--spool", spool, "--port", PORT, "--linger", 0)
        jobs = [start(cores[-1], "watch", "--spool", spool, "--", sys.executable, "-c", LOOP) for _ in range(TRAINERS)]
        try:
            time.sleep(WARM_UP_SECONDS)
            calls, cpu = total("operator_calls_total"), sum(sidecar.cpu_times()[:2])
            for _ in range(seconds // 5):
                time.sleep(5)
                rate = (total("operator_calls_total") - calls) / seconds
            share, memory = (sum(sidecar.cpu_times()[:2]) - cpu) / seconds, sidecar.memory_info().rss
            print(f"{rate:,.0f} calls a second: {share:.0%} of a core, {memory / 1e6:.0f} MB")
        finally:
            for process in (*jobs, sidecar):
                process.terminate()
                process.wait()
