"""Each batch takes as long to fetch as the network takes over it. SOURCE is `iterator` or `function`."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import mxnet as mx
from measure import CURE, measure, stack, training
from mxnet.gluon import nn

step, x = training(stack(nn.Dense(1024), nn.Dense(1024))), mx.nd.ones((512, 1024))
step(x)
began = time.monotonic()
for _ in range(5):
    step(x)
seconds = (time.monotonic() - began) / 5


def load_batch():
    time.sleep(seconds)
    return x


class Storage(mx.io.DataIter):
    provide_data = provide_label = [mx.io.DataDesc("data", x.shape)]

    def next(self):
        return mx.io.DataBatch([load_batch()], [x], pad=0)


def loaded_ahead():
    batch, coming[0] = coming[0].result(), pool.submit(load_batch)
    return batch


if os.environ["SOURCE"] == "iterator":
    batches = mx.io.PrefetchingIter(Storage()) if CURE else Storage()
    measure(lambda: step(next(batches).data[0]), seconds)
else:
    pool = ThreadPoolExecutor(1)
    coming = [pool.submit(load_batch)]
    measure(lambda: step(loaded_ahead() if CURE else load_batch()), seconds)
