"""After 20 s, all of gpu/2 is 10x slower, and a step goes from 47 to 333 ms.

True: one verdict that names gpu/2, with those figures.

With a kernel's name as the argument, that kernel is slower instead, on every GPU.
"""

import sys
import time

import mxnet as mx
from mxnet import autograd, gluon

import standin

gpus = [mx.gpu(i) for i in range(4)]
net = gluon.nn.HybridSequential()
for _ in range(6):
    net.add(gluon.nn.Conv2D(64, 3, padding=1, use_bias=False), gluon.nn.BatchNorm(), gluon.nn.Activation("relu"))
net.add(gluon.nn.GlobalAvgPool2D(), gluon.nn.Dense(10))
net.initialize(ctx=gpus)
net.hybridize()
trainer = gluon.Trainer(net.collect_params(), "sgd", kvstore="device")
batches = [mx.nd.ones((64, 64, 56, 56), gpu) for gpu in gpus]


def train(seconds):
    start, before, steps = time.monotonic(), standin.ledger()["busy_ns"], 0
    while time.monotonic() - start < seconds:
        with autograd.record():
            losses = [net(images).square().mean() for images in batches]
        autograd.backward(losses)
        trainer.step(256)
        mx.nd.waitall()
        steps += 1
    busy = [round((now - then) / steps / 1e6) for now, then in zip(standin.ledger()["busy_ns"], before)]
    print(f"{(time.monotonic() - start) / steps * 1e3:.0f} ms a step; busy ms a step, by GPU: {busy}", flush=True)


train(20)
standin.slow(10, **({"kernel": sys.argv[1]} if sys.argv[1:] else {"gpu": 2}))
train(60)
