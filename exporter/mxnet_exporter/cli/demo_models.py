"""The demo's two training scripts. They are plain Gluon, and know nothing of the exporter."""

from __future__ import annotations

import itertools
from typing import Any, Iterator

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon
from mxnet.gluon import nn

_CLASSES = 4
_BATCH = 16


class _Learner:
    def __init__(self, net: Any) -> None:
        self.net = net
        net.initialize(mx.init.Xavier())
        self._trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.05, "momentum": 0.5})
        self._loss = gluon.loss.SoftmaxCrossEntropyLoss()

    def learn(self, data: Any, labels: Any) -> float:
        with autograd.record():
            loss = self._loss(self.net(data), labels)
        loss.backward()
        self._trainer.step(len(labels))
        return float(loss.mean().asscalar())


class _Depthwise(nn.Conv2D):  # type: ignore[misc]
    """MXNet has a fast kernel for this in float32, and none in float64."""

    precision = "float32"

    def _alias(self) -> str:
        return "depthwise"

    def hybrid_forward(self, F: Any, x: Any, weight: Any) -> Any:
        if self.precision == "float32":
            return super().hybrid_forward(F, x, weight)
        x, weight = F.cast(x, dtype=self.precision), F.cast(weight, dtype=self.precision)
        return F.cast(F.Convolution(x, weight, **self._kwargs), dtype="float32")


class Images:
    description = "a small convolutional network"

    def __init__(self) -> None:
        mx.random.seed(0)
        net = nn.HybridSequential(prefix="")
        for stage, channels in ((1, 16), (2, 32)):
            block = nn.HybridSequential(prefix=f"stage{stage}_")
            with block.name_scope():
                block.add(nn.Conv2D(channels, 3, strides=stage, padding=1), nn.BatchNorm(), nn.Activation("relu"))
                block.add(_Depthwise(channels, 3, padding=1, groups=channels, use_bias=False), nn.Activation("relu"))
            net.add(block)
        net.add(nn.MaxPool2D(4, prefix="head_pool_"), nn.Dense(_CLASSES, prefix="head_dense_"))
        self._learner = _Learner(net)

    def plant_fault(self) -> str:
        layer = self._learner.net[0][3]
        layer.precision = "float64"
        return f"{layer.name} now computes in float64."

    def train(self) -> Iterator[float]:
        random = np.random.RandomState(0)
        labels = random.randint(_CLASSES, size=100 * _BATCH)
        stripes = np.sin(np.arange(32) * (labels[:, None] + 1) / 2)[:, None, None, :]
        images = (stripes + 3 * random.randn(len(labels), 3, 32, 32)).astype("float32")
        loader = gluon.data.DataLoader(gluon.data.ArrayDataset(images, labels.astype("float32")), _BATCH, shuffle=True)
        while True:
            for data, label in loader:
                yield self._learner.learn(data, label)
            for data, _ in itertools.islice(loader, 5):
                self._learner.net(data).wait_to_read()


class Sequences:
    description = "a small LSTM"

    def __init__(self) -> None:
        mx.random.seed(0)
        net = nn.Sequential(prefix="")
        net.add(nn.Embedding(100, 64, prefix="embedding_"), gluon.rnn.LSTM(128, layout="NTC", prefix="lstm_"))
        net.add(nn.Lambda(lambda states: states.mean(axis=1), prefix="pool_"), nn.Dense(_CLASSES, prefix="dense_"))
        self._learner = _Learner(net)
        self._long_sequences = False

    def plant_fault(self) -> str:
        self._long_sequences = True
        return "one batch in every third epoch now has sequences of 300 tokens, not 20."

    def train(self) -> Iterator[float]:
        random = np.random.RandomState(0)
        for epoch in itertools.count():
            for batch in range(50):
                length = 300 if self._long_sequences and epoch % 3 == 0 and batch == 25 else 20
                labels = random.randint(_CLASSES, size=_BATCH)
                tokens = random.randint(70, size=(_BATCH, length)) + 10 * labels[:, None]
                yield self._learner.learn(mx.nd.array(tokens), mx.nd.array(labels))
