"""A loader with two slow functions, which take three fifths and two fifths of its time. WORKERS says how it runs."""

import os
import time

import numpy as np
from measure import CURE, measure, stack, training
from mxnet import gluon
from mxnet.gluon import nn


def decode_jpeg(x):
    time.sleep(0.006)
    return x


def augment(x):
    time.sleep(0.004)
    return x


pictures = gluon.data.SimpleDataset(np.ones((100_000, 8), "f")).transform(lambda x: augment(decode_jpeg(x)))
workers = 8 if CURE else int(os.environ["WORKERS"])
loader = gluon.data.DataLoader(pictures, 8, num_workers=workers, thread_pool=bool(os.environ.get("THREADS")))
batches = iter(loader)
step = training(stack(nn.Dense(10)))
measure(lambda: step(next(batches)))
