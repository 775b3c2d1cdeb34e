"""Is each call put on the right layer? layers.py [NETWORK [MODE]]

The truth does not come from the timer's names. Each layer with weights in turn is made far heavier (by more rows
for a convolution, by width otherwise), with its activation if it has one. The time of each must grow, forward and
backward: a call given to another layer would take the extra time with it.
"""

import itertools
import json
import subprocess
import sys
import urllib.request

import mxnet_exporter

NETWORKS = ("mlp", "resnet18", "branches", "lstm")
MODES = ("imperative", "hybridized", "static", "module")
GROWTH = 3  # times: what counts as having got the extra time


def build(network, heavy):
    """The network, its input shape, and the names of the layers that can be made heavy."""
    from mxnet.gluon import nn, rnn
    from mxnet.gluon.contrib.nn import HybridConcurrent

    import workloads

    if network in ("mlp", "lstm"):
        # Each heavy candidate is followed by a slice back to the usual width, so no other layer changes.
        def layers():
            for index in range(4 if network == "mlp" else 3):
                name = f"layer{index}_"
                width = 64 * (1 if heavy != f"net_{name}" else 200 if network == "mlp" else 8)
                if network == "mlp":
                    yield nn.Dense(width, activation="relu", in_units=64, prefix=name)
                else:
                    yield rnn.LSTM(width, layout="NTC", input_size=64, prefix=name)
                yield nn.HybridLambda(lambda F, x: F.slice_axis(x, axis=-1, begin=0, end=64))
            yield nn.Dense(10)

        net = workloads.sequential("net_", lambda: list(layers()))
        names = [f"net_layer{index}_" for index in range(4 if network == "mlp" else 3)]
        return net, (256, 64) if network == "mlp" else (16, 20, 64), names

    def branching():
        for _ in range(2):
            block = HybridConcurrent(axis=1)
            for depth in (1, 2, 2, 3):
                block.add(nn.HybridSequential(prefix=""))
                block[-1].add(*(nn.Conv2D(16, 3, padding=1, activation="relu") for _ in range(depth)))
            yield block
        yield from (nn.GlobalAvgPool2D(), nn.Dense(10))

    net = workloads.resnet18() if network == "resnet18" else workloads.sequential("net_", lambda: list(branching()))
    convolutions = []
    net.apply(lambda block: convolutions.append(block) if isinstance(block, nn.Conv2D) else None)
    for layer in convolutions:
        if layer.prefix == heavy:

            def hybrid_forward(F, x, weight, bias=None, layer=layer):
                # 128 copies of the batch: far more work in one call, and the same output.
                weights = (weight,) if bias is None else (weight, bias)
                out = F.Convolution(F.tile(x, reps=(128, 1, 1, 1)), *weights, name="fwd", **layer._kwargs)
                return F.slice_axis(layer.act(out) if layer.act else out, axis=0, begin=0, end=2)

            layer.hybrid_forward = hybrid_forward
    shape = (2, 3, 32, 32) if network == "resnet18" else (2, 16, 16, 16)
    return net, shape, [layer.prefix for layer in convolutions]


def measure(network, mode, heavy):
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    import workloads

    net, shape, names = build(network, None)
    net.initialize()
    net(mx.nd.ones(shape))
    shapes = {name: parameter.shape for name, parameter in net.collect_params().items()}
    net = build(network, heavy)[0]
    for name, parameter in net.collect_params().items():
        if network in ("resnet18", "branches"):  # shapes cannot be inferred back through the slice
            parameter.shape = shapes[name]
    loop = workloads.loop_in(mode, net, shape)
    data = workloads.batch(shape)
    for _ in range(2):  # the first graph holds the warm-up
        for _ in range(5):
            loop.train(*data)
        exporter.flush()
    with exporter, urllib.request.urlopen(exporter.url + "/graph.json") as response:
        return json.load(response), names


def check(network, mode):

    plain, names = measure(network, mode, None)
    operators = [{"mlp": "FullyConnected", "lstm": "RNN"}.get(network, "Convolution")]
    operators += ["Activation"] * (network in ("mlp", "branches"))

    def times(graph, operator, way):
        nodes = [node for node in graph["nodes"] if node["operator"] == operator and node["exact"]]
        # The network that gave the shapes has the same names, so this one's end in #2.
        layers = ((node["layer"].partition("#")[0] + "_", node) for node in nodes)
        owners = ((next((name for name in names if layer.startswith(name)), None), node) for layer, node in layers)
        return {name: node[f"{way}_seconds"] for name, node in owners if name and node[f"{way}_seconds"]}

    right = wrong = doubt = 0
    for heavy in names:
        graph, _ = measure(network, mode, heavy)
        for operator, way in itertools.product(operators, ("forward", "backward")):
            before, after = times(plain, operator, way), times(graph, operator, way)
            if heavy not in after.keys() & before.keys():
                doubt += 1
            elif after[heavy] > GROWTH * before[heavy]:
                right += 1
            else:
                wrong += 1
                print(f"  {heavy} {operator} {way}: {before[heavy]} to {after[heavy]}", file=sys.stderr)
    share = plain["attributed_share"]
    work = sum(
        (node["forward_seconds"] or 0) + (node["backward_seconds"] or 0) for node in plain["nodes"] if node["exact"]
    )
    with_optimizer = work / (work / share + plain["update_seconds"])
    print(f"| {network} | {mode} | {share:.1%} | {with_optimizer:.1%} | {right} | {wrong} | {doubt} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        check(*sys.argv[1:])
    else:
        print(
            "| network | mode | attributed | counting the optimizer | right | wrong | in doubt |\n" + "|---" * 7 + "|",
            flush=True,
        )
        for name in sys.argv[1:] or NETWORKS:
            for how in MODES:
                subprocess.run([sys.executable, __file__, name, how], timeout=900, check=True)
