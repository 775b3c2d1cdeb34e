"""What the programs here share. Each takes `as_is` or the name of a cure, and then its least length in seconds."""

import json
import resource
import sys
import time

import mxnet as mx
from mxnet import autograd, gluon

CURE = sys.argv[1] if sys.argv[1:] and sys.argv[1] != "as_is" else None
SECONDS = float(sys.argv[2]) if sys.argv[2:] else 10


def training(net, optimizer="sgd", loss_of=lambda out: out.square().mean()):
    """Gives a function that makes one step on its inputs."""
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), optimizer, {"learning_rate": 1e-4})

    def step(*inputs):
        with autograd.record():
            loss = loss_of(net(*inputs))
        loss.backward()
        trainer.step(1)
        return loss.asscalar()

    return step


def stack(*layers):
    net = gluon.nn.HybridSequential()
    net.add(*layers)
    return net


def measure(step, work=1):
    """Prints what a unit of work costs, after a few steps of warm-up."""

    def costs():
        mx.nd.waitall()
        usage = resource.getrusage(resource.RUSAGE_SELF)
        return time.process_time(), time.monotonic(), usage.ru_maxrss, usage.ru_minflt

    for _ in range(3):
        step()
    before, steps = costs(), 0
    while time.monotonic() - before[1] < SECONDS or steps < (5 if CURE else 25):
        step()
        steps += 1
    spent = [(later - earlier) / steps / work for earlier, later in zip(before, costs())]
    print(json.dumps(dict(zip(("cpu", "wall", "memory", "faults"), spent))), flush=True)
