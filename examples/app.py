"""An ordinary model server that knows nothing of the exporter. Each request classifies one made-up image."""

from typing import Any, Callable, Dict, List

import mxnet as mx
from mxnet.gluon import nn

net = nn.HybridSequential(prefix="classifier_")
net.add(nn.Conv2D(32, 3, activation="relu"), nn.Conv2D(64, 3, activation="relu"), nn.GlobalAvgPool2D(), nn.Dense(10))
net.initialize()
net.hybridize()


def app(environ: Dict[str, Any], start_response: Callable[..., object]) -> List[bytes]:
    scores = net(mx.nd.random.uniform(shape=(1, 3, 64, 64))).asnumpy()
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [f"class {scores.argmax()}\n".encode()]
