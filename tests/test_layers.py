"""From operator to layer, on real networks. benchmarks/layers.py checks every layer of larger ones."""

import gzip
import os
from pathlib import Path
from urllib.error import HTTPError

import pytest

import mxnet_exporter
from support.processes import child_command, in_child, run
from support.profiles import reported
from support.scrape import flushed, get_json, scrape

MODES = ("imperative", "hybridized", "static", "module")


@pytest.fixture(autouse=True)
def steady(monkeypatch):
    """A window ends where a test flushes, and no call waits for a second thread that has lost its core."""
    monkeypatch.setenv("MXNET_EXPORTER_INTERVAL", "10")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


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


@pytest.mark.parametrize("mode", MODES)
@in_child
def test_the_graph_its_times_and_its_memory(mode):
    exporter = mxnet_exporter.start(port=0)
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
    assert graph["version"] == 1 and graph["attributed_share"] > 0.95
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
    events = get_json(f"{exporter.url}/trace.json")["traceEvents"]
    last_step = [event["args"] for event in events if event["name"] == "FullyConnected" and "args" in event][-4:]
    assert sorted(details["layer"] for details in last_step) == ["head", "heavy", "light", "stem"]


@pytest.mark.parametrize("wide", range(3))
@in_child
def test_gradients_of_layers_without_weights_in_parallel_imperative_branches(wide):
    exporter = mxnet_exporter.start(port=0)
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
    exporter = mxnet_exporter.start(port=0)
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
    assert set(named) == set("abc") and all(layers[-30:]), layers


@pytest.mark.parametrize("mode", MODES[:3])
@in_child
def test_each_phase_has_its_own_layers(mode):
    exporter = mxnet_exporter.start(port=0, layers="request")
    import workloads

    loop = workloads.loop_in(mode, forked(), None)
    small, large, other = (workloads.batch((size, 8)) for size in (4, 64, 9))
    for _ in range(3):
        for _ in range(10):
            loop.train(*small)
        for _ in range(6):
            loop.validate(*large)
        with mxnet_exporter.phase("test"):
            loop.validate(*other)
    exporter.flush()
    for phase, size in (("train", 4), ("validation", 64), ("test", 9)):
        stem = get_json(f"{exporter.url}/graph.json?phase={phase}")["nodes"][0]
        assert (stem["layer"], stem["input_shapes"], stem["calls"]) == ("stem", [[size, 8]], 1)
        assert (stem["backward_seconds"] is None) == (phase != "train")
    with pytest.raises(HTTPError, match="404") as refusal:
        get_json(f"{exporter.url}/graph.json?phase=valid")
    assert b"train, validation" in refusal.value.read()


def layers_after(steps, exporter, step):
    for _ in range(steps):
        step()
    exporter.flush()
    graph = get_json(f"{exporter.url}/graph.json")
    return graph, {node["layer"]: node for node in graph["nodes"]}


@pytest.mark.parametrize("prefix", ["", "same_", None])
@pytest.mark.parametrize("mode", MODES)
@in_child
def test_a_residual_network_is_one_chain(mode, prefix):
    """On a CPU its sums and its ReLUs are given reordered copies of their inputs."""
    exporter = mxnet_exporter.start(port=0)
    from mxnet.gluon import nn

    import workloads

    class Residual(nn.HybridBlock):
        def __init__(self):
            super().__init__(prefix=None if prefix and mode != "imperative" else prefix)
            self.body = nn.HybridSequential(prefix="")
            self.body.add(nn.Conv2D(16, 3, padding=1, use_bias=False), nn.BatchNorm())

        def hybrid_forward(self, F, x):
            return F.relu(x + self.body(x))

    shape = (4, 3, 8, 8)
    net = workloads.sequential("net_", lambda: [nn.Conv2D(16, 3), Residual(), Residual(), Residual(), nn.Dense(10)])
    loop, data = workloads.loop_in(mode, net, shape), workloads.batch(shape)
    _, nodes = layers_after(8, exporter, lambda: loop.train(*data))
    node = nodes[nodes["net_dense0"]["inputs"][0]]
    for block in (3, 2, 1):
        assert node["operator"] == "relu" and node["input_shapes"] == [[4, 16, 6, 6]] and node["calls"] == 1
        skipped, norm = nodes[node["inputs"][0]]["inputs"]
        assert nodes[norm]["inputs"] == [f"net_conv{block}"] and nodes[f"net_conv{block}"]["inputs"] == [skipped]
        node = nodes[skipped]
    assert (node["layer"], node["inputs"]) == ("net_conv0", ["data"])


@pytest.mark.parametrize("mode", ["hybridized", "module"])
@in_child
def test_the_layers_inside_control_flow(mode):
    exporter = mxnet_exporter.start(port=0)
    from mxnet.gluon import nn

    import workloads

    class Looped(nn.HybridBlock):
        def __init__(self):
            super().__init__(prefix="")
            self.inner, self.head = nn.Dense(64, in_units=64, prefix="inner_"), nn.Dense(10, prefix="head_")

        def hybrid_forward(self, F, x):
            items = F.contrib.foreach(lambda item, states: (F.tanh(self.inner(item)), states), x.swapaxes(0, 1), [])[0]
            return self.head(items.sum(axis=0))

    loop, data = workloads.loop_in(mode, Looped(), (32, 7, 64)), workloads.batch((32, 7, 64))
    graph, nodes = layers_after(8, exporter, lambda: loop.train(*data))
    assert nodes["inner"]["calls"] == 7 and nodes["inner"]["backward_seconds"] and graph["attributed_share"] > 0.9


@in_child
def test_a_sum_of_gradients_counts_with_the_layer_whose_gradient_came_last():
    exporter = mxnet_exporter.start(port=0, mode="full")
    import workloads

    loop, data = workloads.loop_in("static", forked(), None), workloads.batch((16, 8))
    layers_after(8, exporter, lambda: loop.train(*data))
    layers_after(1, exporter, lambda: loop.train(*data))
    events = get_json(f"{exporter.url}/trace.json")["traceEvents"]
    last = [event for event in events if event["name"] in ("add_n", "_backward_FullyConnected")][-4:]
    assert last[2]["name"] == "add_n" and last[2]["args"]["layer"] == last[1]["args"]["layer"] in ("light", "heavy")


@in_child
def test_denormal_weights_are_seen():
    exporter = mxnet_exporter.start(port=0)
    import workloads

    loop, data = workloads.GluonLoop(forked(), {}), workloads.batch((256, 8))
    loop.net(data[0])
    loop.net.heavy.weight.data()[:] = 1e-40
    loop.trainer.set_learning_rate(0)
    layers_after(8, exporter, lambda: loop.train(*data))
    [run] = exporter._service.runs()
    shares = {node.layer: node.denormal_share for node in run.snapshot.graphs.latest().nodes}
    assert shares["heavy"] == 1 and shares["head"] == 0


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


@pytest.mark.parametrize("hybridize", [None, {}, {"static_alloc": True, "static_shape": True}])
@in_child
def test_the_edges_follow_a_network_that_changes(hybridize):
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    class Switch(mx.gluon.nn.HybridSequential):
        chosen = 0

        def hybrid_forward(self, F, x):
            return self[3](self[2](self[self.chosen](x)))

    net = Switch()
    net.add(*(mx.gluon.nn.Dense(2, in_units=2, prefix=f"{name}_") for name in ("old", "new", "next", "last")))
    net.initialize()
    for net.chosen, name in enumerate(["old", "new"]):
        if hybridize is not None:
            net.hybridize(**hybridize)
        for _ in range(10):
            net(mx.nd.ones((2, 2))).wait_to_read()
        exporter.flush()
        nodes = get_json(f"{exporter.url}/graph.json")["nodes"]
        assert {node["layer"]: node["inputs"] for node in nodes} == {name: ["data"], "next": [name], "last": ["next"]}


@in_child
def test_a_cell_whose_state_is_carried_from_step_to_step():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    cell = mx.gluon.rnn.RNNCell(4, prefix="cell_")
    cell.initialize()
    trainer, states = mx.gluon.Trainer(cell.collect_params(), "sgd"), cell.begin_state(2)
    for _ in range(3):
        for _ in range(6):
            with mx.autograd.record():
                for _ in range(3):
                    output, states = cell(mx.nd.ones((2, 4)), [state.detach() for state in states])
            output.backward()
            trainer.step(2)
        exporter.flush()
    graph = get_json(f"{exporter.url}/graph.json")
    dense = [node for node in graph["nodes"] if node["operator"] == "FullyConnected"]
    assert [node["calls"] for node in dense] == [3, 3] and graph["attributed_share"] > 0.99
    assert ["cell_tanh0"] in [node["inputs"] for node in dense]


def dense_layers(**widths):
    from mxnet.gluon import nn

    layers = [nn.Dense(width, prefix=f"{name}_") for name, width in widths.items()]
    for layer in layers:
        layer.initialize()
    return layers


def trained(exporter, loss, *trainers):
    import mxnet as mx

    x = mx.nd.ones((8, 4))

    def step():
        with mx.autograd.record():
            result = loss(x)
        result.backward()
        for trainer in trainers:
            trainer.step(8, ignore_stale_grad=True)

    return layers_after(8, exporter, step)


@pytest.mark.parametrize("loop", ["waits", "runs ahead", "infers"])
@in_child
def test_a_period_that_ends_amid_a_step_has_only_whole_steps(loop):
    import time

    import mxnet as mx

    from mxnet_exporter.analysis.layers import periods

    graphs, make = [], periods.Periods._graph
    periods._FEWEST_SECONDS, periods._SHARE_OF_A_CORE = 0, 1
    periods.Periods._graph = lambda *arguments: graphs.append(make(*arguments)) or graphs[-1]
    mxnet_exporter.start(port=0, interval=0.05)
    [layer], net, x = dense_layers(cell=256), mx.gluon.nn.Sequential(), mx.nd.ones((256, 256))
    net.add(*[layer] * 35)
    trainer = mx.gluon.Trainer(layer.collect_params(), "sgd")
    for _ in range(60):
        with mx.autograd.predict_mode() if loop == "infers" else mx.autograd.record():
            output = net(x)
        if loop != "infers":
            output.backward(), trainer.step(256)
        if loop != "runs ahead":
            output.wait_to_read(), time.sleep(0.002)
    mx.nd.waitall()
    calls = [node.calls for graph in graphs for node in graph.nodes if node.layer == "cell"]
    assert len(calls) >= 2 and set(calls) == {35}


@pytest.mark.parametrize("hybridize", [False, True])
@in_child
def test_a_shared_layer_has_the_inputs_of_all_its_calls_and_each_trainer_its_own_state(hybridize):
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    wide, narrow, shared = *dense_layers(wide=100, narrow=2), mx.gluon.nn.Activation("tanh", prefix="shared_")
    shared.hybridize(hybridize)
    trainers = (mx.gluon.Trainer(layer.collect_params(), "adam") for layer in (wide, narrow))
    _, nodes = trained(exporter, lambda x: shared(wide(x)).sum() + shared(narrow(x)).sum(), *trainers)
    assert sorted(zip(nodes["shared"]["inputs"], nodes["shared"]["input_shapes"])) == [
        ("narrow", [8, 2]),
        ("wide", [8, 100]),
    ]
    assert nodes["shared"]["memory_bytes"] == {"activations": 4 * 8 * 102}
    assert [nodes[name]["memory_bytes"]["optimizer"] for name in ("wide", "narrow")] == [2 * 4 * 500, 2 * 4 * 10]


@pytest.mark.parametrize(("optimizer", "states"), [("adam", 2), ("sgd", 0)])
@in_child
def test_the_state_of_hundreds_of_equal_layers_of_which_some_never_run(optimizer, states):
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    class EveryOther(mx.gluon.nn.HybridSequential):
        def hybrid_forward(self, F, x):
            for used, unused in zip(self[::2], self[1::2]):
                x = F.contrib.cond(F.ones(1), lambda: used(x), lambda: unused(x))  # noqa: B023
            return x

    net = EveryOther()
    net.add(*(mx.gluon.nn.Dense(4, in_units=4) for _ in range(140)))
    net.initialize(), net.hybridize()
    graph, _ = trained(exporter, net, mx.gluon.Trainer(net.collect_params(), optimizer))
    dense = [node for node in graph["nodes"] if node["operator"] == "FullyConnected"]
    assert [node["memory_bytes"].get("optimizer") for node in dense] == [states * 4 * 20] * 70
    assert all(later["inputs"] == [earlier["layer"]] for earlier, later in zip(dense, dense[1:]))


@in_child
def test_a_gradient_that_runs_before_its_forward_call():
    os.environ["MXNET_EXEC_BULK_EXEC_TRAIN"] = "0"  # or it would wait with the gradients in its bulk
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    layer, large = *dense_layers(first=4), mx.nd.ones((600, 600))
    trainer = mx.gluon.Trainer(layer.collect_params(), "sgd")
    for _ in range(2):  # in the first steps its forward call has no site yet
        graph, nodes = trained(exporter, lambda x: (layer(x) * mx.nd.dot(large, large).max()).sum(), trainer)
    assert nodes["sum0"]["backward_seconds"] and graph["attributed_share"] == pytest.approx(1, abs=1e-9)


@in_child
def test_a_layer_has_the_shapes_of_most_of_its_calls_and_not_of_its_first():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    [layer], sizes = dense_layers(first=4), iter([2] + [8] * 7)
    _, nodes = trained(exporter, lambda x: layer(x[: next(sizes)]), mx.gluon.Trainer(layer.collect_params(), "sgd"))
    assert nodes["first"]["input_shapes"] == [[8, 4]]


@in_child
def test_a_copy_keeps_the_edge():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    first, second, third = dense_layers(first=4, second=4, third=4)
    third.collect_params().reset_ctx(mx.cpu(1))
    with pytest.raises(mx.MXNetError):
        mx.nd.ones(2).copyto(mx.nd.ones(3))
    trainer = mx.gluon.Trainer(first.collect_params(), "sgd")
    _, nodes = trained(exporter, lambda x: third(second(first(x).copy()).as_in_context(mx.cpu(1))), trainer)
    assert [nodes[name]["inputs"] for name in ("first", "second", "third")] == [["data"], ["first"], ["second"]]


@pytest.mark.parametrize("in_numpy", [False, True])
@in_child
def test_the_backward_pass_of_an_autograd_function(in_numpy):
    """If its forward pass calls no operator it has no node, and no other may be blamed."""
    exporter = mxnet_exporter.start(port=0)
    import time

    import mxnet as mx

    class Binarize(mx.autograd.Function):
        def forward(self, x):
            return mx.nd.array(x.asnumpy()) if in_numpy else mx.nd.sign(x)

        def backward(self, gradient):
            time.sleep(0.1)
            return gradient

    first, last = dense_layers(first=4, last=2)
    first.hybridize()
    trainer = mx.gluon.Trainer(first.collect_params(), "sgd")
    graph, nodes = trained(exporter, lambda x: last(Binarize()(first(x))), trainer)
    slow = [name for name, node in nodes.items() if (node["backward_seconds"] or 0) > 0.09]
    assert (slow, graph["attributed_share"] > 0.5) == (([], False) if in_numpy else (["sign0"], True))


@in_child
def test_a_network_with_no_prefix_keeps_its_own_calls_outside_training():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    net, x = forked(), mx.nd.ones((2, 4))
    net.initialize()
    _, nodes = layers_after(8, exporter, lambda: net(x).argmax(1).wait_to_read())
    assert nodes["head"]["inputs"] == ["concat0"] and len(nodes) == 5


@in_child
def test_a_sweep_that_uses_up_the_sites_leaves_no_old_network_on_show():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    def graph_of(name):
        [layer] = dense_layers(**{name: 2})
        return trained(exporter, layer, mx.gluon.Trainer(layer.collect_params(), "sgd"))[0]

    assert graph_of("early")["attributed_share"]
    for _ in range(16):
        symbol = mx.sym.var("x")
        for _ in range(1000):
            symbol = mx.sym.negative(symbol)
        with mxnet_exporter.phase("other"):
            symbol.simple_bind(mx.cpu(), x=(1,), grad_req="null").forward(is_train=True)
    graph = graph_of("late")
    assert not graph["nodes"] and graph["attributed_share"] is None


@in_child
def test_a_pass_that_finds_no_room_is_counted():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    x, nets = mx.nd.ones((1, 1)), [mx.gluon.nn.Dense(1, in_units=1) for _ in range(2005)]
    for net in nets:
        net.initialize()
    for net in nets:
        net(x)
    assert flushed(exporter)("exporter_source_dropped_total", source="layers") == 5
