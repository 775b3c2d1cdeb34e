"""What the timer alone costs, with no hook in Python and no reader: timer.py [SECONDS [JOB...]]

One process takes steps with the timer on and off, in random order. The figure is the mean of ten medians of those
pairs. `chain` is a static graph of 200 operators on one number, so that the timer's tables stay in the cache.
"""

import random
import statistics
import sys
import time

import mxnet as mx

import workloads
from mxnet_exporter.job import native
from mxnet_exporter.job.recorder import BACKWARD, FORWARD, Recorder
from mxnet_exporter.job.tape import Tape
from mxnet_exporter.job.timer.timer import Timer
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


def measure(timer, counts, job, seconds):
    step = chain() if job == "chain" else workloads.make(job)
    timer.turn_on(ring=True, layers=True, in_children=False, allowance=None)
    usual = min(seconds_of(step) for _ in range(20))
    before = counts.calls
    seconds_of(step)
    calls, added, until = counts.calls - before, [], time.monotonic() + seconds
    while time.monotonic() < until:
        took = {}
        for is_on in random.sample((True, False), 2):
            timer.turn_on(ring=True, layers=True, in_children=False, allowance=None) if is_on else timer.turn_off()
            took[is_on] = seconds_of(step)
        added.append((took[True] - took[False], took[True] / took[False] - 1))
    parts = [[statistics.median(column) for column in zip(*added[part::10])] for part in range(10)]
    each, share = shown([1e9 * part[0] / calls for part in parts]), shown([100 * part[1] for part in parts])
    print(f"| {job} | {1e3 * usual:.1f} | {calls:,} | {each} | {share} |", flush=True)


if __name__ == "__main__":
    library = native.load()
    tape, recorder = Tape(library, 64e6), Recorder(library, None, None)
    timer, backward = Timer.of(mx, library, has_arrays=False), mx.nd.NDArray.backward
    recorder.text = timer.text

    def begin(stage):
        recorder.begin_pass(recorder.local.thread, (stage, None, "", True, True))

    def told_backward(array):
        begin(BACKWARD), backward(array), begin(FORWARD)

    begin(FORWARD)
    mx.nd.NDArray.backward = told_backward
    print("| job | a step, ms | calls in it | added ns a call | the step grows by, % |")
    for job in sys.argv[2:] or ("chain", "unrolled_lstm", "tiny_mlp", "resnet18"):
        measure(timer, tape.counts, job, float(sys.argv[1]) if sys.argv[1:] else 20)
