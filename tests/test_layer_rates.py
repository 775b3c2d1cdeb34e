"""Each layer's arithmetic, against published figures and hand counts, and its rate against the job's best."""

import pytest

from support.processes import script
from support.programs import Watched


def forward_flops(job):
    return sum(node["forward_flops"] or 0 for node in job.layers.values())


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["imperative", "module"])
def test_resnet_50_has_the_multiply_adds_of_its_paper(mode):
    """He et al., Deep Residual Learning for Image Recognition, table 1. A Module fuses layers for inference."""
    program = script("""
        import sys, mxnet as mx
        net, x = mx.gluon.model_zoo.vision.resnet50_v1(), mx.nd.ones((1, 3, 224, 224))
        if sys.argv[1] == "module":
            module = mx.mod.Module(net(mx.sym.var("data")), label_names=None)
            module.bind([("data", x.shape)], for_training=False)
            module.init_params(mx.init.Zero())
            net = lambda x: module.forward(mx.io.DataBatch([x])) or module.get_outputs()[0]
        else:
            net.initialize(mx.init.Zero())
        for _ in range(7):
            net(x).asnumpy()
    """)
    assert forward_flops(Watched(program, mode)) / 2 == pytest.approx(3.8e9, rel=0.025)


@pytest.mark.slow
def test_bert_base_has_its_published_flops(python_of):
    """For 128 tokens, as in Jiao et al., TinyBERT, table 1."""
    program = script("""
        import gluonnlp, mxnet as mx
        net = gluonnlp.model.BERTEncoder(num_layers=12, units=768, hidden_size=3072, max_length=512, num_heads=12)
        net.initialize(mx.init.Zero())
        net.hybridize()
        for _ in range(6):
            net(mx.nd.ones((128, 1, 768)), None, mx.nd.array([128]))[0].asnumpy()
    """)
    assert forward_flops(Watched(program, python=python_of("conformance"))) == pytest.approx(22.5e9, rel=0.015)


@pytest.mark.parametrize("mode", ["imperative", "hybridized"])
def test_each_kind_of_layer_has_the_flops_of_a_hand_count(mode):
    program = script("""
        import sys
        from mxnet import autograd, gluon, nd
        from mxnet.gluon import nn

        class Net(nn.HybridBlock):
            def __init__(self):
                super().__init__(prefix="")
                self.first, self.grouped = nn.Conv2D(8, 3, prefix="first_"), nn.Conv2D(8, 3, groups=4)
                self.up, self.dense = nn.Conv2DTranspose(2, 2, 2, prefix="up_"), nn.Dense(30, prefix="dense_")
                self.lstm = gluon.rnn.LSTM(7, bidirectional=True, input_size=6, prefix="lstm_")

            def hybrid_forward(self, F, x):
                states = self.lstm(self.dense(F.tanh(self.up(self.grouped(self.first(x))))).reshape((4, 5, 6)))
                scores = F.batch_dot(states, states, transpose_a=True).reshape((4, 196))
                return F.dot(scores, scores, transpose_b=True)

        net = Net()
        net.initialize()
        net.hybridize(sys.argv[1] == "hybridized")
        trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0})
        for _ in range(12):
            with autograd.record():
                out = net(nd.ones((4, 3, 10, 10)))
            out.backward()
            trainer.step(4)
            nd.waitall()
    """)
    job = Watched(program, mode)
    first = 2 * (4 * 8 * 8 * 8) * (3 * 3 * 3)
    others = [
        ("Convolution", 2 * (4 * 8 * 6 * 6) * (2 * 3 * 3)),
        ("Deconvolution", 2 * (4 * 8 * 6 * 6) * (2 * 2 * 2)),
        ("FullyConnected", 2 * 4 * 30 * (2 * 12 * 12)),
        ("RNN", 2 * (4 * 5) * 2 * 4 * 7 * (6 + 7)),
        ("batch_dot", 2 * (4 * 14 * 14) * 5),
        ("dot", 2 * 4 * 4 * 196),
    ]
    nodes = [node for node in job.layers.values() if node["forward_flops"]]
    found = [(node["operator"], node["forward_flops"], node["backward_flops"]) for node in nodes]
    assert found == [("Convolution", first, first), *((name, flops, 2 * flops) for name, flops in others)]
    for node in nodes:
        seconds = node["forward_seconds"] + node["backward_seconds"]
        assert node["flops_per_second"] * seconds == pytest.approx(node["forward_flops"] + node["backward_flops"])
        assert 0 <= (node["spare_seconds"] or 0) < seconds and node["bytes_per_second"] is None
    assert job.metrics("layer_flops", layer="first", operator="Convolution", **{"pass": "backward"}) == first
    [tanh] = [node for node in job.layers.values() if node["operator"] == "tanh"]
    moved = tanh["bytes_per_second"] * (tanh["forward_seconds"] + tanh["backward_seconds"])
    assert moved == pytest.approx((2 + 3) * 4 * (4 * 2 * 12 * 12))  # its gradient also reads its output


def test_a_layer_with_few_flops_and_much_time_could_give_back_most():
    program = script("""
        import time
        from mxnet import gluon, nd

        net = gluon.nn.HybridSequential()
        net.add(gluon.nn.Conv2D(256, 3, activation="relu", prefix="large_"), gluon.nn.Conv2D(256, 1, prefix="small_"))
        net.add(gluon.nn.HybridLambda(lambda F, x: F.sort(x.reshape((-1, 4096)))[:1], prefix="sorting_"))
        net.initialize()
        end = time.monotonic() + 3
        while time.monotonic() < end:
            net(nd.random.uniform(shape=(4, 256, 18, 18))).asnumpy()
    """)
    job = Watched(program)
    spare = {
        node["operator"]: node["spare_seconds"] / node["forward_seconds"]
        for node in job.layers.values()
        if node["spare_seconds"]
    }
    assert max(job.layers.values(), key=lambda node: node["spare_seconds"] or 0)["operator"] == "sort"
    assert (
        spare["sort"] > 0.9
        and (job.layers["large"]["spare_seconds"] or 0) < 0.5 * job.layers["large"]["forward_seconds"]
    )
    first = job.profile["diagnoses"][0]
    assert (first["code"], first["evidence"]["operator"], first["advice"]) == ("slow_kernel", "sort", "")
