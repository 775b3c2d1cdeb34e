"""Native code reads address 0.

True: `crash`, with `decode` in the stack.
Release 0.1: only MXNet's own "Segmentation fault" is left.
"""

import ctypes
import resource
import sys
import time

import mxnet as mx
from mxnet import autograd, gluon


def decode():
    return ctypes.string_at(0)  # the cause


seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 60
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
net = gluon.nn.Sequential()
net.add(gluon.nn.Dense(512, activation="relu"), gluon.nn.Dense(512, activation="relu"), gluon.nn.Dense(10))
net.initialize()
trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01})
x, start = mx.nd.random.uniform(shape=(64, 256)), time.monotonic()
while time.monotonic() - start < seconds:
    with autograd.record():
        loss = net(x).square().mean()
    loss.backward()
    trainer.step(64)
    loss.asscalar()
mx.nd.waitall()  # or an update may fault again while the handler of MXNet exits, which changes the status
decode()
