"""Each batch is split over two contexts, in training and in validation.

True: 60 steps and 1,920 samples of training; 30 steps and 960 samples of validation.
"""

import mxnet as mx
from mxnet import autograd, gluon

contexts = [mx.cpu(0), mx.cpu(1)]
net = gluon.nn.Dense(1, in_units=16)
net.initialize(ctx=contexts)
trainer = gluon.Trainer(net.collect_params(), "sgd")
batch = mx.nd.random.uniform(shape=(32, 16))

for _ in range(3):
    for _ in range(20):
        with autograd.record():
            losses = [net(part).square() for part in gluon.utils.split_and_load(batch, contexts)]
        autograd.backward(losses)
        trainer.step(32)
    for _ in range(10):
        outputs = [net(part) for part in gluon.utils.split_and_load(batch, contexts)]
        for output in outputs:
            output.wait_to_read()
