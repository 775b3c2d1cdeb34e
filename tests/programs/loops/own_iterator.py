"""A DataIter whose `__iter__` is a generator, or that has its own `__next__`. It prints the seconds spent in it."""

import sys
import time

import mxnet as mx

spent = 0.0


def parse():
    global spent
    began = time.perf_counter()
    time.sleep(0.015)
    batch = mx.io.DataBatch([mx.nd.ones((32, 16))], [mx.nd.zeros(32)], pad=0)
    spent += time.perf_counter() - began
    return batch


class Generating(mx.io.DataIter):
    provide_data, provide_label = [("data", (32, 16))], [("softmax_label", (32,))]

    def __iter__(self):
        for _ in range(60):
            yield parse()


class Iterating(Generating):
    def __iter__(self):
        self.left = iter(range(60))
        return self

    def __next__(self):
        next(self.left)
        return parse()


net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4), name="softmax")
kind = Generating if sys.argv[1] == "generator" else Iterating
mx.mod.Module(net).fit(kind(32), kind(32), num_epoch=1)
print(spent)
