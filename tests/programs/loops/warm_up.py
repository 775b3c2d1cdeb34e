"""One forward pass before training settles the shapes. The argument `cold` leaves it out.

True: 100 steps of training and no baseline reset.
"""

import sys

import mxnet as mx
from mxnet import autograd, gluon

net = gluon.nn.HybridSequential()
net.add(gluon.nn.Dense(64, activation="relu"), gluon.nn.Dense(1))
net.initialize()
x = mx.nd.random.uniform(shape=(32, 16))
if "cold" not in sys.argv:
    net(x).wait_to_read()  # settles the deferred shapes
trainer = gluon.Trainer(net.collect_params(), "sgd")

for _ in range(100):
    with autograd.record():
        loss = net(x).square()
    loss.backward()
    trainer.step(32)
    loss.wait_to_read()
