"""An ordinary Gluon script that knows nothing of the exporter: mxnet-exporter run examples/train.py

With --kvstore dist_sync it is one rank of a distributed job.
"""

import argparse

import mxnet as mx
from mxnet import autograd, gluon

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=500)
parser.add_argument("--kvstore", default="device")
arguments = parser.parse_args()

features = mx.nd.random.normal(shape=(6400, 100))
labels = features[:, :10].argmax(axis=1)
batches = gluon.data.DataLoader(gluon.data.ArrayDataset(features.asnumpy(), labels.asnumpy()), 64, shuffle=True)

net = gluon.nn.HybridSequential()
net.add(gluon.nn.Dense(512, activation="relu"), gluon.nn.Dense(256, activation="relu"), gluon.nn.Dense(10))
net.initialize()
net.hybridize()
trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1}, kvstore=arguments.kvstore)
loss_function = gluon.loss.SoftmaxCrossEntropyLoss()

for epoch in range(arguments.epochs):
    for data, label in batches:
        with autograd.record():
            loss = loss_function(net(data), label)
        loss.backward()
        trainer.step(len(data))
    print(f"epoch {epoch}: loss {loss.mean().asscalar():.4f}")
