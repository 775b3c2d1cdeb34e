"""Inferences are counted and timed, a server has no steps, and idle is not stalled."""

import re
import runpy
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import mxnet_exporter
from support.processes import eventually, in_child, script
from support.scrape import flushed, get_json, scrape
from support.watching import SERVING, model_server, watched, watching


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def saved_model(mx, width=16, rows=4):
    net = mx.gluon.nn.HybridSequential(prefix="net_")
    net.add(mx.gluon.nn.Dense(width, activation="relu"), mx.gluon.nn.Dense(width))
    net.initialize()
    net.hybridize()
    net(mx.nd.ones((rows, width))).wait_to_read()
    net.export("scorer")


def predictor(mx, kind, shape):
    """A function of a batch, and the name that its model should get."""
    if kind in ("block", "hybridized"):
        net = mx.gluon.nn.Dense(shape[1], in_units=shape[1], prefix="dense_")
        net.initialize()
        net.hybridize(kind == "hybridized")
        return net, "dense"
    if kind == "symbol block":
        return mx.gluon.SymbolBlock.imports("scorer-symbol.json", "data", "scorer-0000.params"), "scorer"
    symbol, weights, _ = mx.model.load_checkpoint("scorer", 0)
    if kind == "executor":
        executor = symbol.simple_bind(mx.cpu(), data=shape, grad_req="null")
        executor.copy_params_from(weights)
        return lambda x: executor.forward(data=x)[0], "scorer"
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", shape)], for_training=False)
    module.set_params(weights, {})
    return lambda x: module.forward(mx.io.DataBatch([x])) or module.get_outputs()[0], "scorer"


KINDS = ["block", "hybridized", "symbol block", "module", "executor"]


@pytest.mark.parametrize("kind", KINDS)
@in_child
def test_every_inference_of_every_thread_is_counted(kind):
    import mxnet as mx

    saved_model(mx)
    exporter = mxnet_exporter.start(port=0)
    predictors = [predictor(mx, kind, (4, 16)) for _ in range(6)]

    def serve(predict):
        for _ in range(150):
            predict(mx.nd.ones((4, 16))).asnumpy()

    threads = [threading.Thread(target=serve, args=[predict]) for predict, _ in predictors]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    metrics, name = flushed(exporter), predictors[0][1]
    assert metrics.by("inference_duration_seconds_count", "model") == {name: 900}
    assert metrics("inference_samples_total") == 3600 and metrics("serving") == 1
    assert 0 < metrics("inference_busy_seconds_total") <= metrics("inference_duration_seconds_sum") + 1e-3
    assert metrics("step_duration_seconds_count") is None and not metrics("exporter_source_errors_total")


@pytest.mark.parametrize("kind", KINDS)
@in_child
def test_an_inference_ends_when_its_outputs_are_ready_and_nothing_waits_for_that(kind):
    import mxnet as mx

    saved_model(mx)
    exporter, opened = mxnet_exporter.start(port=0), threading.Event()

    class Gate(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            assert opened.wait(30)
            self.assign(out_data[0], req[0], in_data[0])

    @mx.operator.register("gate")
    class GateProperties(mx.operator.CustomOpProp):
        def create_operator(self, *_):
            return Gate()

    predict, _ = predictor(mx, kind, (4, 16))
    began = time.perf_counter()
    output = predict(mx.nd.Custom(mx.nd.ones((4, 16)), op_type="gate"))  # it could not return if we waited
    time.sleep(1.5)
    assert scrape(exporter.url)("inference_duration_seconds_count") is None
    opened.set()
    mx.nd.waitall()
    ready = time.perf_counter() - began
    time.sleep(0.5)
    output.asnumpy()
    assert 1.5 < flushed(exporter)("inference_duration_seconds_sum") < ready + 0.25


@in_child
def test_models_are_told_apart_and_bounded_and_formulas_and_training_are_none():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    (mx.sym.var("a") + mx.sym.var("b")).eval(a=mx.nd.ones(2), b=mx.nd.ones(2))
    for width in (1, 1, *range(2, 40)):
        net = mx.gluon.nn.Dense(width, prefix='a"\n_')
        net.initialize()
        with mx.autograd.record():
            net(mx.nd.ones((2, 2)))
        net(mx.nd.ones((2, 2)))
    counts = flushed(exporter).by("inference_duration_seconds_count", "model")
    assert (counts['a"\n'], counts['a"\n#2'], counts["(other)"], len(counts)) == (2, 1, 19, 21)


@pytest.mark.slow
def test_a_threaded_server_whose_traffic_drops():
    done = watched(sys.executable, SERVING / "threaded_server.py", "drop", timeout=300)
    [profile] = done.profiles
    [model], own = profile["models"], sum(map(float, re.findall(r"([\d.]+) s of inference", done.stdout)))
    assert (model["inferences"], model["samples"]) == (1120, 8960) and own / 2 < model["total_seconds"] <= own + 0.02
    assert not profile["phases"] and not profile["anomalies"] and profile["graph"]["attributed_share"] > 0.99
    assert "1,120 inferences" in done.stderr


@pytest.mark.parametrize(
    "kind",
    [
        "gunicorn",
        "gunicorn --preload",
        "gunicorn --max-requests=40",
        "gunicorn --preload --max-requests=7 --threads=2",
        "multi-model-server",
        "multi-model-server preload",
    ],
)
def test_real_servers(kind):
    with model_server(kind) as watch:
        sizes = [1 + index % 4 for index in range(120)]
        own = sum(eventually(lambda size=size: watch.ask(size), 60) for size in sizes)
        eventually(lambda: (scrape(watch.url)("inference_duration_seconds_count") or 0) >= 120)
        eventually(lambda: all(p["live"]["idle"] or p["live"]["state"] == "finished" for p in watch.profiles()), 30)
        metrics, profiles = scrape(watch.url), watch.profiles()
        assert get_json(f"{watch.url}/report.json?page=1")["profiles"][0]["models"]
    assert metrics("inference_duration_seconds_count", model="classifier") == 120
    assert metrics("inference_samples_total") == sum(sizes)
    assert metrics("operator_calls_total", operator="FullyConnected") == 120
    assert own / 2 < metrics("inference_duration_seconds_sum") <= own
    assert len(profiles) <= 3 and metrics("step_duration_seconds_count") is None
    assert not metrics("exporter_source_errors_total") and not metrics("exporter_lost_windows_total")


@pytest.mark.parametrize("kind", ["gunicorn", "gunicorn --preload --max-requests=60"])
@pytest.mark.alone
def test_a_slowed_operator_in_a_server_is_named(kind):
    def ask_and_look():
        for size in (4, 8) * 10:
            watch.ask(size)
        return [anomaly for profile in watch.profiles() for anomaly in profile["live"]["standing"]]

    with model_server(kind) as watch:
        eventually(lambda: not ask_and_look() and ready(watch), 120)
        Path("slow").touch()
        [anomaly] = eventually(lambda: [one for one in ask_and_look() if one["layer"]][:1], 150)
    assert (anomaly["operator"], anomaly["pattern"]) == ("Convolution", "lasting")
    # The layer's input, or the request's if the layers were measured only on the other size.
    assert anomaly["shape"] in [f"{size}×{channels}×32×32" for size in (4, 8) for channels in (32, 3)]
    assert anomaly["layer"].startswith("depthwise")
    assert "model classifier" in anomaly["text"] and "a request" in anomaly["text"]


@in_child
def test_a_slowed_layer_is_named_at_once_and_keeps_its_shape():
    listener = socket.create_server(("127.0.0.1", 0))  # or it may pass for a loop
    exporter = mxnet_exporter.start(port=0, mode="full", interval=10, slowdown_factor=5)
    predict = runpy.run_path(str(SERVING / "app.py"))["predict"]

    def standing_after(size):
        for _ in range(10):
            predict(size)
        exporter.flush()
        return get_json(f"{exporter.url}/report.json")["profiles"][0]["live"]["standing"]

    eventually(lambda: not standing_after(8) and scrape(exporter.url)("exporter_judged_calls_total") > 300, 60)
    Path("slow").touch()
    assert eventually(lambda: standing_after(8), 60)[0]["layer"]
    [anomaly] = standing_after(1)
    assert anomaly["layer"].startswith("depthwise") and anomaly["shape"] == "8×32×32×32"
    listener.close()


def ready(watch):
    metrics = scrape(watch.url)
    serving = [rank for rank, serves in metrics.by("serving", "rank").items() if serves]
    return len(serving) > 1 and all(metrics("exporter_detector_ready", rank=rank) for rank in serving)


SET_UP = """
import socket, sys, time, mxnet as mx
net = mx.gluon.nn.Dense(1, in_units=2); net.initialize(); x = mx.nd.ones((2, 2))
def train():
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd")
    with mx.autograd.record(): loss = net(x)
    loss.backward(); trainer.step(2); mx.nd.waitall()
listen = lambda: socket.create_server(("127.0.0.1", 0))
class Stuck(mx.gluon.data.SimpleDataset):
    def __getitem__(self, _): time.sleep(600)

"""


@pytest.mark.parametrize(
    ("flags", "rest", "idle"),
    [
        ([], "listen().accept()", True),
        ([], "train(); time.sleep(1.5); s = listen(); net(x).asnumpy(); s.accept()", True),
        (["-i"], "train()", True),
        ([], "train(); time.sleep(600)", False),
        ([], "s = listen(); time.sleep(1.5); train(); net(x).asnumpy(); time.sleep(600)", False),
        ([], "s = listen(); net(x).asnumpy(); list(mx.gluon.data.DataLoader(Stuck([1]), 1))", False),
    ],
    ids=["no request yet", "trains and then serves", "prompt", "trainer", "trainer with a port", "stuck server"],
)
def test_idle_or_not(flags, rest, idle):
    with watching(sys.executable, *flags, script(SET_UP + rest), stdin=subprocess.PIPE) as watch:
        eventually(lambda: any(profile["seconds"] > 8 for profile in watch.profiles()), 60)
        assert scrape(watch.url)("idle") == idle


def test_a_notebook_is_idle_between_cells_only(python_of):
    python = python_of("conformance")
    with watching(
        python,
        "-m",
        "IPython",
        "--simple-prompt",
        "--HistoryManager.enabled=False",
        stdin=subprocess.PIPE,
        text=True,
        bufsize=1,
    ) as watch:
        watch.stdin.write(f"exec({SET_UP!r}); train()\n")
        eventually(lambda: scrape(watch.url)("idle"), 60)
        watch.stdin.write("time.sleep(600)\n")
        eventually(lambda: scrape(watch.url)("idle") == 0)


@pytest.mark.parametrize("way", ["explains", "predicts"])
def test_servers_that_look_like_loops(way):
    requests = {
        "explains": """
s = listen()
for number in range(20):
    net(x).asnumpy(); time.sleep(0.1)
    if number == 9:
        with mx.autograd.record(): y = net(x)
        y.backward()""",
        "predicts": """
module = mx.mod.Module(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1), label_names=None)
module.bind([("data", (2, 2))], for_training=False); module.init_params()
for _ in range(20):
    module.predict(mx.io.NDArrayIter(x, batch_size=2)).asnumpy(); time.sleep(0.1)""",
    }
    [profile] = watched(sys.executable, script(SET_UP + requests[way])).profiles
    assert profile["live"]["serving"] and not profile["phases"] and profile["models"][0]["inferences"] == 20


def test_validation_before_training_is_no_traffic_though_a_port_is_open():
    program = """
s, trainer, large = listen(), mx.gluon.Trainer(net.collect_params(), "sgd"), mx.nd.ones((400000, 2))
count, until = 0, time.monotonic() + 4
while time.monotonic() < until:
    net(large).asnumpy(); count += 1
with mx.autograd.record(): loss = net(x)
loss.backward(); trainer.step(2); print(count)"""
    done = watched(sys.executable, script(SET_UP + program))
    [profile] = done.profiles
    assert {one["phase"]: one["steps"] for one in profile["phases"]} == {"validation": int(done.stdout), "train": 1}
    assert not profile["models"]


def test_a_server_with_an_unused_trainer_has_inferences():
    program = """
s, trainer = listen(), mx.gluon.Trainer(net.collect_params(), "sgd")
for pause in [3, *[0.1] * 19]:
    net(x).asnumpy(); time.sleep(pause)"""
    [profile] = watched(sys.executable, script(SET_UP + program)).profiles
    assert not profile["phases"] and profile["models"][0]["inferences"] == 20
