"""The loss is bit-identical with and without the exporter."""

import time

import pytest

import mxnet_exporter
from support.processes import child_command, in_child, run
from support.scrape import flushed


def train(mode, network, exporter_mode):
    exporter = exporter_mode and mxnet_exporter.start(port=0, mode=exporter_mode, interval=0.05)
    import mxnet as mx
    import numpy as np
    from mxnet.gluon import nn, rnn

    import workloads

    mx.random.seed(1)
    np.random.seed(1)
    shape = (8, 3, 8, 8) if network == "conv" else (8, 6, 5)
    residual = mx.gluon.model_zoo.vision.BasicBlockV1
    net = workloads.sequential(
        "net_",
        lambda: (
            [nn.Conv2D(4, 3), residual(8, 2, True, 4), nn.Dropout(0.3), nn.Dense(10)]
            if network == "conv"
            else [
                rnn.LSTM(8, 2, layout="NTC", dropout=0.3 * (network == "lstm with dropout"), input_size=5),
                nn.Dense(10),
            ]
        ),
    )
    loop = workloads.loop_in(mode, net, shape, "adam")
    for _ in range(30):
        print(float(loop.train(*workloads.batch(shape))).hex())
        time.sleep(0.01)
    if exporter_mode == "auto":
        metrics = flushed(exporter)
        assert metrics("layer_attributed_ratio") > 0 and not metrics("exporter_source_errors_total")


@pytest.mark.parametrize("network", ["conv", "lstm", "lstm with dropout"])
@pytest.mark.parametrize("mode", ["imperative", "hybridized", "static", "module"])
def test_the_loss_is_bit_identical(mode, network):
    settings = [None, "auto", "light"] if network == "conv" else [None, "auto"]
    without, *others = (run(*child_command(train, mode, network, setting)).stdout for setting in settings)
    assert len(set(without.split())) == 30
    assert all(losses == without for losses in others)


@pytest.mark.parametrize("steps", [3, 30])
@pytest.mark.parametrize("mode", ["imperative", "hybridized", "module"])
@in_child
def test_nothing_of_the_scripts_is_kept_alive(mode, steps):
    exporter = mxnet_exporter.start(port=0)
    import gc
    import weakref

    import workloads

    net, data = workloads.mlp(4), workloads.batch((4, 4))
    loop = workloads.loop_in(mode, net, (4, 4))
    for _ in range(steps):
        loop.train(*data)
        exporter.flush()
    optimizer = weakref.ref(loop.module if mode == "module" else loop.trainer)
    del net, loop
    gc.collect()
    assert optimizer() is None
