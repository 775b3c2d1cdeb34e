"""The demo's two training scripts. They are plain Gluon, and know nothing of the exporter."""

from __future__ import annotations

import itertools
import math
import threading
import time
from typing import Any, Iterator

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon
from mxnet.gluon import nn

_CLASSES = 4
_BATCH = 16
_MOST_KEPT = 5000
_FAULTS = {
    "loader": "each sample now takes 5 ms to read.",
    "leak": "the loop now keeps 10 MB of batches a second, up to 1 GB.",
    "hang": "the loop now waits for a lock that it holds itself.",
}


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

    def __init__(self, fault: str = "convolution") -> None:
        self._fault, self._planted_at, self._seconds_left = fault, math.inf, 0.0
        self._kept: list[Any] = []
        self._checkpoint_lock = threading.Lock()
        mx.random.seed(0)
        net = nn.HybridSequential(prefix="")
        for stage, channels in ((1, 16), (2, 32)):
            block = nn.HybridSequential(prefix=f"stage{stage}_")
            with block.name_scope():
                block.add(nn.Conv2D(channels, 3, strides=stage, padding=1), nn.BatchNorm(), nn.Activation("relu"))
                block.add(_Depthwise(channels, 5, padding=2, groups=channels, use_bias=False), nn.Activation("relu"))
            net.add(block)
        net.add(nn.MaxPool2D(4, prefix="head_pool_"), nn.Dense(_CLASSES, prefix="head_dense_"))
        self._learner = _Learner(net)

    def plant_fault(self, seconds_left: float = math.inf) -> str:
        self._planted_at, self._seconds_left = time.monotonic(), seconds_left
        if self._fault in _FAULTS:
            return _FAULTS[self._fault]
        layer = self._learner.net[0][3]
        layer.precision = "float64"
        return f"{layer.name} now computes in float64."

    def train(self) -> Iterator[float]:
        random = np.random.RandomState(0)
        labels = random.randint(_CLASSES, size=100 * _BATCH)
        stripes = np.sin(np.arange(32) * (labels[:, None] + 1) / 2)[:, None, None, :]
        images = (stripes + 3 * random.randn(len(labels), 3, 32, 32)).astype("float32")
        samples = gluon.data.ArrayDataset(images, labels.astype("float32")).transform_first(self._read_sample)
        loader = gluon.data.DataLoader(samples, _BATCH, shuffle=True)
        while True:
            for data, label in loader:
                if self._has("leak"):
                    self._keep_for_later(data)
                if self._has("hang"):
                    self._write_checkpoint()
                yield self._learner.learn(data, label)
            for data, _ in itertools.islice(loader, 5):
                self._learner.net(data).wait_to_read()

    def _has(self, fault: str) -> bool:
        return self._fault == fault and self._planted_at < math.inf

    def _read_sample(self, image: Any) -> Any:
        if self._has("loader"):
            time.sleep(0.005)
        return image

    def _keep_for_later(self, batch: Any) -> None:
        while len(self._kept) < min(50 * (time.monotonic() - self._planted_at), _MOST_KEPT):
            self._kept.append(batch.copy())

    def _write_checkpoint(self) -> None:
        with self._checkpoint_lock:
            self._checkpoint_lock.acquire(timeout=min(self._seconds_left, threading.TIMEOUT_MAX))


class Sequences:
    description = "a small LSTM"

    def __init__(self) -> None:
        mx.random.seed(0)
        net = nn.Sequential(prefix="")
        net.add(nn.Embedding(100, 64, prefix="embedding_"), gluon.rnn.LSTM(128, layout="NTC", prefix="lstm_"))
        net.add(nn.Lambda(lambda states: states.mean(axis=1), prefix="pool_"), nn.Dense(_CLASSES, prefix="dense_"))
        self._learner = _Learner(net)
        self._long_sequences = False

    def plant_fault(self, seconds_left: float = math.inf) -> str:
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
