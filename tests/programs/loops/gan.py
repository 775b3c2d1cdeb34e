"""A GAN: two networks, two trainers, and two updates in each turn of the loop.

True: 200 steps, 6,400 samples, layers of both networks, and no baseline reset.
"""

import time

import mxnet as mx
from mxnet import autograd, gluon


def network(prefix, outputs):
    net = gluon.nn.HybridSequential(prefix=prefix)
    with net.name_scope():
        net.add(gluon.nn.Dense(256, activation="relu"), gluon.nn.Dense(outputs))
    net.initialize()
    return net, gluon.Trainer(net.collect_params(), "adam")


generator, generator_trainer = network("generator_", 64)
critic, critic_trainer = network("critic_", 1)
entropy = gluon.loss.SigmoidBCELoss()
real, yes, no = mx.nd.random.uniform(shape=(32, 64)), mx.nd.ones(32), mx.nd.zeros(32)

for _ in range(200):
    noise = mx.nd.random.normal(shape=(32, 8))
    with autograd.record():
        fake = generator(noise)
        loss = entropy(critic(real), yes) + entropy(critic(fake.detach()), no)
    loss.backward()
    critic_trainer.step(32)
    with autograd.record():
        loss = entropy(critic(fake), yes)
    loss.backward()
    generator_trainer.step(32)
    loss.wait_to_read()
    time.sleep(0.015)
