"""How much later a job ends with the exporter: exit_delay.py [ROUNDS]

Each round runs one job with and without the exporter, in random order, and times it from its last step to its end.
"""

import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from paired import shown

JOB = """
import sys, time, workloads
step = workloads.make("tiny_mlp")
for _ in range(300):
    step()
    time.sleep(0.004)
print(flush=True)
if sys.argv[1] == "exception":
    raise KeyError
if sys.argv[1].startswith("SIG"):
    time.sleep(60)
"""


def seconds_to_end(ending, settings):
    start = "" if settings is None else f"import mxnet_exporter; mxnet_exporter.start(port=0, **{settings!r})"
    command = [sys.executable, "-c", start + JOB, ending]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        job.stdout.readline()
        began = time.monotonic()
        if ending.startswith("SIG"):
            job.send_signal(getattr(signal, ending))
        job.wait(90)
        return time.monotonic() - began


def main(rounds):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cases = {ending: (ending, {}) for ending in ("normal", "exception", "SIGINT", "SIGTERM")}
        cases["a silent Pushgateway"] = ("normal", {"pushgateway": f"127.0.0.1:{silent.getsockname()[1]}"})
        print("| ending | later by, ms |\n|---|---|")
        for name, (ending, settings) in cases.items():
            delays = []
            for _ in range(rounds):
                times = {on: seconds_to_end(ending, settings if on else None) for on in random.sample((True, False), 2)}
                delays.append(1000 * (times[True] - times[False]))
            print(f"| {name} | {shown(delays)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4)
