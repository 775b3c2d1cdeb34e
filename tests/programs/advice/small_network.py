"""A network of small layers, with a fault in or around it that FAULT names."""

import gc
import itertools
import os

import numpy as np
from measure import CURE, measure, stack, training
from mxnet import nd
from mxnet.gluon import nn

FAULT = os.environ["FAULT"]
width, depth = (1024, 3) if FAULT == "saves" else (8, 30 if FAULT in ("imperative", "small_batch") else 2)
net = stack(*(nn.Dense(width, activation="tanh") for _ in range(depth)))
net.hybridize(FAULT != "imperative" or bool(CURE))
batch = 64 if FAULT == "small_batch" and CURE else 4
train, x, numbers = (
    training(net, "adam" if FAULT == "small_batch" else "sgd"),
    nd.ones((batch, width)),
    itertools.count(),
)
records, scores = [[at] for at in range(300_000 * (FAULT == "collects"))], np.random.rand(200_000)
if FAULT == "collects" and CURE == "frozen":
    gc.freeze()


def accuracy():
    return (scores > 0.5).mean() if CURE == "whole_arrays" else sum(one > 0.5 for one in scores) / len(scores)  # cause


def step():
    train(x)
    is_due = CURE != "less_often" or not next(numbers) % 20
    if FAULT == "scores" and is_due:
        accuracy()
    if FAULT == "saves" and is_due:
        for copy in range(4):
            net.save_parameters(f"{copy}.params")
    if FAULT == "collects" and is_due:
        gc.collect()


measure(step, batch)
