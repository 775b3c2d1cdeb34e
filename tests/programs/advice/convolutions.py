"""Plain convolutions, for which no cure is known, unless they are in float64 or have been denied MKLDNN."""

import os

from measure import measure, stack, training
from mxnet import nd
from mxnet.gluon import nn

dtype = os.environ.get("DTYPE", "float32")
net = stack(*(nn.Conv2D(32, 3, padding=1) for _ in range(3)))
net.cast(dtype)
step, x = training(net), nd.ones((8, 32, 32, 32), dtype=dtype)
measure(lambda: step(x))
