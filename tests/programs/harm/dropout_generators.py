"""Dropout in a static graph, with two random generators.

True: the same losses as without the exporter.
"""

import os
import time

os.environ["MXNET_CPU_PARALLEL_RAND_COPY"] = "2"
import mxnet as mx
from mxnet import autograd, gluon

mx.random.seed(1)
net = gluon.nn.HybridSequential()
net.add(gluon.nn.Dense(64, activation="relu"), gluon.nn.Dropout(0.5), gluon.nn.Dense(1))
net.initialize()
net.hybridize(static_alloc=True, static_shape=True)
trainer, x = gluon.Trainer(net.collect_params(), "sgd"), mx.nd.ones((8, 16))
for step in range(1, 25):
    with autograd.record():
        loss = (net(x) - 1).square().mean()
    loss.backward()
    trainer.step(8)
    print(step, loss.asscalar())
    time.sleep(0.05)
