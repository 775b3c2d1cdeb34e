"""An embedding with sparse gradients. The argument `weight` makes its weight sparse too, and `dense` neither.

True: 200 steps, and five layers in each case.
"""

import sys
import time

import mxnet as mx
from mxnet import autograd, gluon

net = gluon.nn.Sequential()
if "weight" in sys.argv:
    net.add(gluon.contrib.nn.SparseEmbedding(5000, 32))
else:
    net.add(gluon.nn.Embedding(5000, 32, sparse_grad="dense" not in sys.argv))
net.add(gluon.nn.Dense(128, activation="relu"), gluon.nn.Dense(1))
net.initialize()
trainer = gluon.Trainer(net.collect_params(), "sgd")

for _ in range(200):
    ids = mx.nd.random.randint(0, 5000, shape=(32, 10)).astype("float32")
    with autograd.record():
        loss = net(ids).square()
    loss.backward()
    trainer.step(32)
    loss.wait_to_read()
    time.sleep(0.015)
