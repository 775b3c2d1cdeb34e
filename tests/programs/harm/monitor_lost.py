"""A Monitor is installed on a Module in step 17.

True: it sees 13 outputs in every step.
"""

import time

import mxnet as mx

net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=16, name="fc1")
net = mx.sym.FullyConnected(mx.sym.relu(net), num_hidden=4, name="fc2")
module = mx.mod.Module(mx.sym.SoftmaxOutput(net, name="softmax"))
module.bind([("data", (8, 16))], [("softmax_label", (8,))])
module.init_params()
module.init_optimizer()
batch = mx.io.DataBatch([mx.nd.ones((8, 16))], [mx.nd.arange(8) % 4])
monitor, seen = mx.monitor.Monitor(1, pattern=".*output"), []
for step in range(1, 31):
    if step == 17:  # as at the start of a second epoch, or once the loss looks wrong
        module.install_monitor(monitor)
    monitor.tic()
    module.forward_backward(batch)
    module.update()
    module.get_outputs()[0].wait_to_read()
    seen.append(len(monitor.toc()))
    time.sleep(0.05)
print("outputs monitored in steps 17 to 30:", seen[16:])
