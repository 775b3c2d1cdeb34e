"""Training and the other sources go on, the fault shows, and it recovers."""

import ctypes
import logging
import os
import resource
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

import mxnet_exporter
from support.internals import held_up
from support.processes import eventually, in_child, need, run
from support.scrape import flushed, get_json, scrape
from support.servers import sidecar
from test_live_metrics import dots


def push_named(names):
    import mxnet as mx

    nothing, cpu = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p), (ctypes.c_int * 2)(1, 0)
    for name in names:
        mx.base._LIB.MXEnginePushSyncND(nothing, None, None, cpu, None, 0, None, 0, None, 0, name)


def limit_file_size(size):
    """Makes writes fail part-way, as on a full volume. Works for root too."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.parametrize("fault", ["full", "read-only", "vanished"])
@in_child
def test_a_broken_spool(fault):
    spool = Path("spool").absolute()
    with sidecar(spool) as server:
        exporter = mxnet_exporter.start(spool=spool, mode="full", interval=0.1)

        def counted(calls):
            exporter.flush()
            metrics = scrape(server.url)
            return metrics("operator_calls_total", operator="dot") == calls and metrics

        dots(100)
        eventually(lambda: counted(100))
        if fault == "full":
            limit_file_size(200)
        elif fault == "vanished":
            shutil.rmtree(spool.rename("gone"))  # in one step, since the job goes on writing
        elif os.getuid() == 0:
            os.seteuid(65534)
        else:
            run("chmod", "-R", "a-w", spool)
        for _ in range(3):
            dots(100)
            exporter.flush()
        limit_file_size(resource.RLIM_INFINITY)
        os.seteuid(os.getuid())
        if spool.exists():
            run("chmod", "-R", "u+w", spool)
        dots(100)
        eventually(lambda: counted(500))
        eventually(lambda: set(counted(500).by("exporter_source_up", "source").values()) == {1})
        metrics = counted(500)
        assert metrics("training_state", state="running") == 1
        assert spool.exists() == (fault != "vanished")


@in_child
def test_a_torn_fragment():
    exporter = mxnet_exporter.start(port=0, mode="profiler", trace_budget=1, interval=10)
    dots(1)
    time.sleep(0.5)
    exporter.flush()
    dots(1000)
    limit_file_size(30_050)
    torn = flushed(exporter)
    limit_file_size(resource.RLIM_INFINITY)
    assert torn("operator_calls_total", operator="dot") == 1001
    assert 1 < torn("operator_duration_seconds_count", operator="dot") < 1001
    assert torn("exporter_source_up", source="trace") == 0
    eventually(lambda: flushed(exporter)("exporter_source_up", source="trace") == 1)
    dots(10)
    seen = flushed(exporter)("operator_duration_seconds_count", operator="dot")
    assert seen == torn("operator_duration_seconds_count", operator="dot") + 10


@pytest.mark.parametrize("mode", ["full", "profiler"])
@in_child
def test_awkward_names(mode):
    exporter = mxnet_exporter.start(port=0, mode=mode, trace_budget=1)
    names = {
        b'say "hi"': 'say "hi"',
        b"bad\xff\xfe": "bad\ufffd\ufffd",
        b"back\\slash": "back\\slash",
        b"%d {x}": "%d {x}",
    }
    push_named(list(names) * 3)
    dots(2)
    metrics = flushed(exporter)
    for label in names.values():
        assert metrics("operator_calls_total", operator=label) == 3
        assert metrics("operator_duration_seconds_count", operator=label) == 3
    assert metrics("operator_duration_seconds_count", operator="dot") == 2
    run(need("promtool"), "check", "metrics", input=metrics.text)
    assert set(names.values()) < {event["name"] for event in get_json(f"{exporter.url}/trace.json")["traceEvents"]}


@in_child
def test_100_000_names_fold():
    exporter = mxnet_exporter.start(port=0, mode="full")
    push_named(b"name%d" % number for number in range(100_000))
    metrics = flushed(exporter)
    calls = metrics.by("operator_calls_total", "operator")
    assert len(calls) == 501 and sum(calls.values()) == 100_000
    assert calls["(other)"] == metrics("exporter_folded_calls_total") == 99_500
    assert len(metrics.find("operator_duration_seconds_count")) <= 502  # (other) with and without a device


BREAKABLE = {
    "steps": "job.recorder.Recorder.begin_work",
    "copies": "job.hooks.copies._reason_in",
    "process": "host.process.Process.read",
    "timer": "analysis.tape.gains.Gains.operators",
    "trace": "analysis.tape.ring.RingReader.latest",
    "profiler": "job.profiler.profiler.Profiler.drain",
    "layers": "analysis.layers.periods.Periods.add_steps",
    "detector": "analysis.detect.detector.Detector.add_steps",
    "timings": "analysis.tape.paces.Paces.read",
    "graph": "analysis.live.analysis.Analysis._add_graphs",
}


@pytest.mark.parametrize("source", BREAKABLE)
@in_child
def test_an_exception_in_a_source(source):
    said = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = said.append
    logging.getLogger("mxnet_exporter").addHandler(handler)
    exporter = mxnet_exporter.start(port=0, interval=0.05, mode="profiler" if source == "profiler" else "auto")
    import workloads

    step = workloads.make("tiny_mlp")

    def health(wanted, least_errors=0):
        """A source that tries again may be up for a moment, so all that is asked of it comes from one scrape."""
        for _ in range(10):
            assert step() > 0
        metrics = scrape(exporter.url)
        up, errors = (metrics(f"exporter_source_{name}", source=source) for name in ("up", "errors_total"))
        return up == wanted and errors >= least_errors and metrics

    with mock.patch(f"mxnet_exporter.{BREAKABLE[source]}", side_effect=RuntimeError("planted")):
        others = eventually(lambda: health(0, least_errors=2), 40).by("exporter_source_up", "source")
    assert [name for name, up in others.items() if not up] == [source]
    calls = eventually(lambda: health(1), 40)("operator_calls_total") or 0
    eventually(lambda: (health(1)("operator_calls_total") or 0) > calls)
    assert sum("planted" in record.getMessage() for record in said) == 1
    assert any(record.exc_info or 'File "' in record.getMessage() for record in said)


@pytest.mark.parametrize("mode", ["full", "profiler"])
@pytest.mark.parametrize("jump", [3600, -3600])
@in_child
def test_a_clock_that_jumps(movable_clock, jump, mode):
    exporter = mxnet_exporter.start(port=0, mode=mode, interval=0.1)
    import mxnet as mx

    began = time.monotonic()
    dots(40, size=1000)
    time.sleep(0.15)  # into one of those calls
    ctypes.c_long.in_dll(ctypes.CDLL(None), "clock_offset").value = jump
    mx.nd.waitall()
    mxnet_exporter.step()
    time.sleep(0.5)
    dots(5)
    metrics = flushed(exporter)
    assert metrics("operator_calls_total", operator="dot") == 45
    assert (metrics("exporter_untimed_calls_total") >= 1) == (mode == "profiler")  # the timer's clock cannot jump
    for name in ("operator_seconds_total", "operator_duration_seconds_sum", "exporter_window_age_seconds"):
        assert 0 <= metrics(name) < time.monotonic() - began
    assert metrics("step_duration_seconds_sum") < 60
    assert set(metrics.by("exporter_source_up", "source").values()) == {1}


@in_child
def test_fifty_scrapes_at_once_and_silent_clients():
    import threading

    exporter = mxnet_exporter.start(port=0)
    dots(3)
    exporter.flush()
    address = ("127.0.0.1", int(exporter.url.rsplit(":", 1)[1]))
    silent = [socket.create_connection(address) for _ in range(150)]
    with ThreadPoolExecutor(50) as pool:
        results = list(pool.map(scrape, [exporter.url] * 50))
    assert [metrics("operator_calls_total", operator="dot") for metrics in results] == [3] * 50
    assert results[-1]("exporter_source_dropped_total", source="http") >= 50
    eventually(lambda: threading.active_count() < 110)
    eventually(lambda: threading.active_count() < 10)
    assert all(client.recv(1) == b"" for client in silent)


@pytest.mark.parametrize("hybridize", [None, {}])
@in_child
def test_an_operators_error_waits_for_the_script(hybridize):
    exporter = mxnet_exporter.start(port=0, interval=0.05)
    import mxnet as mx

    import workloads

    loop = workloads.GluonLoop(workloads.mlp(4), hybridize)
    for _ in range(30):
        outputs = loop.net(mx.nd.random.normal(0, -1, (4, 4)))
        with pytest.raises(mx.MXNetError, match="scale"):
            outputs.wait_to_read()
        time.sleep(0.01)
    assert loop.net(mx.nd.ones((4, 4))).sum().asscalar() == pytest.approx(
        4 * loop.net(mx.nd.ones((1, 4))).sum().asscalar()
    )
    assert not scrape(exporter.url)("exporter_source_errors_total")


@pytest.mark.parametrize("hybridize", [None, {}])
@in_child
def test_sync_batch_norm_on_two_devices(hybridize):
    exporter = mxnet_exporter.start(port=0, interval=0.05)
    import mxnet as mx

    import workloads

    devices = [mx.cpu(0), mx.cpu(1)]
    net = workloads.sequential("net_", lambda: [mx.gluon.contrib.nn.SyncBatchNorm(3, num_devices=2)])
    net.initialize(ctx=devices)
    net.hybridize(hybridize is not None)
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd")
    for _ in range(30):
        with mx.autograd.record():
            losses = [net(mx.nd.ones((2, 3, 2, 2), device)).sum() for device in devices]
        mx.autograd.backward(losses)
        trainer.step(4)
        time.sleep(0.01)
    metrics = flushed(exporter)
    assert metrics("step_duration_seconds_count") == 30 and metrics("layer_seconds", layer="net_syncbatchnorm0")


@in_child
def test_a_stuck_sampler_does_not_let_the_queue_grow():
    import mxnet as mx

    from mxnet_exporter.job.profiler import profiler

    profiler._FORGOTTEN_SECONDS = 0
    exporter = mxnet_exporter.start(port=0, mode="profiler", trace_budget=1)
    dots(1)
    with held_up(exporter._recording, "_follow"):
        for _ in range(1000):
            dots(1)
            mxnet_exporter.step()
        mx.nd.waitall()
    calls = flushed(exporter)("operator_calls_total", operator="dot")
    dots(5)
    assert calls < 300 and flushed(exporter)("operator_calls_total", operator="dot") == calls + 5
