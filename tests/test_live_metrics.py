"""What real MXNet work looks like on /metrics."""

import os
import sys
import time

import pytest

import mxnet_exporter
from support.internals import internals
from support.processes import eventually, in_child, need, run
from support.scrape import Metrics, flushed, get_json, scrape


def dots(count, size=16):
    import mxnet as mx

    square = mx.nd.ones((size, size))
    for _ in range(count):
        mx.nd.dot(square, square)


@pytest.mark.parametrize("mode", ["full", "auto", "profiler"])
@in_child
def test_counters_are_exact_whatever_is_traced(mode):
    exporter = mxnet_exporter.start(port=0, mode=mode, interval=0.05, trace_budget=0.001)
    for _ in range(10):
        dots(3000)
        exporter.flush()  # calls that come faster than they can be traced are counted, but not traced
    metrics = flushed(exporter)
    assert metrics("operator_calls_total", operator="dot", kind="compute") == 30000
    assert mode != "profiler" or metrics("operator_calls_total", operator="DeleteVariable", kind="bookkeeping") >= 30000
    traced = metrics("operator_duration_seconds_count", operator="dot", device="cpu/0") or 0
    assert traced < 30000 if mode == "profiler" else traced == 30000
    assert metrics("exporter_traced_calls_total") == (metrics("operator_duration_seconds_count") or 0)
    assert "mxnet_exporter:" not in metrics.text
    run(need("promtool"), "check", "metrics", input=metrics.text)


@in_child
def test_import_starts_nothing():
    import threading

    assert not {"mxnet", "psutil", "pynvml", "msgspec"} & set(sys.modules)
    assert threading.active_count() == 1
    with mxnet_exporter.phase("validation"):
        mxnet_exporter.step(samples=1)


@in_child
def test_start_twice_after_stop_and_after_import():
    import mxnet as mx

    original = mx.gluon.Trainer.step
    first = mxnet_exporter.start(port=0)
    assert mxnet_exporter.start() is first
    assert scrape(first.url)("training_state", state="starting") == 1
    dots(5)
    assert flushed(first)("training_state", state="running") == 1
    first.stop()
    first.stop()
    assert mx.gluon.Trainer.step is original
    assert "MXNET_EXEC_BULK_EXEC_TRAIN" not in os.environ
    with pytest.raises(OSError):
        scrape(first.url)
    dots(7)
    with mxnet_exporter.start(port=0, mode="full") as second:
        dots(3)
        metrics = flushed(second)
    assert metrics("operator_calls_total", operator="dot") == 3
    assert metrics("operator_duration_seconds_count", operator="dot", device="cpu/0") == 3
    assert metrics("memory_complete") == 1


@in_child
def test_a_taken_port_moves_on_and_a_bad_host_does_not_stop_training():
    import socket

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with mxnet_exporter.start(port=port) as exporter:
            assert not exporter.url.endswith(f":{port}")
            assert scrape(exporter.url)("exporter_source_up", source="http") == 1
    with mxnet_exporter.start(host="::zz") as exporter:
        dots(1)
        assert exporter.url is None


@in_child
def test_one_variable_turns_everything_off():
    import threading

    os.environ["MXNET_EXPORTER_ENABLED"] = "0"
    with mxnet_exporter.start(port=0, enabled=True) as exporter:
        exporter.flush()
        assert exporter.url is None
        assert threading.active_count() == 1


@pytest.mark.parametrize(("mode", "budget"), [("auto", 1), ("profiler", 0), ("profiler", 1)])
@in_child
def test_a_peak_between_scrapes_is_kept(mode, budget):
    exporter = mxnet_exporter.start(port=0, mode=mode, trace_budget=budget, layers="off")
    import mxnet as mx

    kept = mx.nd.ones(250_000)
    flushed(exporter)
    mx.nd.ones(10_000_000).wait_to_read()
    for metrics in (flushed(exporter), flushed(exporter)):
        assert metrics("memory_peak_bytes", device="cpu/0") == pytest.approx(41e6, rel=1e-4)
        used, error = (metrics(f"memory_used{name}_bytes", device="cpu/0") for name in ("", "_error"))
        assert abs(used - 4 * kept.size) <= error + 100
        assert error == 0 or not budget
        assert metrics("memory_complete") == 1


@in_child
def test_a_late_start_says_that_memory_is_incomplete():
    import mxnet as mx

    early = mx.nd.ones(1000)
    assert flushed(mxnet_exporter.start(port=0))("memory_complete") == 0
    assert early.size


@in_child
def test_copies():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    array = mx.nd.array([0.0] * 1000)  # 4,000 bytes in
    array.copyto(mx.nd.zeros(1000)).asnumpy()  # across, and out
    metrics = flushed(exporter)
    assert metrics.by("copy_calls_total", "direction") == {"cpu_to_cpu": 1}
    assert metrics.by("copy_bytes_total", "direction") == {"cpu_to_cpu": 12_000}
    assert metrics("copy_seconds_total") == metrics("operator_seconds_total", kind="copy")
    assert not metrics.find("gpu_up") and not metrics.find("exporter_source_up", source="gpu")


@pytest.mark.parametrize("hybridize", [None, {}, {"static_alloc": True, "static_shape": True}])
@in_child
def test_gluon_steps_samples_and_data_wait(hybridize):
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx
    import numpy as np

    import workloads

    def slowly(data, label):
        time.sleep(0.001)
        return data, label

    data = mx.gluon.data.ArrayDataset(np.ones((100, 8), "float32"), np.ones(100, "float32")).transform(slowly)
    loader = mx.gluon.data.DataLoader(data, 32)
    loop = workloads.GluonLoop(workloads.mlp(16), hybridize)
    began = time.perf_counter()
    for _ in range(3):
        for action in (loop.train, loop.validate):
            for batch in loader:
                action(*batch)
    elapsed = time.perf_counter() - began
    metrics = flushed(exporter)
    assert metrics.by("step_duration_seconds_count", "phase") == {"train": 12, "validation": 12}
    assert metrics.by("samples_total", "phase") == {"train": 300, "validation": 300}
    assert 0.6 <= metrics("data_wait_seconds_total") <= metrics("step_duration_seconds_sum") <= elapsed
    assert metrics("operator_calls_total", operator="FullyConnected") == 48
    assert metrics("operator_calls_total", operator="(bulked)") is None


@in_child
def test_module_steps_and_unbulked_inference():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    net = mx.sym.FullyConnected(mx.sym.relu(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=8)), num_hidden=3)
    data = mx.io.NDArrayIter(mx.nd.ones((100, 4)), mx.nd.ones(100), 30)
    module = mx.mod.Module(mx.sym.SoftmaxOutput(net, name="softmax"))
    module.fit(data, mx.io.NDArrayIter(mx.nd.ones((60, 4)), mx.nd.ones(60), 30), num_epoch=10)
    metrics = flushed(exporter)
    assert metrics.by("step_duration_seconds_count", "phase") == {"train": 40, "validation": 20}
    assert metrics.by("samples_total", "phase") == {"train": 1000, "validation": 600}
    assert metrics("data_wait_seconds_total", phase="train") > 0
    assert metrics("operator_calls_total", operator="FullyConnected") == 120


@in_child
def test_a_teacher_and_a_second_trainer_belong_to_the_training_step():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    import workloads

    teacher, first, second = (workloads.GluonLoop(workloads.mlp(4)) for _ in range(3))
    data = mx.nd.ones((8, 10))
    for _ in range(20):
        target = teacher.net(data)
        with mx.autograd.record():
            loss = (second.net(first.net(data)) - target).square().mean()
        loss.backward()
        first.trainer.step(1)
        second.trainer.step(1)
    metrics = flushed(exporter)
    assert metrics.by("step_duration_seconds_count", "phase") == {"train": 20}
    assert metrics("samples_total", phase="train") == 160
    assert metrics("data_wait_seconds_total") is None


@in_child
def test_a_target_network_between_the_forward_pass_and_the_update():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx

    import workloads

    target, online = (workloads.GluonLoop(workloads.mlp(4)) for _ in range(2))
    data = mx.nd.ones((8, 10))
    for _ in range(3):
        for _ in range(10):
            with mx.autograd.record():
                guess = online.net(data)
            guess.backward(target.net(data))
            online.trainer.step(1)
        with mxnet_exporter.phase("test"):
            online.net(data)
    metrics = flushed(exporter)
    assert metrics.by("samples_total", "phase") == {"train": 240, "test": 24}


@pytest.mark.parametrize("mode", ["auto", "light"])
@pytest.mark.parametrize("told", [True, False])
@in_child
def test_each_step_of_an_uneven_loop(mode, told):
    exporter = mxnet_exporter.start(port=0, mode=mode, trace_budget=0, layers="off")
    import random

    import mxnet as mx

    import workloads

    loop, rng, made, seen = workloads.GluonLoop(workloads.mlp(4)), random.Random(0), [], []
    batches = {size: mx.nd.ones((size, 4)) for size in (3, 8)}
    builder = internals(exporter).loop.builder
    build = builder.build
    builder.build = lambda *arguments: seen.extend(steps := build(*arguments)) or steps
    for _ in range(1500):
        kind = rng.choices(["usual", "short", "two parts", "validation"], [60, 2, 2, 1])[0]
        if kind == "validation" and made:
            loop.net(batches[3]).wait_to_read()
            made.append(("validation", 3, "3×4"))
            continue
        sizes = {"short": [3], "two parts": [8, 3]}.get(kind, [8])
        with mx.autograd.record():
            losses = [loop.net(batches[size]).sum() for size in sizes]
        mx.autograd.backward(losses)
        loop.trainer.step(sum(sizes) if told else 1)
        mx.nd.waitall()
        made.append(("train", sum(sizes), ", ".join(f"{size}×4" for size in sizes)))
    exporter.flush()
    assert [(step.phase, step.samples, step.shape) for step in seen] == made
    assert [step.number for step in seen] == list(range(1, 1501))


@in_child
def test_the_collector_serves_in_an_applications_own_registry():
    from prometheus_client import CollectorRegistry, Counter, generate_latest

    registry, exporter = CollectorRegistry(auto_describe=True), mxnet_exporter.start(port=0)
    registry.register(exporter.collector)
    Counter("requests", "The application's own.", registry=registry).inc()
    dots(3)
    served = flushed(exporter)
    own = Metrics(generate_latest(registry).decode())
    assert own("operator_calls_total", operator="dot") == 3 and "requests_total 1.0" in own.text
    assert {sample.name for sample in served.samples} <= {sample.name for sample in own.samples}
    exporter.stop()
    assert b"mxnet_" not in generate_latest(registry)
    registry.unregister(exporter.collector)


@in_child
def test_explicit_steps_and_phases():
    exporter = mxnet_exporter.start(port=0)
    for _ in range(3):
        dots(1)
        mxnet_exporter.step(samples=sys.modules["numpy"].int64(64))
    with mxnet_exporter.phase('my "own"\nphase'):
        mxnet_exporter.step()
    metrics = flushed(exporter)
    assert metrics.by("step_duration_seconds_count", "phase") == {"train": 3, 'my "own"\nphase': 1}
    assert metrics.by("samples_total", "phase") == {"train": 192}


@pytest.mark.parametrize(("asked", "c_api"), [(True, True), (True, False), (False, False)])
@in_child
def test_c_api_and_user_ranges_when_asked_for(asked, c_api):
    exporter = mxnet_exporter.start(port=0, c_api=c_api, user_ranges=asked)
    import mxnet as mx

    domain = mx.profiler.Domain("data prep")
    task, counter = domain.new_task("decode"), domain.new_counter("queue", 123_456_789)
    for _ in range(3):
        task.start()
        time.sleep(0.01)
        task.stop()
        counter += 2
        domain.new_marker("epoch").mark()
    dots(4)
    metrics = flushed(exporter)
    if not asked:
        assert "mxnet_user_" not in metrics.text and "mxnet_c_api" not in metrics.text
        return
    assert metrics.by("user_range_calls_total", "name", domain="data prep") == {"decode": 3}
    assert metrics("user_range_seconds_total") >= 0.03
    assert metrics("user_value", name="queue") == 123_456_795
    assert metrics("user_marks_total", name="epoch") == 3
    assert metrics("c_api_calls_total", function="MXImperativeInvokeEx") == (5 if c_api else None)


@in_child
def test_bulked_segments_take_one_name():
    os.environ["MXNET_EXEC_BULK_EXEC_INFERENCE"] = "1"
    exporter = mxnet_exporter.start(port=0, mode="profiler", trace_budget=1)
    import mxnet as mx

    for depth in (2, 3, 4):
        symbol = mx.sym.var("x")
        for _ in range(depth):
            symbol = mx.sym.exp(symbol)
        symbol.simple_bind(mx.cpu(), x=(2,), grad_req="null").forward()
    metrics = flushed(exporter)
    assert metrics("operator_calls_total", operator="(bulked)") == 3
    assert metrics("operator_duration_seconds_count", operator="(bulked)") == 3
    assert "exp," not in metrics.text


@in_child
def test_process_and_workers():
    exporter = mxnet_exporter.start(port=0)
    import mxnet as mx
    import psutil

    loader = mx.gluon.data.DataLoader(mx.gluon.data.SimpleDataset(list(range(20000))), 10, num_workers=2)
    assert sum(1 for _ in loader) == 2000
    metrics = flushed(exporter)
    assert metrics("workers") == 2
    assert metrics("worker_cpu_seconds_total") > 0 and metrics("worker_resident_memory_bytes") > 1e6
    assert metrics("process_resident_memory_bytes") == pytest.approx(psutil.Process().memory_info().rss, rel=0.1)
    assert metrics("process_cpu_seconds_total") == pytest.approx(time.process_time(), rel=0.2)
    assert 0 < metrics("process_cpu_limit_cores") <= os.cpu_count()


@in_child
def test_light_mode_counts_every_call_and_omits_the_unknown():
    exporter = mxnet_exporter.start(port=0, mode="light", interval=0.1)
    import workloads

    step, steps, until = workloads.make("tiny_mlp"), 0, time.monotonic() + 1
    while time.monotonic() < until:
        step()
        steps += 1
    metrics = flushed(exporter)
    assert metrics("step_duration_seconds_count") == steps
    assert metrics("operator_duration_seconds_count", operator="FullyConnected") == 3 * steps
    assert metrics("layer_attributed_ratio") and "mxnet_memory_" not in metrics.text
    assert not get_json(f"{exporter.url}/trace.json")["traceEvents"]


@in_child
def test_metrics_come_within_seconds_without_a_flush():
    exporter = mxnet_exporter.start(port=0)
    dots(2)
    eventually(lambda: scrape(exporter.url)("operator_calls_total", operator="dot") == 2, 5)
