"""Trains random networks in random loops: random_jobs.py FIRST_SEED COUNT [watched]

Prints a line for each: its seed, a digest of every loss and of the final weights and statistics, and what it is
made of. When watched, it adds the share of its time that has a layer.
"""

import hashlib
import random
import sys

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon
from mxnet.gluon import nn

import mxnet_exporter

WIDTH, WORDS, CLASSES, STEPS = 8, 20, 4, 16
PARTS = "dense dropout norm residual shared conv lstm noise branches foreach cond custom".split()  # noqa: SIM905
CONTROL_FLOW = ["foreach", "cond"]


class Doubling(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0] * 2)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * 2)


@mx.operator.register("doubling")
class DoublingProperties(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Doubling()


class Part(gluon.HybridBlock):
    """From a batch of vectors to another of the same width."""

    def __init__(self, kind, shared):
        super().__init__()
        self.kind = kind
        with self.name_scope():
            self.dense = nn.Dense(WIDTH, in_units=WIDTH, params=shared.params if kind == "shared" else None)
            makers = {
                "dropout": lambda: nn.Dropout(0.3),
                "norm": lambda: nn.BatchNorm(in_channels=WIDTH),
                "conv": lambda: nn.Conv2D(2, 3, padding=1, in_channels=2),
                "lstm": lambda: gluon.rnn.LSTM(4, 2, layout="NTC", dropout=random.choice([0, 0.3]), input_size=4),
            }
            self.layer = makers.get(kind, lambda: nn.Activation("tanh"))()

    def hybrid_forward(self, F, x):
        y, kind = self.dense(x), self.kind
        if kind in ("conv", "lstm"):
            return self.layer(y.reshape((0, 2, 2, 2) if kind == "conv" else (0, 2, 4))).reshape((0, -1))
        if kind == "foreach":
            rows = F.contrib.foreach(lambda row, states: (F.tanh(row), states), y, [])[0]
            return rows + x
        if kind == "cond":
            return F.contrib.cond(F.sum(y) > 0, lambda: F.tanh(y), lambda: F.sigmoid(y))
        if kind == "custom":
            return F.Custom(F.tanh(y), op_type="doubling")
        if kind == "noise":
            return F.tanh(y) + 0.1 * F.stop_gradient(F.random.normal_like(F.stop_gradient(y)))
        if kind == "branches":
            return F.sigmoid(y) * F.tanh(self.dense(y))
        return self.layer(y) + x if kind == "residual" else self.layer(y)


def network(sparse, parts):
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        first = nn.Dense(WIDTH, in_units=2 * WIDTH)
        shared = nn.Dense(WIDTH, in_units=WIDTH)
        net.add(nn.Embedding(WORDS, WIDTH, sparse_grad=sparse), first, shared)
        net.add(*(Part(kind, shared) for kind in parts), nn.Dense(CLASSES, in_units=WIDTH))
    return net


class GluonLoop:
    def __init__(self, net, mode, contexts, optimizer):
        net.initialize(mx.init.Xavier(), ctx=contexts)
        if mode != "imperative":
            net.hybridize(static_alloc=mode.startswith("static"), static_shape=mode == "static_shape")
        self.net, self.contexts, self.loss = net, contexts, gluon.loss.SoftmaxCrossEntropyLoss()
        self.trainer = gluon.Trainer(net.collect_params(), optimizer)

    def train(self, words, labels):
        shards = zip(*(gluon.utils.split_and_load(array, self.contexts) for array in (words, labels)))
        with autograd.record():
            losses = [self.loss(self.net(x), y) for x, y in shards]
        autograd.backward(losses)
        self.trainer.step(len(words), ignore_stale_grad=True)
        return losses

    def validate(self, words, labels):
        return [self.net(words)]

    def weights(self):
        return [parameter.list_data()[0] for parameter in self.net.collect_params().values()]


class ModuleLoop:
    def __init__(self, net, mode, contexts, optimizer):
        self.module = mx.mod.Module(mx.sym.SoftmaxOutput(net(mx.sym.var("data")), name="softmax"), context=contexts)
        self.module.bind([("data", (8, 2))], [("softmax_label", (8,))])
        self.module.init_params(mx.init.Xavier())
        self.module.init_optimizer(optimizer=optimizer)

    def train(self, words, labels):
        self.module.forward_backward(mx.io.DataBatch([words], [labels]))
        self.module.update()
        return [self.module.get_outputs()[0].copy()]

    def validate(self, words, labels):
        self.module.forward(mx.io.DataBatch([words], [labels]), is_train=False)
        return [self.module.get_outputs()[0].copy()]

    def weights(self):
        return [array for group in self.module.get_params() for _, array in sorted(group.items())]


def job(seed):
    random.seed(seed)
    np.random.seed(seed)
    mx.random.seed(seed)
    mode = ["imperative", "hybridized", "static_alloc", "static_shape", "module"][seed % 5]
    parts, sparse = random.choices(PARTS, k=random.randint(1, 4)), mode != "module" and random.random() < 0.3
    contexts = [mx.cpu(number) for number in range(random.choice([1, 1, 2]))]
    # What is taken out here fails in MXNet alone, or gives other results in each run.
    unfit = {"imperative": [], "hybridized": ["cond"], "module": ["cond"]}.get(mode, CONTROL_FLOW)
    parts = [part for part in parts if part not in unfit]
    has_control_flow = any(part in CONTROL_FLOW for part in parts)
    if has_control_flow:
        parts = [part for part in parts if part not in ("custom", "lstm")]
    if has_control_flow or "noise" in parts or (mode == "static_shape" and {"dropout", "lstm"} & set(parts)):
        contexts = contexts[:1]
    loop = (ModuleLoop if mode == "module" else GluonLoop)(
        network(sparse, parts), mode, contexts, random.choice(["sgd", "adam"])
    )
    validates = random.random() < 0.4 and "lstm" not in parts  # its last bits then depend on where malloc puts things
    waits = random.random() < 0.5
    results = []
    for step in range(STEPS):
        batch = [mx.nd.array(np.random.randint(top, size=size)) for top, size in ((WORDS, (8, 2)), (CLASSES, 8))]
        results += loop.train(*batch)
        for _ in range(3 * (validates and step % 7 == 6)):
            if has_control_flow or mode == "module":  # their passes race with a change of mode
                mx.nd.waitall()
            results += loop.validate(*batch)
        if waits or has_control_flow or (validates and mode == "module"):
            results[-1].wait_to_read()
    mx.nd.waitall()  # a Module's backward pass writes BatchNorm's statistics without telling the engine
    digest = hashlib.sha1(b"".join(array.asnumpy().tobytes() for array in results + loop.weights()))
    return f"{digest.hexdigest()[:12]} {mode},{len(contexts)},{'sparse,' * sparse}{','.join(parts)}"


def watched_job(seed):
    with mxnet_exporter.start(port=0) as exporter:
        outcome, [run] = job(seed), exporter._service.runs()
        exporter.flush()
        graph, sources = run.snapshot.graphs.latest(), run.snapshot.sources
    faults = [f"{name}-failed" for name, health in sources.items() if health.errors]
    return f"{outcome} {'+'.join(faults) or round(graph.attributed_share, 4)}"


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[1]) + int(sys.argv[2])):
        print(seed, watched_job(seed) if sys.argv[3:] else job(seed), flush=True)
