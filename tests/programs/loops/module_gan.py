"""A GAN of two Modules, whose critic has a pass for the fake batch, one for the real, and one for the generator.

True: 50 steps and 1,600 samples.
"""

import mxnet as mx


def module(symbol, shape, labelled):
    made = mx.mod.Module(symbol, label_names=["label"] if labelled else None)
    made.bind([("data", shape)], [("label", shape[:1])] if labelled else None, inputs_need_grad=True)
    made.init_params()
    made.init_optimizer(optimizer="adam")
    return made


data = mx.sym.var("data")
generator = module(mx.sym.FullyConnected(data, num_hidden=16, name="generator"), (32, 4), False)
score = mx.sym.FullyConnected(data, num_hidden=1, name="critic")
critic = module(mx.sym.LogisticRegressionOutput(score, mx.sym.var("label")), (32, 16), True)
real, yes, no, error = mx.nd.random.uniform(shape=(32, 16)), mx.nd.ones(32), mx.nd.zeros(32), mx.metric.MSE()

for _ in range(50):
    generator.forward(mx.io.DataBatch([mx.nd.random.normal(shape=(32, 4))]), is_train=True)
    fake = generator.get_outputs()
    for batch, label in ((fake, no), ([real], yes)):
        critic.forward_backward(mx.io.DataBatch(batch, [label]))
        critic.update_metric(error, [label])
    critic.update()
    critic.forward_backward(mx.io.DataBatch(fake, [yes]))
    generator.backward(critic.get_input_grads())
    generator.update()
