"""On a CPU with AVX-512, the gradient of a pooling to 1×1 sends BatchNorm's backward pass to a slow kernel."""

from measure import CURE, measure, stack, training
from mxnet import nd
from mxnet.gluon import nn


class Residual(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.body = stack(nn.Conv2D(64, 1, use_bias=False), nn.BatchNorm())

    def hybrid_forward(self, F, x):
        return F.relu(x + self.body(x))


pooling = nn.HybridLambda(lambda F, x: x.mean(axis=(2, 3))) if CURE == "mean" else nn.AvgPool2D(8)
net = stack(nn.Conv2D(64, 3, padding=1), Residual(), Residual(), pooling, nn.Dense(10))
net.hybridize(CURE != "not_hybridized")
step, x = training(net), nd.random.normal(shape=(32, 3, 8, 8))
measure(lambda: step(x))
