"""The script forks twice into the background before it imports MXNet. Run it with `python`.

True: it trains, and either the metrics are served or one line says why not.
"""

import os
import time
from urllib.request import urlopen

import mxnet_exporter

url = mxnet_exporter.start(port=0).url  # as `mxnet-exporter run` does, before the script's first line
if os.fork():
    os._exit(0)
os.setsid()
if os.fork():
    os._exit(0)

import mxnet as mx
from mxnet import autograd, gluon

net = gluon.nn.Dense(4)
net.initialize()
trainer = gluon.Trainer(net.collect_params(), "sgd")
for _ in range(40):
    with autograd.record():
        loss = net(mx.nd.ones((8, 16))).mean()
    loss.backward()
    trainer.step(8)
    time.sleep(0.05)
print("trained", flush=True)
if url:
    print(len(urlopen(url + "/metrics", timeout=5).read()), "bytes of metrics")
