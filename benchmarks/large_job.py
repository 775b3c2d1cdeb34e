"""Waits for the GIL, and scrape time, with 200 operators on 8 devices: large_job.py [--no-gc]

While our work runs, another thread gives up the GIL again and again, as training does at each call into MXNet, and
times how long it takes to get it back. Python's garbage collector runs on whichever thread allocates at the time;
--no-gc shows the waits without it.
"""

import gc
import itertools
import statistics
import sys
import threading
import time

from mxnet_exporter.analysis.live.run import Run
from mxnet_exporter.metrics.exposition import exposition
from mxnet_exporter.model.records import CHUNK_BYTES
from mxnet_exporter.serve import service as serving
from synthetic import windows


def longest_wait(work):
    worker, longest = threading.Thread(target=work), 0.0
    worker.start()
    while worker.is_alive():
        began = time.perf_counter()
        time.sleep(1e-5)
        longest = max(longest, time.perf_counter() - began)
    return 1000 * longest


def folded(operators, devices):
    feed = [
        (window, [trace[start : start + CHUNK_BYTES] for start in range(0, len(trace), CHUNK_BYTES)])
        for window, trace in itertools.islice(windows(operators, devices, 4), 20)
    ]
    run = Run(feed[0][0])
    return run, longest_wait(lambda: [run.fold(*item) for item in feed])


def scrape_milliseconds(service, beside_training):
    began = time.thread_time()
    body = b"".join(exposition(service.gathered(service.snapshots()), "", beside_training)[1])
    return 1000 * (time.thread_time() - began), sum(not line.startswith(b"#") for line in body.splitlines())


def main():
    if "--no-gc" in sys.argv:
        gc.disable()
    serving._SCRAPE_FRESH_SECONDS = 0
    print("| series | the library alone, ms of CPU | with our writer |\n|---|---|---|")
    for size in ((35, 1), (150, 1), (200, 8)):
        run, folding = folded(*size)
        service = serving.Service(lambda run=run: [run], beside_training=True)
        pairs = [[scrape_milliseconds(service, beside) for beside in (False, True)] for _ in range(15)]
        medians = (statistics.median(pair[way][0] for pair in pairs) for way in (0, 1))
        print("| {:,} | {:.0f} | {:.0f} |".format(pairs[0][0][1], *medians))
    print(f"longest wait, folding 20 windows of 6,400 calls: {folding:.1f} ms")
    for path in ("/metrics", "/report.json", "/trace.json"):
        wait = longest_wait(lambda path=path: [service.answer("GET", path, {}) for _ in range(10)])
        print(f"longest wait, 10 answers to {path}: {wait:.1f} ms")


if __name__ == "__main__":
    main()
