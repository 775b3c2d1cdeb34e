"""Every step updates all 300,000 rows of an embedding, and then a few small weights. The argument is its seconds.

True: each update takes its usual time, so nothing spikes.
"""

import sys
import time

from mxnet import autograd, gluon, nd

WORDS = 300_000
net = gluon.nn.HybridSequential()
net.add(gluon.nn.Embedding(WORDS, 48), gluon.nn.Dense(64, activation="relu"), gluon.nn.Dense(4))
net.initialize()
net.hybridize()
trainer = gluon.Trainer(net.collect_params(), "adam")
loss_of = gluon.loss.SoftmaxCrossEntropyLoss()
x, y = nd.random.randint(0, WORDS, (64, 12)).astype("float32"), nd.zeros(64)
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    with autograd.record():
        loss = loss_of(net(x), y)
    loss.backward()
    trainer.step(64)
    loss.mean().asscalar()
