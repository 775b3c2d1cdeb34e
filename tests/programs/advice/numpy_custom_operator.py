"""After apache/mxnet 8884. A custom operator loops over single values."""

import mxnet as mx
import numpy as np
from measure import CURE, measure, stack, training
from mxnet import nd
from mxnet.gluon import nn


class KeepLargest(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        scores = in_data[0].asnumpy()
        middles = scores.mean(axis=1, keepdims=True)
        if CURE == "whole_arrays":
            self.mask = scores >= middles
        else:
            self.mask = np.array([[value >= middles[at, 0] for value in row] for at, row in enumerate(scores)])  # cause
        self.assign(out_data[0], req[0], nd.array(scores * self.mask))

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * nd.array(self.mask))


@mx.operator.register("keep_largest")
class KeepLargestProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return KeepLargest()


def keep_largest(F, x):
    if CURE == "operators":
        return x * F.broadcast_greater_equal(x, x.mean(axis=1, keepdims=True))
    return F.Custom(x, op_type="keep_largest")


net = stack(nn.Dense(8192), nn.HybridLambda(keep_largest), nn.Dense(10))
net.hybridize()
step, x = training(net), nd.random.uniform(shape=(64, 32))
measure(lambda: step(x))
