"""A Python custom operator that takes 20 ms a call.

True: one operator, `pause`, with 100 calls of about 20 ms, in the histograms and the trace too.
"""

import time

import mxnet as mx
from mxnet import autograd, gluon


class Pause(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        values = in_data[0].asnumpy()
        time.sleep(0.02)
        self.assign(out_data[0], req[0], mx.nd.array(values))

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0])


@mx.operator.register("pause")
class PauseProperties(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Pause()


net = gluon.nn.Dense(64)
net.initialize()
trainer = gluon.Trainer(net.collect_params(), "sgd")
x = mx.nd.random.uniform(shape=(32, 16))

for _ in range(100):
    with autograd.record():
        loss = mx.nd.Custom(net(x), op_type="pause").square()
    loss.backward()
    trainer.step(32)
    mx.nd.waitall()
