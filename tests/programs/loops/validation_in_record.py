"""One function trains and validates, so validation runs inside `record()`.

True: 60 steps of training; 30 steps and 960 samples of validation.
"""

import mxnet as mx
from mxnet import autograd, gluon

net = gluon.nn.HybridSequential()
net.add(gluon.nn.Dense(64, activation="relu"), gluon.nn.Dropout(0.2), gluon.nn.Dense(1))
net.initialize()
trainer = gluon.Trainer(net.collect_params(), "sgd")
x = mx.nd.random.uniform(shape=(32, 16))


def epoch(batches, training):
    for _ in range(batches):
        with autograd.record(), autograd.train_mode() if training else autograd.predict_mode():
            loss = net(x).square()
        if training:
            loss.backward()
            trainer.step(32)
        loss.wait_to_read()


for _ in range(3):
    epoch(20, training=True)
    epoch(10, training=False)
