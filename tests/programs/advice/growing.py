"""Memory grows, as FAULT says: with new shapes, with the engine's queue, or with kept arrays."""

import itertools
import os
import resource

import numpy as np
from measure import CURE, stack
from mxnet import autograd, gluon, nd

FAULT = os.environ["FAULT"]
net = stack(*(gluon.nn.Conv2D(64 if FAULT == "backlog" else 16, 3) for _ in range(3)))
net.initialize()
trainer, kept, sizes = gluon.Trainer(net.collect_params(), "sgd"), [], itertools.product(range(32, 64), range(32, 64))
for step in range(40 if FAULT == "backlog" else 900):
    if step == 3:
        nd.waitall()
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    size = next(sizes) if FAULT == "shapes" and CURE != "padded" else (64, 64)
    with autograd.record():
        out = net(nd.array(np.ones((8, 32, *size) if FAULT == "backlog" else (1, 3, *size), "f")))
        loss = out.mean()
    loss.backward()
    trainer.step(1)
    if FAULT != "backlog" or CURE:
        loss.wait_to_read()
    if FAULT == "arrays":
        kept.append(out.mean().asscalar() if CURE else out)
nd.waitall()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
