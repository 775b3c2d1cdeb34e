"""Two Modules share a symbol, and the one for inference is fused by MKLDNN.

True: the same scores as without the exporter.
"""

import os
import time

os.environ["MXNET_SUBGRAPH_BACKEND"] = "MKLDNN"
import mxnet as mx
import numpy as np

mx.random.seed(1)
np.random.seed(1)
net = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=8, name="conv")
net = mx.sym.Activation(mx.sym.BatchNorm(net, name="bn"), act_type="relu")
net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=4, name="fc"), name="softmax")
shapes = [("data", (8, 3, 12, 12))], [("softmax_label", (8,))]
student, teacher = mx.mod.Module(net), mx.mod.Module(net)
student.bind(*shapes)
student.init_params(mx.init.Xavier())
student.init_optimizer(optimizer_params={"learning_rate": 0.05})
teacher.bind(*shapes, for_training=False)
teacher.set_params(*student.get_params())
batch = mx.io.DataBatch([mx.nd.random.uniform(shape=(8, 3, 12, 12))], [mx.nd.arange(8) % 4])
for step in range(1, 25):
    student.forward_backward(batch)
    teacher.forward(batch)
    score = teacher.get_outputs()[0][0, 0].asscalar()
    student.update()
    mx.nd.waitall()
    teacher.set_params(*student.get_params())
    mx.nd.waitall()
    print(step, score)
    time.sleep(0.05)
