"""The loop calls a block that has no parameters of its own, after one step on the bare network.

True: 61 steps and 1,952 samples of training; 30 steps and 960 samples of validation.
"""

import mxnet as mx
from mxnet import autograd, gluon


class WithLoss(gluon.Block):
    def __init__(self, predict):
        super().__init__()
        self.predict = predict  # a function, so the network is not registered as a child

    def forward(self, x, y):
        return (self.predict(x) - y).square().mean()


net = gluon.nn.Dense(1)
net.initialize()
model = WithLoss(lambda x: net(x))
trainer = gluon.Trainer(net.collect_params(), "sgd")
x, y = mx.nd.random.uniform(shape=(32, 16)), mx.nd.ones((32, 1))

with autograd.record():  # one step on the bare network, as a check that it trains
    net(x).backward()
trainer.step(32)
for _ in range(3):
    for _ in range(20):
        with autograd.record():
            loss = model(x, y)
        loss.backward()
        trainer.step(32)
    for _ in range(10):
        model(x, y).wait_to_read()
