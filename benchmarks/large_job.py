"""GIL holds and scrape time with 200 operators on 8 devices: large_job.py [--no-gc]

A hold is the CPU time of our thread between two moments at which it hands the GIL back by itself. Python's
garbage collector runs on whichever thread allocates at the time; --no-gc shows the holds without it.
"""

import gc
import itertools
import sys
import time
import urllib.request
from unittest import mock

from mxnet_exporter.metrics.render import render
from mxnet_exporter.pacing import be_polite

from mxnet_exporter.live.run import Run
from mxnet_exporter.model.records import CHUNK_BYTES
from mxnet_exporter.serve.server import Server
from mxnet_exporter.serve.service import Service
from synthetic import windows


def longest_hold(work):
    marks, sleep = [time.thread_time()], time.sleep
    be_polite()
    with mock.patch("time.sleep", lambda seconds: marks.append(time.thread_time()) or sleep(seconds)):
        work()
    return 1000 * max(later - earlier for earlier, later in zip(marks, [*marks[1:], time.thread_time()]))


def main():
    if "--no-gc" in sys.argv:
        gc.disable()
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
