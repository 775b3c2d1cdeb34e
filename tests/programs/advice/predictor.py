"""After apache/mxnet 3525. A predictor sets its model up for each image, or is slow between them, as FAULT says."""

import os

import mxnet as mx
import numpy as np
from measure import CURE, measure
from mxnet import gluon, nd

FAULT = os.environ["FAULT"]
net = gluon.model_zoo.vision.mobilenet_v2_0_25(classes=10)
symbol = net(mx.sym.var("data"))
if FAULT in ("loads", "compiles", "prepares"):
    net.initialize()
    net.hybridize()
    net(nd.zeros((1, 3, 32, 32)))
    net.export("faces")


def bound(size=32):
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", (1, 3, size, size))], for_training=False)  # binds
    module.init_params()
    return module


def predict(module, image):
    module.forward(mx.io.DataBatch([image]))  # reshapes
    return module.get_outputs()[0]


def normalized(pixels):
    return pixels / 255 if CURE else np.array([value / 255 for value in pixels.flat]).reshape(pixels.shape)  # prepares


def classify(size):
    image = nd.zeros((1, 3, size, size))
    if FAULT == "loads" and not CURE:
        return gluon.SymbolBlock.imports("faces-symbol.json", "data", "faces-0000.params")(image)  # loads
    if FAULT == "compiles" and not CURE:
        net.hybridize()
    if FAULT == "prepares":
        normalized(photo)
    if FAULT in ("loads", "compiles", "prepares"):
        return net(image)  # compiles
    return predict(bound() if FAULT == "binds" and not CURE else kept[size if CURE else 32], image)


kept, photo = {size: bound(size) for size in (32, 36)}, np.ones((3, 300, 300))
measure(lambda: [classify(size).asnumpy() for size in ((32, 36) if FAULT == "reshapes" else (32,))])
