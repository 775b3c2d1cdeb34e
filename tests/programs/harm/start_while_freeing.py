"""The exporter looks for existing arrays, again and again, while another thread frees them."""

import threading

import mxnet as mx

from mxnet_exporter.job.profiler.contexts import find_existing


def churn():
    while not ended.is_set():
        mx.nd.empty(1)


ended, kept = threading.Event(), mx.nd.empty(1, mx.cpu(1))
threads = [threading.Thread(target=churn) for _ in range(3)]
for thread in threads:
    thread.start()
found = {find_existing(mx).highest_cpu for _ in range(200)}
ended.set()
print(*found)
