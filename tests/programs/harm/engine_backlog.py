"""A loop that runs far ahead of the engine.

True: Python is never held for more than 0.5 s.
"""

import time

import mxnet as mx
from mxnet import autograd, gluon

net = gluon.nn.Dense(1024, in_units=1024)
net.initialize()
trainer, x = gluon.Trainer(net.collect_params(), "sgd"), mx.nd.ones((4096, 1024))


def train(passes):
    with autograd.record():
        loss = mx.nd.add_n(*[net(x).mean() for _ in range(passes)])
    loss.backward()
    trainer.step(4096)


train(1)
mx.nd.waitall()
began = time.monotonic()
train(1)
mx.nd.waitall()
passes, steps = max(1, round(1.5 / (time.monotonic() - began))), []  # the engine needs about 1.5 s a step
for step in range(3, 21):
    began = time.monotonic()
    train(passes)
    steps.append((time.monotonic() - began, step))
    time.sleep(0.05)
print("Python was held longest for {:.2f} s, in step {}".format(*max(steps)))
mx.nd.waitall()
