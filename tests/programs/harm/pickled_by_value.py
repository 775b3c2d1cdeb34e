"""joblib hands the script's own classes to its workers by value. True: [8.0, 16.0] 2 [0, 1]."""

import mxnet as mx
from joblib import Parallel, delayed


class Batches(mx.io.DataIter):
    def __init__(self, count):
        super().__init__(4)
        self.left = count

    def next(self):
        if not self.left:
            raise StopIteration
        self.left -= 1
        return mx.io.DataBatch([mx.nd.ones((4, 2))])


class Loader(mx.gluon.data.DataLoader):
    def __iter__(self):
        yield from super().__iter__()


class Network(mx.gluon.nn.Dense):
    def __call__(self, x):
        return super().__call__(x).size


def fold(count):
    return sum(float(batch.data[0].sum().asscalar()) for batch in Batches(count))


def call():
    net = Network(2)
    net.initialize()
    return net(mx.nd.ones((1, 1))), [int(one.asscalar()) for one in Loader([0, 1], 1)]


call()
*sums, others = Parallel(n_jobs=2)([delayed(fold)(1), delayed(fold)(2), delayed(call)()])
print(sums, *others)
