"""A long batch exhausts a GPU of 2 GB: out_of_memory.py [caught] [two] [asked] [stay]"""

import sys
import time

import mxnet as mx
from mxnet import autograd, gluon

import standin

standin.knobs.memory_bytes = 2_000_000_000
gpu = mx.gpu(1)
other = mx.nd.ones(1000, mx.gpu(0)) if "two" in sys.argv else None
net = gluon.nn.Sequential()
net.add(*(gluon.nn.Dense(units, "relu", flatten=False) for units in (1024, 2048, 1024, 1024)))
net.initialize(ctx=gpu)
trainer = gluon.Trainer(net.collect_params(), "sgd")
start = time.monotonic()
try:
    for step in range(10**6):
        is_time = step > 40 and time.monotonic() - start > 5
        if is_time and "asked" in sys.argv:
            mx.nd.waitall()
            mx.nd.empty((1000, 1000, 1000), gpu)
        with autograd.record():
            loss = net(mx.nd.ones((64, 2048 if is_time else 16, 1024), gpu)).mean()
        loss.backward()
        trainer.step(64)
        loss.asscalar()
except mx.MXNetError:
    print(standin.ledger()["peak_bytes"][1])
    if "caught" not in sys.argv:
        raise
if "stay" in sys.argv:
    sys.stdin.read()
