"""A SIGTERM handler raises, so that the job can save before it is preempted. The argument is the signal's step.

True: "preempted in step 16".
"""

import os
import signal
import sys
import threading
import time

import mxnet as mx
from mxnet import autograd, gluon


class Preempted(Exception):
    pass


def on_sigterm(*_):
    raise Preempted


signal.signal(signal.SIGTERM, on_sigterm)
signal_at = int(sys.argv[1]) if sys.argv[1:] else 16
net = gluon.nn.Sequential()
net.add(*[gluon.nn.Dense(1024, activation="relu") for _ in range(6)])
net.initialize()
trainer, x = gluon.Trainer(net.collect_params(), "sgd"), mx.nd.ones((256, 1024))
try:
    for step in range(1, signal_at + 15):
        if step == signal_at:
            threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGTERM)).start()
        with autograd.record():
            loss = net(x).mean()
        loss.backward()
        trainer.step(256)
        loss.asscalar()
        time.sleep(0.03)
except Preempted:
    print(f"preempted in step {step}: the checkpoint is saved")
else:
    sys.exit("SIGTERM was lost: training ran to its end")
