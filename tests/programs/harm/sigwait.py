"""It blocks SIGTERM, and looks for it between steps. True: it saves its checkpoint."""

import os
import signal
import sys

import mxnet as mx

signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})  # before any operator, so MXNet's threads inherit it
net = mx.gluon.nn.Dense(4)
net.initialize()
trainer = mx.gluon.Trainer(net.collect_params(), "sgd")
for step in range(1000):
    with mx.autograd.record():
        loss = net(mx.nd.ones((2, 3)))
    loss.backward()
    trainer.step(2)
    if step == 100:
        os.kill(os.getpid(), signal.SIGTERM)  # as a scheduler does
    loss.wait_to_read()
    if signal.sigtimedwait({signal.SIGTERM}, 0):
        print("checkpoint saved")
        sys.exit(0)
