"""An alarm's handler raises at 1,000 random moments, in our hooks too.

The argument is imperative, hybridized, static or module. True: none is lost, and the exporter works afterwards.
"""

import random
import signal
import sys

import mxnet_exporter

exporter = mxnet_exporter.start(port=0, interval=0.05)
[run] = exporter._service.runs()
import mxnet as mx

import workloads


class Preempted(Exception):
    pass


def on_signal(_, frame):
    global raised
    while frame and frame.f_code.co_name != "__del__":  # Python itself drops what __del__ raises
        frame = frame.f_back
    if not frame:
        raised += 1
        raise random.choice([Preempted, TimeoutError("too long"), ValueError("stop")])
    signal.setitimer(signal.ITIMER_REAL, 0.001)


def train(steps):
    for _ in range(steps):
        loop.train(*data)
    exporter.flush()


random.seed(1)
# An interrupted array complains when it is freed, and Python drops what is raised while it prints that.
sys.unraisablehook = id
signal.signal(signal.SIGALRM, on_signal)
loop, data = workloads.loop_in(sys.argv[1], workloads.mlp(4), (4, 4)), workloads.batch((4, 4))
raised = caught = 0
train(30)
while raised < 1000:
    before = raised
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(0.001, 0.015))
        while raised == before:
            loop.train(*data)
    except Exception:
        caught += 1
        mx.autograd.set_recording(False)
        mx.autograd.set_training(False)
train(5)
earlier = run.snapshot
for _ in range(20):
    train(10)
steps = run.snapshot.totals.phases["train"].durations.count - earlier.totals.phases["train"].durations.count
renewed = run.snapshot.graphs.latest(None).measured_at > earlier.latest.elapsed
afterwards = "steps are counted and layers known" if steps == 200 and renewed else f"{steps=} {renewed=}"
print(f"{raised - caught} lost; {afterwards} afterwards")
