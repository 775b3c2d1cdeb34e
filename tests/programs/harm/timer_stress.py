"""Threads, errors, custom operators, forks and restarts at once: timer_stress.py [LIBRARY]

Prints the calls of `dot` that each of two sessions counted, and those that it should have.
"""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import mxnet_exporter
from mxnet_exporter.job import native

native.LIBRARY = sys.argv[1] if sys.argv[1:] else native.LIBRARY
exporter = mxnet_exporter.start(port=0, mode="full", interval=0.1)

import mxnet as mx

import workloads
from support.scrape import flushed

binding = threading.Lock()  # two binds at once corrupt MXNet's heap, with or without us


def dots(seed):
    """In bulk and out of it, and in a bound graph whose nodes have the same names on every thread."""
    x = mx.nd.ones((4, 4), mx.cpu(seed % 2))
    with binding:
        executor = mx.sym.dot(*[mx.sym.var("x")] * 2, name="d").bind(x.context, {"x": x})
    for size in range(1, 101):
        with mx.engine.bulk(size % 3 * 8), mx.autograd.record():
            mx.nd.dot(mx.nd.ones((size, 4), x.context), x)
        executor.forward(is_train=True)
    executor.outputs[0].wait_to_read()


for _session in range(2):
    exporter = mxnet_exporter.start(port=0, mode="full", interval=0.1)
    is_naive = os.environ.get("MXNET_ENGINE_TYPE") == "NaiveEngine"  # which takes only one thread
    with ThreadPoolExecutor(1 if is_naive else 4) as pool:
        list(pool.map(dots, range(4)))
    with suppress(mx.MXNetError):
        mx.nd.random.normal(0, -1, (2,)).wait_to_read()
    with suppress(mx.MXNetError):
        mx.nd.waitall()
    for mode in ("imperative", "hybridized", "static", "module"):
        loop = workloads.loop_in(mode, workloads.lenet(), (2, 1, 16, 16))
        for _ in range(3):
            loop.train(*workloads.batch((2, 1, 16, 16)))
    step = workloads.make("custom")
    step(), step()
    print(int(flushed(exporter)("operator_calls_total", operator="dot")), 800)
    # An error outside an operator's own code, and then work that is still queued when the next session begins.
    with suppress(mx.MXNetError):
        mx.nd.ones((1, 1, 1)).broadcast_to((1 << 15,) * 3).wait_to_read()
    with suppress(mx.MXNetError):
        mx.nd.waitall()
    exporter.stop()
    queued = mx.nd.linalg.gemm2(*[mx.nd.ones((1000, 1000))] * 2)
    for _ in range(300):
        queued = queued + 1
