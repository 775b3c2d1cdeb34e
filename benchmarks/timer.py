"""What the timer alone costs, with no hook in Python and no reader: timer.py [SECONDS [JOB...]]

One process takes steps with the timer on and off, in random order. The figure is the mean of ten medians of those
pairs. `chain` is a static graph of 200 operators on one number, so that the timer's tables stay in the cache.
"""

import random
import statistics
import sys
import time

import mxnet as mx
from mxnet_exporter.probe.timer.gains import Gains
from mxnet_exporter.probe.timer.passes import Passes
from mxnet_exporter.probe.timer.timer import Timer

import workloads
from paired import shown


def chain():
    symbol = mx.sym.var("x")
    for _ in range(200):
        symbol = mx.sym.negative(symbol)
    executor = symbol.simple_bind(mx.cpu(), x=(1,), grad_req="null")
    return lambda: [executor.forward() for _ in range(10)]


def seconds_of(step):
    began = time.perf_counter()
    step()
    mx.nd.waitall()
    return time.perf_counter() - began


def measure(timer, job, seconds):
    step, gains = chain() if job == "chain" else workloads.make(job), Gains(timer)
    timer.turn_on(ring=True, layers=True, allowance=None)
    usual = min(seconds_of(step) for _ in range(20))
    gains.operators()
    seconds_of(step)
    calls, added, until = sum(one.calls for one in gains.operators()), [], time.monotonic() + seconds
    while time.monotonic() < until:
        took = {}
        for is_on in random.sample((True, False), 2):
            timer.turn_on(ring=True, layers=True, allowance=None) if is_on else timer.turn_off()
            took[is_on] = seconds_of(step)
        added.append((took[True] - took[False], took[True] / took[False] - 1))
    parts = [[statistics.median(column) for column in zip(*added[part::10])] for part in range(10)]
    each, share = shown([1e9 * part[0] / calls for part in parts]), shown([100 * part[1] for part in parts])
    print(f"| {job} | {1e3 * usual:.1f} | {calls:,} | {each} | {share} |", flush=True)


if __name__ == "__main__":
    timer = Timer.of(mx, has_arrays=False)
    passes = Passes(timer)
    passes.begin_recording(None, True)
    backward = mx.nd.NDArray.backward

    def told_backward(array):
        passes.begin_backward(None)
        backward(array)
        passes.begin_recording(None, True)

    mx.nd.NDArray.backward = told_backward
    print("| job | a step, ms | calls in it | added ns a call | the step grows by, % |")
    for job in sys.argv[2:] or ("chain", "unrolled_lstm", "tiny_mlp", "resnet18"):
        measure(timer, job, float(sys.argv[1]) if sys.argv[1:] else 20)
