"""Runs the scenarios that it is given, and prints for each the true bytes copied beside the exporter's count."""

import json
import pickle
import random
import sys

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon

import mxnet_exporter
import standin
from support.scrape import flushed

BATCH = np.ones((64, 1024), "float32")
del mx.kv.KVStore.__del__  # MXNet's queued compression points into its kvstore, and would outlive it


def network(gpus=None):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Dense(1024, "relu", in_units=1024), gluon.nn.Dense(256, in_units=1024))
    if gpus:
        net.initialize(ctx=gpus)
    return net


def with_gluon(count, kvstore):
    gpus = [mx.gpu(index) for index in range(count)]
    net = network(gpus)
    trainer = gluon.Trainer(net.collect_params(), "sgd", kvstore=kvstore)
    for _ in range(10):
        with autograd.record():
            losses = [net(batch).square().mean() for batch in gluon.utils.split_and_load(BATCH, gpus)]
        autograd.backward(losses)
        trainer.step(64)
        sum(loss.asscalar() for loss in losses)


def with_module(count, kvstore):
    symbol = mx.sym.SoftmaxOutput(network()(mx.sym.var("data")), name="softmax")
    module = mx.mod.Module(symbol, context=[mx.gpu(index) for index in range(count)])
    data = mx.io.NDArrayIter(np.tile(BATCH, (5, 1)), np.zeros(320), 64)
    module.fit(data, num_epoch=2, kvstore=kvstore, epoch_end_callback=mx.callback.do_checkpoint("model"))


def by_hand(kind, seed):
    """Any use of a kvstore."""
    choose, store = random.Random(seed), mx.kv.create(kind)
    sizes = dict(zip("abc", (100_000, 30_000, 70_000)))
    arrays = {key: [mx.nd.ones(size, mx.gpu(index)) for index in range(3)] for key, size in sizes.items()}
    store.init(list(arrays), [own[0] for own in arrays.values()])
    if seed % 2:
        store.set_optimizer(mx.optimizer.SGD())
    counts = (3,) if seed % 2 else (1, 3)  # an optimizer needs each key's gradient to come to one place
    for key in choose.choices("abc", k=40):
        choose.choice((store.push, store.pull, store.pushpull))(key, arrays[key][: choose.choice(counts)])


def checkpoints():
    weights = mx.nd.ones((1000, 2500), mx.gpu(1))
    mx.nd.save("weights", {"w": weights, "host": mx.nd.ones(1000)})
    mx.nd.load("weights")
    with open("weights", "rb") as saved:
        mx.nd.load_frombuffer(saved.read())
    pickle.loads(pickle.dumps(weights))


def parameter_files():
    net = network([mx.gpu(0), mx.gpu(1)])
    net.save_parameters("net")
    net.load_parameters("net", [mx.gpu(0), mx.gpu(1)])


def within():
    mx.nd.ones((1000, 2500), mx.gpu(0)).copy()


def split_blocks():
    places = (mx.cpu(), mx.gpu(0), mx.gpu(1))
    layers = [gluon.nn.Dense(4096, in_units=inputs) for inputs in (1024, 4096, 4096)]
    for layer, place in zip(layers, places):
        layer.initialize(ctx=place)
    for _ in range(5):
        with autograd.record():
            x = mx.nd.array(BATCH)
            unused = x.as_in_context(mx.gpu(1))
            for layer, place in zip(layers, places):
                x = layer(x.as_in_context(place))
            logged = x.as_in_context(mx.cpu())
        x.backward()
        logged.wait_to_read()
        unused.wait_to_read()


def split_symbol():
    x = mx.sym.var("data")
    for group in ("host", "first", "second"):
        with mx.AttrScope(ctx_group=group):
            x = mx.sym.FullyConnected(x, num_hidden=4096)
    places = {"host": mx.cpu(), "first": mx.gpu(0), "second": mx.gpu(1)}
    executor = mx.sym.MakeLoss(x).simple_bind(mx.cpu(), data=BATCH.shape, group2ctx=places)
    for _ in range(5):
        executor.forward(is_train=True)
        executor.backward()


def odds_and_ends():
    mx.nd.ones((1000, 1000), mx.gpu(0)).astype("float16")
    store, arrays = mx.kv.create("device"), [mx.nd.ones(100_000, mx.gpu(index)) for index in range(2)]
    store.init(1, arrays[0])
    store.push([1, 1], arrays)
    store.pull([1, 1], arrays)


def given_gradients():
    executor = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=512).simple_bind(mx.gpu(0), data=BATCH.shape)
    executor.forward(is_train=True)
    executor.backward(mx.nd.ones((64, 512)))


def compressed():
    store = mx.kv.create("device")
    store.set_gradient_compression({"type": "2bit", "threshold": 0.5})
    arrays = [mx.nd.ones(100_000, mx.gpu(index)) for index in range(2)]
    store.init(1, arrays[0])
    store.push(1, arrays)
    store.pull(1, arrays)


def counts(exporter):
    mx.nd.waitall()
    metrics = flushed(exporter)
    by_reason = {
        "{direction} {reason}".format(**one.labels): one.value for one in metrics.find("copy_reason_bytes_total")
    }
    return standin.ledger()["bytes"], metrics.by("copy_bytes_total", "direction"), by_reason


def main(scenarios):
    exporter, results = mxnet_exporter.start(port=0, layers="off"), []
    for name, *arguments in scenarios:
        before = counts(exporter)
        globals()[name](*arguments)
        true, ours, reasons = (
            {key: size - old.get(key, 0) for key, size in new.items() if size != old.get(key, 0)}
            for old, new in zip(before, counts(exporter))
        )
        complete = flushed(exporter)("copy_bytes_complete")
        results.append({"true": true, "ours": ours, "reasons": reasons, "complete": complete})
    print(json.dumps(results))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
