"""Networks whose pointwise operators MXNet fuses: networks.py NETWORK SECONDS [amp] [static] [module] [two]"""

import sys
import time

import mxnet as mx
from mxnet import autograd, gluon


class Unrolled(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.cell = gluon.rnn.LSTMCell(512, input_size=512)

    def hybrid_forward(self, F, words, hidden, memory):
        return self.cell.unroll(20, words, [hidden, memory], merge_outputs=True)[0]


class Gated(gluon.HybridBlock):
    """Parallel branches with the same pointwise operators, and a GELU written out."""

    def __init__(self):
        super().__init__()
        self.left, self.right, self.last = (gluon.nn.Dense(1024, prefix=f"{name}_") for name in ("a", "b", "c"))

    def hybrid_forward(self, F, x):
        left, right = (F.tanh(branch(x) * 2) for branch in (self.left, self.right))
        x = self.last(F.concat(left, right))
        return 0.5 * x * (1 + F.erf(x / 2**0.5))


NETWORKS = {
    "resnet": (gluon.model_zoo.vision.resnet50_v1, [(32, 3, 224, 224)]),
    "lstm": (Unrolled, [(64, 20, 512), (64, 512), (64, 512)]),
    "gated": (Gated, [(2048, 1024)]),
}


def with_gluon(net, shapes, gpus, options):
    net.initialize(ctx=gpus)
    net.hybridize(static_alloc="static" in options)
    trainer = gluon.Trainer(net.collect_params(), "sgd")
    batches = [[mx.nd.ones(shape, gpu) for shape in shapes] for gpu in gpus]

    def step():
        with autograd.record():
            losses = [net(*batch).mean() for batch in batches]
        autograd.backward(losses)
        trainer.step(1)
        losses[0].asscalar()

    return step


def with_module(net, shapes, gpus, _):
    names = [f"data{index}" for index in range(len(shapes))]
    loss = mx.sym.MakeLoss(net(*map(mx.sym.var, names)).mean())
    module = mx.mod.Module(loss, data_names=names, label_names=None, context=gpus)
    module.bind(list(zip(names, shapes)))
    module.init_params(mx.init.One())
    module.init_optimizer()
    batch = mx.io.DataBatch([mx.nd.ones(shape, gpus[0]) for shape in shapes])

    def step():
        module.forward_backward(batch)
        module.update()
        module.get_outputs()[0].asnumpy()

    return step


def make_step(name, *options):
    if "amp" in options:
        from mxnet.contrib import amp

        amp.init()
    make, shapes = NETWORKS[name]
    gpus = [mx.gpu(0), mx.gpu(1)] if "two" in options else [mx.gpu(0)]
    return (with_module if "module" in options else with_gluon)(make(), shapes, gpus, options)


if __name__ == "__main__":
    step, end = make_step(sys.argv[1], *sys.argv[3:]), time.monotonic() + float(sys.argv[2])
    while time.monotonic() < end:
        step()
