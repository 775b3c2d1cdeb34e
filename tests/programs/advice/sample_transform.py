"""A data set's transform calls MXNet's operators on each sample."""

import os

import numpy as np
from measure import CURE, measure, stack, training
from mxnet import gluon, nd


def normalized(x):
    return (x.astype("float32") / 255 - 0.5) / 0.25  # cause


pictures = gluon.data.SimpleDataset([nd.array(np.ones(784), dtype="uint8")] * 200_000)
loader = gluon.data.DataLoader(
    pictures if CURE else pictures.transform(normalized), 100, num_workers=int(os.environ["WORKERS"])
)
batches, step = iter(loader), training(stack(gluon.nn.Dense(10)))
measure(lambda: step(normalized(next(batches)) if CURE else next(batches)))
