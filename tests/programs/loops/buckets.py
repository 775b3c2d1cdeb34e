"""A bucketing LSTM with six lengths and thousands of calls a step. The argument is its seconds.

True: the steps that it prints, and a detector that is ready or says that it is not.
"""

import random
import sys
import time

import mxnet as mx

LENGTHS = [20, 40, 60, 80, 100, 120]
cell = mx.rnn.SequentialRNNCell()
for layer in range(2):
    cell.add(mx.rnn.LSTMCell(32, prefix=f"lstm{layer}_"))


def unrolled(length):
    cell.reset()
    words = mx.sym.Embedding(mx.sym.var("data"), input_dim=100, output_dim=32, name="embed")
    states, _ = cell.unroll(length, words, merge_outputs=True)
    scores = mx.sym.FullyConnected(states.reshape((-1, 32)), num_hidden=100, name="scores")
    labels = mx.sym.var("softmax_label").reshape((-1,))
    return mx.sym.SoftmaxOutput(scores, labels, name="softmax"), ["data"], ["softmax_label"]


random.seed(0)
sentences = [random.choices(range(1, 100), k=random.choice(LENGTHS)) for _ in range(1600)]
batches = mx.rnn.BucketSentenceIter(sentences, 16, LENGTHS, invalid_label=0)
module = mx.mod.BucketingModule(unrolled, batches.default_bucket_key)
module.bind(batches.provide_data, batches.provide_label)
module.init_params()
module.init_optimizer()

steps, end = 0, time.monotonic() + float(sys.argv[1] if sys.argv[1:] else 30)
while time.monotonic() < end:
    batches.reset()
    for batch in batches:
        module.forward_backward(batch)
        module.update()
        module.get_outputs()[0].wait_to_read()
        steps += 1
print(f"{steps} steps", flush=True)
