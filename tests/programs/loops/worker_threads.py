"""Each context's pass runs on a worker thread. The argument `main` keeps them on the main thread.

True: 200 steps, 6,400 samples, and each layer once, with both contexts' time.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import mxnet as mx
from mxnet import autograd, gluon

contexts = [mx.cpu(0), mx.cpu(1)]
net = gluon.nn.HybridSequential()
net.add(gluon.nn.Dense(256, activation="relu", in_units=64), gluon.nn.Dense(1, in_units=256))
net.initialize(ctx=contexts)
trainer = gluon.Trainer(net.collect_params(), "sgd")
batch = mx.nd.random.uniform(shape=(32, 64))


def forward_backward(part):
    with autograd.record():
        loss = net(part).square().mean()
    loss.backward()
    return loss


with ThreadPoolExecutor(2) as pool:
    each = map if "main" in sys.argv else pool.map
    for _ in range(200):
        losses = list(each(forward_backward, gluon.utils.split_and_load(batch, contexts)))
        trainer.step(len(contexts))
        losses[0].wait_to_read()
        time.sleep(0.015)
