"""A loop that reads its loss only at its end, and prints its peak in MB. With bulking off it gains 8 MB a step."""

import resource

import mxnet as mx
from mxnet import autograd, gluon

net = gluon.nn.HybridSequential()
net.add(*[gluon.nn.Dense(64, activation="relu") for _ in range(2)])
net.initialize()
net.hybridize()
x, trainer = mx.nd.ones((32768, 64)), gluon.Trainer(net.collect_params(), "sgd")
for _ in range(100):
    with autograd.record():
        loss = net(x).mean()
    loss.backward()
    trainer.step(len(x))
mx.nd.waitall()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
