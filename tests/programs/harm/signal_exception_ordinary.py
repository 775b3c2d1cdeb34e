"""A signal handler raises at 1,000 random moments.

True: none is lost.
"""

import random
import signal
import sys

import mxnet as mx
from mxnet import autograd, gluon


class Preempted(Exception):
    pass


def on_signal(_, frame):
    global raised
    while frame and frame.f_code.co_name != "__del__":  # Python itself drops what __del__ raises
        frame = frame.f_back
    if not frame:
        raised += 1
        raise Preempted
    signal.setitimer(signal.ITIMER_REAL, 0.001)


# An interrupted array complains when it is freed, and Python drops what is raised while it prints that.
sys.unraisablehook = id
signal.signal(signal.SIGALRM, on_signal)
net = gluon.nn.Dense(4)
net.initialize()
trainer, x = gluon.Trainer(net.collect_params(), "sgd"), mx.nd.ones((8, 16))
raised = caught = 0
for attempt in range(-30, 1000):
    before = raised
    try:
        if attempt >= 0:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(0.001, 0.01))
        while raised == before:
            with autograd.record():
                loss = net(x).mean()
            loss.backward()
            trainer.step(8)
            loss.asscalar()
            if attempt < 0:
                break
    except Exception:  # ctypes turns some into its ArgumentError
        caught += 1
        autograd.set_recording(False)
print(f"{raised} raised, {raised - caught} lost")
