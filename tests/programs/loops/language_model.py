"""A time-major language model, whose trainer is given a count of tokens.

The argument is imperative, hybridized or cell.
True: 40 steps and 320 samples of training; 10 steps and 40 samples of validation.
"""

import sys

import mxnet as mx
from mxnet import autograd, gluon

LENGTH, WORDS = 12, 50


class Model(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm = gluon.nn.Embedding(WORDS, 16), gluon.rnn.LSTM(16, input_size=16)
        self.scores = gluon.nn.Dense(WORDS, flatten=False)

    def hybrid_forward(self, F, words, state):
        outputs, state = self.lstm(self.embedding(words), state)
        return self.scores(outputs), state


model, cell = Model(), gluon.rnn.LSTMCell(16, input_size=16)
parameters = model.collect_params()
parameters.update(cell.collect_params())
parameters.initialize()
model.hybridize(sys.argv[1] == "hybridized")
trainer = gluon.Trainer(parameters, "sgd")


def loss_of(words, state):
    if sys.argv[1] != "cell":
        scores, state = model(words, state)
        return scores.square().mean(), state
    state, losses = [part.reshape(-1, 16) for part in state], []
    for word in words:  # the script calls each layer itself, once for each word
        output, state = cell(model.embedding(word), state)
        losses.append(model.scores(output).square().mean())
    return mx.nd.add_n(*losses), state


for _ in range(2):
    state = model.lstm.begin_state(8)
    for _ in range(20):
        with autograd.record():
            loss, state = loss_of(mx.nd.ones((LENGTH, 8)), [part.detach() for part in state])
        loss.backward()
        trainer.step(LENGTH * 8, ignore_stale_grad=True)
    state = model.lstm.begin_state(4)
    for _ in range(5):
        loss, state = loss_of(mx.nd.ones((LENGTH, 4)), state)
        loss.asscalar()
