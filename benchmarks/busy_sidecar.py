"""One sidecar on one core, against 8 trainers and 100,000 calls a second: busy_sidecar.py [SECONDS]

Two cores cannot run eight trainers, so one process writes their windows through the real spool writer.
It runs twice: with every call traced, and with the share that the default budget would trace.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
import urllib.request

import msgspec
import psutil
from mxnet_exporter.spool.directory import RunDirectory
from mxnet_exporter.spool.writer import SpoolWriter

from synthetic import windows

TRAINERS, OPERATORS, STEPS = 8, 50, 250  # 12,500 calls a second each
PORT = 19042


def measure(seconds, traced_every):
    feed = list(itertools.islice(windows(OPERATORS, 1, STEPS), seconds))
    with tempfile.TemporaryDirectory() as spool:
        for window, trace in feed:
            with open(f"{spool}/trace{window.sequence}", "wb") as file:
                file.write(trace)
        sidecar = psutil.Popen(
            [sys.executable, "-m", "mxnet_exporter", "sidecar", "--spool", spool, "--port", str(PORT)],
            stderr=subprocess.DEVNULL,
        )
        try:
            sidecar.cpu_affinity(sidecar.cpu_affinity()[:1])
            directories = [RunDirectory(f"id{rank}", spool) for rank in range(TRAINERS)]
            writers = [SpoolWriter(directory, 64e6) for directory in directories]
            time.sleep(1)
            began, cpu, memory = time.monotonic(), sum(sidecar.cpu_times()[:2]), 0
            for window, _ in feed:
                for rank, (directory, writer) in enumerate(zip(directories, writers)):
                    traced = window.sequence % traced_every == rank % traced_every and writer.takes_traces()
                    if traced:
                        os.link(f"{spool}/trace{window.sequence}", directory.fragment_path())
                    info = msgspec.structs.replace(window.run, id=f"id{rank}", rank=str(rank))
                    own = msgspec.structs.replace(window, run=info, traced=traced, time=time.time())
                    writer.accept(own, directory.fragment_path() if traced else None)
                if window.sequence % 5 == 4:
                    total("operator_calls_total")
                memory = max(memory, sidecar.memory_info().rss)
                time.sleep(max(began + window.sequence + 1 - time.monotonic(), 0))
            calls = TRAINERS * OPERATORS * STEPS * seconds
            while total("operator_calls_total") < calls:
                time.sleep(0.2)
            elapsed = time.monotonic() - began
            share = (sum(sidecar.cpu_times()[:2]) - cpu) / elapsed
            print(
                f"{calls / seconds:,.0f} calls a second, {total('exporter_traced_calls_total') / calls:.0%} traced: "
                f"{share:.0%} of a core, {memory / 1e6:.0f} MB, all counted {elapsed - seconds:.1f} s after the last, "
                f"{total('exporter_lost_windows_total'):.0f} windows lost"
            )
        finally:
            sidecar.kill()
            sidecar.wait()


def total(name):
    lines = urllib.request.urlopen(f"http://127.0.0.1:{PORT}/metrics").read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"mxnet_{name}"))


if __name__ == "__main__":
    for every in (1, 30):
        measure(int(sys.argv[1]) if sys.argv[1:] else 30, every)
