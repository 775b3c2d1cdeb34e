"""The same in a Module, with an optimizer that cannot update single rows."""

import mxnet as mx
from measure import CURE, measure

table = mx.sym.var("vectors_weight")
out = mx.sym.Embedding(mx.sym.var("data"), table, 200_000, 48, sparse_grad=bool(CURE), name="words")
module = mx.mod.Module(mx.sym.SoftmaxOutput(mx.sym.FullyConnected(out, num_hidden=4), name="softmax"))
module.bind([("data", (64, 12))], [("softmax_label", (64,))])
module.init_params()
module.init_optimizer(optimizer="adagrad" if CURE else "rmsprop")
batch = mx.io.DataBatch([mx.nd.random.randint(0, 200_000, (64, 12))], [mx.nd.zeros(64)])


def step():
    module.forward_backward(batch)
    module.update()
    mx.nd.waitall()


measure(step)
