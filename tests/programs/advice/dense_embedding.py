"""After apache/mxnet 1237. Every step updates all 300,000 rows of an embedding."""

from measure import CURE, measure, stack, training
from mxnet import nd
from mxnet.gluon import nn

net = stack(nn.Embedding(300_000, 48, sparse_grad=bool(CURE)), nn.Dense(64, activation="relu"), nn.Dense(4))
net.hybridize()
step, words = training(net, "adam"), nd.random.randint(0, 300_000, (64, 12)).astype("float32")
measure(lambda: step(words))
