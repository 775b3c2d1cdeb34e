"""After apache/mxnet 13951. A recurrent state that no loss uses keeps the graph of every step."""

import os

from measure import CURE, measure
from mxnet import autograd, gluon, nd

body, side = gluon.nn.Dense(256), gluon.rnn.GRUCell(256)
body.initialize(), side.initialize()
trainer, x, state = gluon.Trainer(body.collect_params(), "sgd"), nd.ones((32, 256)), side.begin_state(32)


def step():
    global state
    with autograd.record():
        hidden = body(x)
        _, state = side(hidden, state)  # cause
        loss = hidden.mean()
    state = [one.detach() for one in state] if CURE else state
    loss.backward()
    trainer.step(32)
    loss.asscalar()


measure(step)
os._exit(0)  # freeing so long a chain takes a while
