"""After apache/mxnet 11872 and 8904. A worker dies as when /dev/shm is full, or kept batches use up descriptors."""

import os
import resource
import signal

import mxnet as mx
import numpy as np
from measure import CURE, stack, training
from mxnet import gluon

FAULT, PARENT = os.environ["FAULT"], os.getpid()
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


def load(at):
    if FAULT == "dies" and at == 100 and os.getpid() != PARENT:
        os.kill(os.getpid(), signal.SIGBUS)
    return np.ones(8, "f")


data = gluon.data.SimpleDataset(range(400)).transform(load)
step, seen = training(stack(gluon.nn.Dense(4))), []
for x in gluon.data.DataLoader(data, 1, num_workers=1, thread_pool=CURE == "threads", timeout=3):
    step(x)
    if FAULT == "keeps":
        seen.append(x.asnumpy() if CURE == "asnumpy" else x.copyto(mx.cpu()) if CURE else x)
