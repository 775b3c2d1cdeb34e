"""Gradients of four batches go into each update.

True: 20 steps and 2,560 samples.
"""

import mxnet as mx
from mxnet import autograd, gluon

net = gluon.nn.Dense(1, in_units=16)
net.initialize()
net.collect_params().setattr("grad_req", "add")
trainer = gluon.Trainer(net.collect_params(), "sgd")
x, y = mx.nd.random.uniform(shape=(32, 16)), mx.nd.ones((32, 1))

for _ in range(20):
    for _ in range(4):
        with autograd.record():
            loss = (net(x) - y).square().mean()
        loss.backward()
    trainer.step(4)  # each loss is a mean already, so only the number of batches is left to divide by
    net.collect_params().zero_grad()
    loss.wait_to_read()
