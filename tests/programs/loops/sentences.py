"""Each step is one sentence of nine words. True: 50 samples, which nothing that the loop does can show."""

from mxnet import autograd, gluon, nd

net = gluon.nn.Embedding(20, 4)
net.initialize()
trainer = gluon.Trainer(net.collect_params(), "sgd")
for _ in range(50):
    with autograd.record():
        loss = net(nd.arange(9)).sum()
    loss.backward()
    trainer.step(1)
    loss.asscalar()
