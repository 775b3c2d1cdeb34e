"""Memory that `watch` adds to the watched process: footprint.py [MINUTES [WORKLOAD...]]

Each workload runs twice at once, alone and under `watch` at its defaults, with a scrape every 5 s. The figures are
the difference in resident memory, less the tape, at five points of the run, and then that of `watch` itself.
"""

import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil

LOOP = "import sys, workloads\nstep = workloads.make(sys.argv[1])\nwhile True: step()"
POINTS, SECONDS_BETWEEN_SCRAPES = 5, 5


def added_megabytes(workload, minutes):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    job, environment = [sys.executable, "-c", LOOP, workload], {"OMP_NUM_THREADS": "1", **os.environ}
    command = [Path(sys.executable).with_name("mxnet-exporter"), "watch", "--port", str(port), "--", *job]
    alone, watch = (
        psutil.Popen(words, cwd=Path(__file__).parent, env=environment, stderr=subprocess.DEVNULL)
        for words in (job, command)
    )
    try:
        for _ in range(POINTS):
            for _ in range(round(60 * minutes / POINTS / SECONDS_BETWEEN_SCRAPES)):
                time.sleep(SECONDS_BETWEEN_SCRAPES)
                urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=30).read()
            [watched] = (child for child in watch.children() if LOOP in child.cmdline())
            tape = sum(one.rss for one in watched.memory_maps() if one.path.endswith("/tape"))
            yield (watched.memory_info().rss - tape - alone.memory_info().rss) / 1e6
        yield watch.memory_info().rss / 1e6
    finally:
        for process in (alone, watch):
            process.terminate()
            process.wait()


if __name__ == "__main__":
    minutes = float(sys.argv[1]) if sys.argv[1:] else 5
    times = " | ".join(f"minute {minutes * (point + 1) / POINTS:g}" for point in range(POINTS))
    print(f"| workload | {times} | watch itself |")
    for workload in sys.argv[2:] or ("tiny_mlp", "unrolled_lstm", "lenet", "resnet18"):
        print(f"| {workload} | {' | '.join(f'{one:.1f}' for one in added_megabytes(workload, minutes))} |", flush=True)
