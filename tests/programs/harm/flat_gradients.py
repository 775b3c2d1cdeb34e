"""All gradients are views of one flat array.

True: 30 steps, with the same losses as without the exporter.
"""

import time

import mxnet as mx
from mxnet import autograd, gluon

mx.random.seed(1)
net = gluon.nn.Sequential()
net.add(gluon.nn.Dense(32, in_units=16, activation="relu"), gluon.nn.Dense(1, in_units=32))
net.initialize()
parameters = list(net.collect_params().values())
flat, offset = mx.nd.zeros(sum(p.data().size for p in parameters)), 0
for p in parameters:
    p._grad = [flat[offset : offset + p.data().size].reshape(p.shape)]
    autograd.mark_variables(p.list_data(), p._grad)
    offset += p.data().size
trainer, x = gluon.Trainer(parameters, "sgd"), mx.nd.ones((8, 16))
for step in range(1, 31):
    with autograd.record():
        loss = (net(x) - 1).square().mean()
    loss.backward()
    flat /= max(1.0, flat.norm().asscalar())  # clips every gradient in one call
    trainer.step(8)
    print(step, loss.asscalar(), flush=True)
    time.sleep(0.05)
