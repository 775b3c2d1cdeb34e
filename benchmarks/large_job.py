"""GIL holds and scrape time with 200 operators on 8 devices: large_job.py

A thread that asks for the GIL again and again stands for the training thread, and notes its longest wait.
The switch interval is raised, so that only our own yielding can end a hold. CPU time of the holder during
that wait tells a hold from a stall of the machine.
"""

import itertools
import sys
import threading
import time
import urllib.request

from mxnet_exporter.metrics.render import render
from mxnet_exporter.pacing import be_polite
from mxnet_exporter.read.trace import CHUNK_BYTES
from mxnet_exporter.serve.server import Server
from mxnet_exporter.serve.service import Service
from mxnet_exporter.stats.run import Run
from synthetic import windows


def longest_hold(work):
    def politely():
        be_polite()
        work()
        done.set()
        release.wait()

    done, release = threading.Event(), threading.Event()
    worker, longest = threading.Thread(target=politely), 0.0
    began, own = time.process_time(), time.thread_time()
    worker.start()
    while not done.is_set():
        time.sleep(1e-5)
        now, own_now = time.process_time(), time.thread_time()
        longest, began, own = max(longest, now - began - (own_now - own)), now, own_now
    release.set()
    return 1000 * longest


def main():
    sys.setswitchinterval(1)
    feed = [
        (window, [trace[start : start + CHUNK_BYTES] for start in range(0, len(trace), CHUNK_BYTES)])
        for window, trace in itertools.islice(windows(200, 8, 4), 20)
    ]
    run = Run(feed[0][0])
    service = Service(lambda: [run])
    print(
        f"longest hold, folding 20 windows of 6,400 calls: "
        f"{longest_hold(lambda: [run.fold(*item) for item in feed]):.1f} ms"
    )
    for path in ("/metrics", "/report.json", "/trace.json"):
        hold = longest_hold(lambda path=path: [service.answer("GET", path, {}) for _ in range(10)])
        print(f"longest hold, 10 answers to {path}: {hold:.1f} ms")
    server = Server(service, "127.0.0.1", None, polite=True)
    server.listen(0)
    times = []
    for _ in range(30):
        began = time.perf_counter()
        urllib.request.urlopen(
            urllib.request.Request(server.url + "/metrics", headers={"Accept-Encoding": "gzip"})
        ).read()
        times.append(1000 * (time.perf_counter() - began))
    series = sum(not line.startswith(b"#") for line in render([run], {}, "").splitlines())
    print(
        f"a gzipped scrape of {series} series: {sorted(times)[15]:.0f} ms (median of 30), {max(times):.0f} ms (longest)"
    )


if __name__ == "__main__":
    main()
