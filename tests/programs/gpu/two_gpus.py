"""Trains on two GPUs until there is a file `stop`. It then writes the true ledger, and waits for its input to end."""

import json
import os
import sys
import time
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon

import standin

gpus = [mx.gpu(0), mx.gpu(1)]
net = gluon.nn.Sequential()
net.add(gluon.nn.Dense(1024, "relu", in_units=1024), gluon.nn.Dense(1024, in_units=1024))
net.initialize(ctx=gpus)
trainer = gluon.Trainer(net.collect_params(), "sgd", kvstore="device")
ballast = mx.nd.ones(50_000_000, gpus[1])
while not os.path.exists("stop"):
    with autograd.record():
        losses = [net(x).square().mean() for x in gluon.utils.split_and_load(np.ones((64, 1024), "float32"), gpus)]
    autograd.backward(losses)
    trainer.step(64)
    sum(loss.asscalar() for loss in losses)
mx.nd.waitall()
before = standin.ledger()["nvml_polls"]
time.sleep(3)
ledger = standin.ledger()
ledger["later_polls"] = [now - then for now, then in zip(ledger["nvml_polls"], before)]
Path("ledger").write_text(json.dumps(ledger))
os.rename("ledger", "ledger.json")
sys.stdin.read()
