"""From operator to layer, on real networks. benchmarks/layers.py checks every layer of larger ones."""

import gzip
import os
import time
from pathlib import Path
from urllib.error import HTTPError

import pytest

import mxnet_exporter
from support.processes import child_command, eventually, in_child, run
from support.profiles import reported
from support.scrape import flushed, get_json, scrape

MODES = ("imperative", "hybridized", "static", "module")


def forked():
    """Two branches that may run in either order, one of them 100 times the work."""
    from mxnet.gluon import nn

    class Forked(nn.HybridBlock):
        def __init__(self):
            super().__init__(prefix="")
            for name, width in (("stem", 256), ("light", 20), ("heavy", 2000), ("head", 10)):
                setattr(self, name, nn.Dense(width, prefix=f"{name}_"))

        def hybrid_forward(self, F, x):
            x = self.stem(x)
            return self.head(F.concat(self.light(x), self.heavy(x)))

    return Forked()


def train_until(exporter, step, check):
    def stepped():
        step()
        exporter.flush()
        return check()

    return eventually(stepped, 60)


@pytest.mark.parametrize("mode", MODES)
@in_child
def test_the_graph_its_times_and_its_memory(mode):
    exporter = mxnet_exporter.start(port=0, mode="full")
    import workloads

    shape = (128, 32)
    loop, data = workloads.loop_in(mode, forked(), shape, "adam"), workloads.batch(shape)
    for _ in range(25):
        loop.train(*data)
        exporter.flush()
    graph = get_json(f"{exporter.url}/graph.json")
    nodes = {node["layer"]: node for node in graph["nodes"]}
    heavy, light = nodes["heavy"], nodes["light"]
    assert (heavy["operator"], heavy["inputs"], heavy["input_shapes"]) == ("FullyConnected", ["stem"], [[128, 256]])
    assert nodes[nodes["head"]["inputs"][0]]["inputs"] == ["light", "heavy"]
    assert heavy["exact"] and light["exact"] and heavy["device"] == "cpu/0"
    assert all(heavy[way] > light[way] > 0 for way in ("forward_seconds", "backward_seconds"))
    assert heavy["critical"] and not light["critical"]
    assert graph["version"] == 1 and graph["attributed_share"] > 0.85
    weights = 4 * 257 * 2000
    states = weights * (1 if mode == "module" else 2)
    assert heavy["memory_bytes"] == {
        "parameters": weights,
        "gradients": weights,
        "optimizer": states,
        "activations": 4 * 128 * 2000,
    }
    memory = {row["kind"]: row["bytes"] for row in graph["memory"]}
    metrics = scrape(exporter.url)
    assert memory.pop("profiler peak") == sum(memory.values()) == metrics("memory_peak_bytes")
    assert metrics("layer_seconds", layer="heavy", **{"pass": "forward"}) == heavy["forward_seconds"]
    assert metrics("layer_memory_bytes", layer="heavy", kind="optimizer") == states
    if mode == "static" and workloads.mx.__version__ == "1.6.0":
        return  # its profiler does not record the ordinary steps of such a graph
    events = get_json(f"{exporter.url}/trace.json")["traceEvents"]
    last_step = [event["args"] for event in events if event["name"] == "FullyConnected" and "args" in event][-4:]
    assert [details.get("layer") for details in last_step] == ["stem", None, None, "head"]
    assert last_step[1]["candidates"] == ["light", "heavy"]


@pytest.mark.parametrize("wide", range(3))
@in_child
def test_gradients_of_layers_without_weights_in_parallel_imperative_branches(wide):
    exporter = mxnet_exporter.start(port=0, mode="full")
    from mxnet.gluon import contrib, nn

    import workloads

    branches = contrib.nn.Concurrent()
    branches.add(*(nn.Dense(8000 if index == wide else 4, "tanh", prefix=f"branch{index}_") for index in range(3)))
    net = nn.Sequential()
    net.add(nn.Activation("tanh"), branches, nn.Dense(10))  # the first has no gradient call
    loop, data = workloads.GluonLoop(net), workloads.batch((256, 4))
    for _ in range(25):
        loop.train(*data)
        exporter.flush()
    nodes = {node["layer"]: node for node in get_json(f"{exporter.url}/graph.json")["nodes"]}
    activations = [nodes[f"branch{index}_tanh"] for index in range(3)]
    assert all(node["exact"] for node in activations)
    assert max(activations, key=lambda node: node["backward_seconds"]) is activations[wide]


@pytest.mark.parametrize("mode", ["imperative", "hybridized", "static"])
@in_child
def test_the_conversion_of_a_layers_weights_counts_with_it(mode):
    """Inference leaves a convolution's weights in another layout, and training converts them back."""
    exporter = mxnet_exporter.start(port=0, mode="full")
    from mxnet.gluon import nn

    import workloads

    net, shape = nn.HybridSequential(prefix=""), (1, 64, 3, 3)
    net.add(*(nn.Conv2D(256, 3, padding=1, activation="relu", prefix=f"{name}_") for name in "abc"), nn.Dense(10))
    loop, data = workloads.loop_in(mode, net, shape, "sgd"), workloads.batch(shape)
    for _ in range(25):
        loop.train(*data)
        loop.validate(*data)
        exporter.flush()
    events = get_json(f"{exporter.url}/trace.json")["traceEvents"]
    layers = [event.get("args", {}).get("layer") for event in events if event["name"] == "Reorder2Default"]
    named = "".join(filter(None, layers))
    assert named and named == "abc" * (len(named) // 3), layers


@pytest.mark.parametrize("mode", ["imperative", "hybridized"])
@in_child
def test_a_later_stretch_holds_none_of_another_devices_earlier_work(mode):
    exporter = mxnet_exporter.start(port=0, mode="full")
    import mxnet as mx
    from mxnet.gluon import nn

    from mxnet_exporter.probe.layers.pacer import Pacer

    def visit(pacer, arrays, original=Pacer.visit):
        """The first stretch ends as the second device begins."""
        pacer._stretch_ends = 0 if current is small and not pacer.first_visit else float("inf")
        return original(pacer, arrays)

    Pacer.visit, current = visit, None
    devices, net = [mx.cpu(1), mx.cpu(0)], nn.HybridSequential()
    # Dense layers would keep the devices in step, since they share their scratch memory.
    net.add(*(nn.HybridLambda(lambda F, x: F.sin(x)) for _ in range(12)), nn.Dense(4))
    net.initialize(ctx=devices)
    net.hybridize(mode == "hybridized")
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0})
    large, small = mx.nd.ones((768, 384), devices[0]), mx.nd.ones((4, 384), devices[1])

    def step():
        nonlocal current
        for current in (large, small):
            with mx.autograd.record():
                loss = net(current).sum()
            loss.backward()
        trainer.step(772)
        mx.nd.waitall()

    share = train_until(exporter, step, lambda: scrape(exporter.url)("layer_attributed_ratio"))
    assert share > 0.9, share


@pytest.mark.parametrize("backbone", ["frozen", "detached"])
@in_child
def test_a_serialized_step_keeps_no_activation_that_autograd_lets_go(backbone):
    exporter = mxnet_exporter.start(port=0, mode="full")
    import mxnet as mx
    import numpy as np

    import workloads

    body, head = workloads.GluonLoop(workloads.mlp(*[64] * 12)), workloads.GluonLoop(workloads.mlp(4))
    if backbone == "frozen":
        body.net.collect_params().setattr("grad_req", "null")
    data, used = mx.nd.array(np.ones((4096, 64))), []  # each activation is 1 MB
    for _ in range(20):
        with mx.autograd.record():
            features = body.net(data).detach() if backbone == "detached" else body.net(data)
            loss = head.net(features).sum()
        used.append(flushed(exporter)("memory_used_bytes", device="cpu/0"))
        loss.backward()
        head.trainer.step(4096)
    assert flushed(exporter)("layer_attributed_ratio") and max(used[10:]) < used[10] + 1e6


@in_child
def test_a_graph_that_changes_and_mapping_only_on_request():
    exporter = mxnet_exporter.start(port=0, layers="request")
    import workloads

    loop, (small, large) = workloads.GluonLoop(forked(), {}), (workloads.batch((size, 8)) for size in (4, 64))
    for _ in range(30):
        loop.train(*small)
        assert flushed(exporter)("layer_attributed_ratio") is None
    [job] = exporter._session.service.runs()
    for phase, step, size in (
        ("train", lambda: loop.train(*small), 4),
        ("validation", lambda: loop.validate(*large), 64),
    ):
        job.want_layers()
        train_until(
            exporter,
            step,
            lambda phase=phase: any(graph.phase == phase and graph.steps == 3 for graph in job.snapshot.graphs.all),
        )
        stem = get_json(f"{exporter.url}/graph.json?phase={phase}")["nodes"][0]
        assert stem["input_shapes"] == [[size, 8]] and (stem["backward_seconds"] is None) == (phase == "validation")
    with pytest.raises(HTTPError, match="404") as refusal:
        get_json(f"{exporter.url}/graph.json?phase=valid")
    assert b"train, validation" in refusal.value.read()


@pytest.mark.parametrize("mode", MODES)
@in_child
def test_mapping_again_and_again_leaks_nothing(mode):
    os.environ["MXNET_CPU_TEMP_COPY"] = "1"  # else each copy of a graph is dealt the next of four workspaces
    exporter = mxnet_exporter.start(port=0, layers="request")
    import mxnet as mx

    import workloads
    from mxnet_exporter.probe.layers import rounds

    rounds._SECONDS_BETWEEN_REQUESTS = 0
    invoke = mx.ndarray.register._imperative_invoke
    loop = workloads.loop_in(mode, forked(), (64, 8))
    data, [job], used, measured = workloads.batch((64, 8)), exporter._session.service.runs(), [], []
    for _ in range(15):
        job.want_layers()
        exporter.flush()
        for _ in range(6):
            loop.train(*data)
        used.append(flushed(exporter)("memory_peak_bytes"))
        measured += [graph.measured_at for graph in job.snapshot.graphs.all]
    assert len(set(measured)) >= 10
    assert used[-1] < used[6] + 1e6  # a step's outputs are 1 MB
    assert mx.ndarray.register._imperative_invoke is invoke


@in_child
def test_ctrl_c_in_a_serialized_step_is_not_swallowed():
    exporter = mxnet_exporter.start(port=0, interval=0.05)
    from unittest import mock

    import workloads

    loop, data = workloads.GluonLoop(forked(), {}), workloads.batch((4, 8))
    interrupt = mock.patch("mxnet_exporter.probe.layers.pacer.Pacer.visit", side_effect=KeyboardInterrupt)
    with interrupt, pytest.raises(KeyboardInterrupt):
        for _ in range(100):
            loop.train(*data)
            time.sleep(0.01)
    train_until(exporter, lambda: loop.train(*data), lambda: scrape(exporter.url)("layer_attributed_ratio"))


def profile_and_export(training):
    import mxnet as mx

    import workloads

    loop, data = workloads.GluonLoop(forked(), {}), workloads.batch((128, 32))
    loop.train(*data)
    mx.profiler.set_config(profile_all=True, aggregate_stats=True)
    mx.profiler.set_state("run")
    for _ in range(8):
        (loop.train if training else loop.validate)(*data)
    mx.profiler.dump()
    loop.net.export("net")


@pytest.mark.parametrize("training", [True, False])
def test_a_saved_trace_and_its_symbol(training):
    run(*child_command(profile_and_export, training))
    [profile] = reported("profile.json", "net-symbol.json")
    nodes = {node["layer"]: node for node in profile["graph"]["nodes"]}
    assert nodes["stem"]["exact"] and nodes["head"]["exact"] and nodes["head"]["forward_seconds"] > 0
    assert (nodes["head"]["backward_seconds"] is not None) == training
    assert not nodes["heavy"]["exact"] and nodes["heavy"]["candidates"] == ["light", "heavy"]
    assert nodes["heavy"]["forward_seconds"] == nodes["light"]["forward_seconds"]
    Path("zipped").write_bytes(gzip.compress(Path("net-symbol.json").read_bytes()))
    assert reported("profile.json", "--symbol", "net-symbol.json") == reported("profile.json", "zipped") == [profile]
