"""A seeded Module.fit with BatchNorm. With bulking off, get_params() can read the statistics of the step before."""

import hashlib

import mxnet as mx
import numpy as np


def digest(arrays):
    return hashlib.md5(b"".join(arrays[name].asnumpy().tobytes() for name in sorted(arrays))).hexdigest()


mx.random.seed(1)
np.random.seed(1)
x, y = np.random.randn(2048, 256).astype("float32") + 1, np.random.randint(0, 10, 2048)
net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=512, name="fc1")
net = mx.sym.Activation(mx.sym.BatchNorm(net, name="bn"), act_type="relu")
module = mx.mod.Module(mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=10, name="fc2"), name="softmax"))
module.fit(mx.io.NDArrayIter(x, y, 512), num_epoch=5, initializer=mx.init.Xavier())
print(*map(digest, module.get_params()), module.score(mx.io.NDArrayIter(x, y, 512), "ce")[0][1])
