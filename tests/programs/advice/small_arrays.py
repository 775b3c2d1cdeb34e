"""Loops over small arrays. FAULT says where: in the loss, in a plain Block, or in a metric that reads or counts."""

import os

from measure import CURE, measure, stack, training
from mxnet import gluon, nd
from mxnet.gluon import nn

FAULT = os.environ["FAULT"]


def soft_maximum(row):
    top = row.max().asscalar()
    return (row - top).exp().sum().log() + top


def loss_of(out):
    if FAULT != "loss":
        return out.square().mean()
    top = out.max(axis=1, keepdims=True).detach()
    if CURE:
        return ((out - top).exp().sum(axis=1, keepdims=True).log() + top).sum()
    return nd.add_n(*[soft_maximum(out[at]) for at in range(len(out))])


class Tagger(gluon.Block):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(6)

    def forward(self, x):
        out = self.dense(x)
        return nd.tanh(out) + out * 0.1 if CURE else nd.stack(*[nd.tanh(row) + row * 0.1 for row in out])


def score(classes):
    if FAULT == "reads":
        return classes.asnumpy().tolist() if CURE else [classes[at].asscalar() for at in range(len(classes))]
    return (classes == 1).sum() if CURE else sum(classes[at] == 1 for at in range(len(classes)))


step, x = training(Tagger() if FAULT == "block" else stack(nn.Dense(6)), loss_of=loss_of), nd.ones((100, 4))
measure(lambda: (step(x), FAULT in ("reads", "counts") and score(nd.arange(300))))
