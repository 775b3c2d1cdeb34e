"""A sparse gradient is given to an optimizer that takes only dense ones."""

from measure import CURE, measure, stack, training
from mxnet import nd
from mxnet.gluon import nn

step = training(stack(nn.Embedding(200_000, 48, sparse_grad=True), nn.Dense(4)), "adam" if CURE else "rmsprop")
words = nd.random.randint(0, 200_000, (64, 12)).astype("float32")
measure(lambda: step(words))
