"""Ways to get a batch, each taking 40 ms. The argument is builtin, method, prefetched, cycled, iterable or wrapped.

True: 2 s of data wait. With method and the last two, only the script's own code runs, so it is sampled.
"""

import sys
import time

import mxnet as mx
from mxnet import autograd, gluon


class Slow(mx.io.DataIter):
    provide_data, provide_label = [mx.io.DataDesc("data", (32, 16))], []

    def next(self):
        time.sleep(0.04)
        return mx.io.DataBatch([mx.nd.random.uniform(shape=(32, 16))], [])


def plain_iterable():
    while True:
        time.sleep(0.04)
        yield mx.io.DataBatch([mx.nd.random.uniform(shape=(32, 16))])


def cycled():
    while True:
        yield from Slow()


def augmented():
    for batch in mx.io.NDArrayIter(mx.nd.random.uniform(shape=(1600, 16)), batch_size=32):
        time.sleep(0.04)
        yield batch


net = gluon.nn.Dense(1)
net.initialize()
trainer = gluon.Trainer(net.collect_params(), "sgd")
way = sys.argv[1]
makers = {"cycled": cycled, "iterable": plain_iterable, "wrapped": augmented}
batches = mx.io.PrefetchingIter(Slow()) if way == "prefetched" else makers.get(way, Slow)()

for _ in range(50):
    batch = batches.next() if way == "method" else next(batches)
    with autograd.record():
        loss = net(batch.data[0]).square()
    loss.backward()
    trainer.step(32)
    loss.wait_to_read()
