"""Each step makes and frees arrays of 40 MB, which malloc maps anew every time."""

from measure import measure, stack, training
from mxnet import nd
from mxnet.gluon import nn

step = training(stack(nn.Dense(2048, activation="relu"), nn.Activation("relu"), nn.Dense(4)))
x = nd.ones((5000, 4))
measure(lambda: step(x))
