"""Real servers under `watch`: serving.py latency [REQUESTS] | traffic [MINUTES] | start | fork

latency: p50 and p99 as Prometheus's histogram_quantile gives them, over those of the handler's own timer.
traffic: bursts of random length, rate and batch size, with idle gaps. Then one operator is slowed.
start: what a Python that never imports MXNet pays, in pairs of starts.
fork: how much later a new worker of a process that uses MXNet reaches its own code, in pairs of runs.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mxnet_exporter.settings import Settings
from mxnet_exporter.watch.environment import environment
from paired import shown

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import servers
from support.processes import eventually, run
from support.watching import model_server, watched

KINDS = ("gunicorn", "gunicorn --preload", "gunicorn --preload --max-requests=100", "multi-model-server")
FORKING = """
import multiprocessing, statistics, time
import mxnet as mx

mx.nd.ones(3).wait_to_read()
ours, theirs = multiprocessing.Pipe()
seconds = []
for _ in range(20):
    worker = multiprocessing.get_context("fork").Process(target=lambda: theirs.send(time.monotonic()))
    began = time.monotonic()
    worker.start()
    seconds.append(ours.recv() - began)
    worker.join()
print(1e3 * statistics.median(seconds))
"""


def latency(requests=1000):
    for kind in KINDS:
        with model_server(kind) as watch, servers.prometheus([watch.port]) as prometheus:
            sizes = random.Random(0).choices((1, 2, 4, 8), k=int(requests))
            own = sorted(eventually(lambda size=size: watch.ask(size), 60) for size in sizes)
            time.sleep(3)
            cells = [kind, f"{prometheus.value('sum(mxnet_inference_duration_seconds_count)'):.0f} of {len(own)}"]
            for share in (0.5, 0.99):
                ours = prometheus.value(
                    f"histogram_quantile({share}, sum by (le) (mxnet_inference_duration_seconds_bucket))"
                )
                theirs = own[round(share * len(own)) - 1]
                cells.append(f"{1e3 * ours:.2f} of {1e3 * theirs:.2f} ms ({ours / theirs - 1:+.1%})")
            print("|", " | ".join(cells), "|", flush=True)


def traffic(minutes=10):
    choose = random.Random(1)

    def burst():
        sizes, gap = choose.sample((1, 2, 4, 8, 16), 2), choose.choice((0, 0, 0.01, 0.1))
        clients, end = choose.choice((1, 1, 4)), time.monotonic() + choose.uniform(1, 15)

        def client(_):
            while time.monotonic() < end:
                watch.ask(choose.choice(sizes))
                time.sleep(gap)

        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(client, range(clients)))
        time.sleep(choose.choice((0, 2, 5, 20)))

    def anomalies():
        return [anomaly for profile in watch.profiles() for anomaly in profile["anomalies"]]

    with model_server("gunicorn") as watch:
        began = time.monotonic()
        while time.monotonic() - began < 60 * minutes:
            burst()
        count = sum(model["inferences"] for profile in watch.profiles() for model in profile["models"])
        print(f"{count:,} inferences in {time.monotonic() - began:.0f} s; anomalies: {anomalies()}", flush=True)
        Path("slow").touch()
        planted = time.time()
        while time.time() - planted < 300 and not any(
            one["layer"] for profile in watch.profiles() for one in profile["live"]["standing"]
        ):
            burst()
        print(f"{time.time() - planted:.0f} s after the fault, at the end of a burst and its gap:")
        for profile in watch.profiles():
            print(*(f"  stands: {one['text']}" for one in profile["live"]["standing"]), sep="\n")
        print(*(f"  after {one['time'] - planted:.0f} s: {one['text']}" for one in anomalies()), sep="\n")


def start():
    def milliseconds(variables):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", "pass"], env=variables, check=True)
        return 1e3 * (time.perf_counter() - began)

    under_watch = environment(Settings(), os.getcwd(), None, is_private=True)
    rounds = [[milliseconds(under_watch) - milliseconds(os.environ) for _ in range(20)] for _ in range(10)]
    print(f"{shown([statistics.median(pairs) for pairs in rounds])} ms more")


def fork():
    rounds = [[float(launch(sys.executable, "-c", FORKING).stdout) for launch in (run, watched)] for _ in range(8)]
    print(f"{shown([later - alone for alone, later in rounds])} ms more than {shown([alone for alone, _ in rounds])}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        benchmarks = {"latency": latency, "traffic": traffic, "start": start, "fork": fork}
        benchmarks[sys.argv[1]](*map(float, sys.argv[2:]))
