"""A Flask application, and a handler for multi-model-server, around one small network.

A request gives a batch size. The answer is the seconds that the call and its wait took, by the handler's own timer.
Once a file named `slow` exists, one layer computes in float64, for which MXNet has no fast kernel.
"""

import os
import threading
import time

import mxnet as mx
from mxnet.gluon import nn


class Depthwise(nn.Conv2D):
    def hybrid_forward(self, F, x, weight):
        if not os.path.exists(SLOW):
            return super().hybrid_forward(F, x, weight)
        wide = F.Convolution(x.astype("float64"), weight.astype("float64"), **self._kwargs)
        return wide.astype("float32")


SLOW = os.path.abspath("slow")
net, lock = nn.HybridSequential(prefix="classifier_"), threading.Lock()
net.add(nn.Conv2D(32, 3, padding=1, in_channels=3, activation="relu", prefix="stem_"))
net.add(Depthwise(32, 5, padding=2, groups=32, in_channels=32, use_bias=False, prefix="depthwise_"))
net.add(nn.GlobalAvgPool2D(), nn.Dense(10, in_units=32, prefix="head_"))
net.initialize()
mx.nd.waitall()


def predict(size):
    with lock:
        images = mx.nd.ones((size, 3, 32, 32))
        start = time.perf_counter()
        net(images).asnumpy()
        return str(time.perf_counter() - start)


def handle(requests, context):
    return requests and [predict(int(request["body"])) for request in requests]


def flask_app():
    import flask

    app = flask.Flask(__name__)
    app.add_url_rule("/predictions/m", "predict", lambda: predict(int(flask.request.get_data())), methods=["POST"])
    app.add_url_rule("/ping", "ping", lambda: "ok")
    return app
