"""MXNet's real GPU build, on the stand-in: layers, running out of memory, and which GPUs are the job's."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from support import servers
from support.processes import ROOT, eventually, free_port, run, running, script
from support.scrape import get_json, scrape
from support.watching import graph_on_gpus, watched, watching

pytestmark = pytest.mark.slow

PROGRAMS = ROOT / "tests/programs/gpu"


def uuid_of(card):
    return "GPU-" + "........-....-....-....-............".replace(".", "abcd"[card])


@pytest.mark.parametrize("words", ["resnet", "resnet amp", "lstm", "lstm module"])
@pytest.mark.alone
def test_fused_layers_have_their_time(gpu_python, words):
    graph, _ = graph_on_gpus(gpu_python, *words.split())
    assert graph["attributed_share"] >= 0.99
    groups = [node for node in graph["nodes"] if node["fused"]]
    assert {node["operator"] for node in groups} == {"_FusedOp"}
    members = [name for node in groups for name in node["fused"]]
    assert len({*members, *(node["layer"] for node in graph["nodes"])}) == len(members) + len(graph["nodes"])
    if words == "resnet":
        assert len(groups) == 16  # a block's sum and its ReLU
    if "lstm" in words:
        assert all(node["exact"] and node["forward_seconds"] and node["backward_seconds"] for node in groups)
        times = [{re.search(r"_t(\d+)_", name)[1] for name in node["fused"]} for node in groups]
        assert times == [{str(time)} for time in range(20)]


def test_twin_kernels_are_told_apart_and_so_are_devices(gpu_python):
    graph, metrics = graph_on_gpus(gpu_python, "gated", "two")
    groups = [node for node in graph["nodes"] if node["fused"]]
    assert [(node["inputs"], len(node["fused"])) for node in groups] == [(["a"], 2), (["b"], 2), (["c"], 5)]
    for node in groups:
        shares = node["by_device"]
        assert shares.keys() == {"gpu/0", "gpu/1"} and node["exact"]
        assert sum(share["backward_seconds"] for share in shares.values()) == pytest.approx(node["backward_seconds"])
    parameters = metrics.by("layer_device_memory_bytes", "device", layer="a", kind="parameters")
    assert parameters == dict.fromkeys(("gpu/0", "gpu/1"), 4 * 1025 * 1024)
    assert metrics.by("layer_device_seconds", "device", layer="c").keys() == {"gpu/0", "gpu/1"}


@pytest.mark.alone
def test_a_slow_gpu_shows_in_its_layers(gpu_python):
    program = script(
        """
        import networks, standin
        step = networks.make_step("gated", "two")
        standin.slow(500, gpu=1, kernel="FusedKernel")
        while True: step()
        """
    )
    with watching(gpu_python, program) as watch:
        nodes = eventually(lambda: watch.profiles() and get_json(f"{watch.url}/graph.json")["nodes"], 90)
    fast, slow = (
        sum(node["by_device"][device]["backward_seconds"] for node in nodes if node["fused"])
        for device in ("gpu/0", "gpu/1")
    )
    assert slow > 2 * fast


def test_a_fused_gradient_whose_first_output_is_unused(gpu_python):
    program = script(
        """
        import mxnet as mx, standin
        net, loss, x = mx.gluon.nn.Dense(64), mx.gluon.loss.L2Loss(), mx.nd.ones((64, 64), mx.gpu())
        net.initialize(ctx=mx.gpu()), loss.hybridize(), standin.slow(1000, kernel="FusedKernel")
        trainer = mx.gluon.Trainer(net.collect_params(), "sgd")
        while True:
            with mx.autograd.record():
                losses = loss(net(x), x)
            losses.backward(), trainer.step(1), losses.asnumpy()
        """
    )
    with watching(gpu_python, program) as watch:
        nodes = eventually(lambda: watch.profiles() and get_json(f"{watch.url}/graph.json")["nodes"], 90)
    [group] = [node for node in nodes if node["fused"]]
    assert group["exact"] and group["backward_seconds"] > 0.002


@pytest.mark.parametrize("before", ["pass", "mx.nd.ones(1, mx.gpu(0)).wait_to_read()"])
def test_a_gpu_that_others_have_filled(gpu_python, monkeypatch, before):
    monkeypatch.setenv("STANDIN_OTHERS_MB", "15900")
    program = script(f"import mxnet as mx\n{before}\nmx.nd.ones((10_000, 10_000), mx.gpu(1)).wait_to_read()")
    [profile] = watched(gpu_python, program, status=1).profiles
    assert profile["diagnoses"][0]["where"] == "gpu/1" and "Other processes" in profile["diagnoses"][0]["advice"]


@pytest.mark.parametrize("words", ["", "caught two", "asked two"])
def test_out_of_memory(gpu_python, monkeypatch, words):
    monkeypatch.setenv("STANDIN_OTHERS_MB", "100")
    program = PROGRAMS / "out_of_memory.py"
    done = watched(gpu_python, program, *words.split(), status=int("caught" not in words))
    [diagnosis] = [one for one in done.profiles[0]["diagnoses"] if one["code"] == "out_of_memory"]
    evidence = diagnosis["evidence"]
    assert diagnosis["where"] == "gpu/1" and diagnosis["text"] in done.stderr
    assert evidence["is_device_certain"] == (words != "caught two")
    assert evidence["requested_bytes"] == (4e9 if "asked" in words else None)
    # The GPU's memory and the process's are two readings, and the engine may allocate between them.
    assert (evidence["total_bytes"], evidence["other_processes_bytes"]) == (2e9, pytest.approx(1e8, rel=0.5))
    assert next(iter(evidence["largest_layers"])) == "dense1"
    if "asked" not in words:
        assert 1.5e9 < evidence["arrays_bytes"] < int(done.stdout) * 1.001


def test_out_of_memory_while_a_window_is_being_read(gpu_python, monkeypatch):
    monkeypatch.setenv("STANDIN_MEMORY_MB", "2000")
    program = script(
        """
        import contextlib, mxnet as mx, mxnet_exporter
        from mxnet_exporter.host.readings import Host
        exporter, read = mxnet_exporter.start(port=0, report="report.json"), Host.read
        mx.nd.ones(1, mx.gpu()), exporter.flush()
        def fail_and_read(*arguments):
            Host.read = read
            with contextlib.suppress(mx.MXNetError):
                mx.nd.empty(250_000_000, mx.gpu()), mx.nd.empty(500_000_000, mx.gpu())
            return read(*arguments)
        Host.read = fail_and_read
        exporter.flush(), exporter.flush()
        """
    )
    run(gpu_python, program)
    [profile] = json.loads(Path("report.json").read_text())["profiles"]
    assert profile["diagnoses"][0]["evidence"]["arrays_bytes"] == pytest.approx(1e9, rel=0.01)


def test_out_of_memory_at_the_first_call(gpu_python, monkeypatch):
    monkeypatch.setenv("STANDIN_MEMORY_MB", "2000")
    done = watched(gpu_python, "-c", "import mxnet as mx; mx.nd.empty((2000, 1000, 1000), mx.gpu(1))", status=1)
    diagnosis, end = done.profiles[0]["diagnoses"]
    assert (diagnosis["code"], diagnosis["where"], end["code"]) == ("out_of_memory", "gpu/1", "crash")
    assert diagnosis["evidence"]["requested_bytes"] == 8e9


def test_running_out_of_memory_is_an_alert(stack, gpu_python):
    watch = stack.enter_context(
        watching(gpu_python, PROGRAMS / "out_of_memory.py", "caught", "stay", stdin=subprocess.PIPE)
    )
    prometheus = stack.enter_context(servers.prometheus([watch.port], speed=10))
    [alert] = eventually(
        lambda: [alert for rule in prometheus.rules() if "OutOfMemory" in rule["name"] for alert in rule["alerts"]], 90
    )
    assert alert["annotations"]["summary"] == "Out of memory on gpu/1 (rank 0 of training)"


def test_two_gpus_under_watch_fill_every_panel_and_match_the_ledger(stack, gpu_python, driver_faults):
    watch = stack.enter_context(watching(gpu_python, PROGRAMS / "two_gpus.py", stdin=subprocess.PIPE))
    prometheus = stack.enter_context(servers.prometheus([watch.port], speed=20))
    servers.wait_for_answers(prometheus, servers.dashboard_queries(20, "mxnet-devices.json"), 120)
    (driver_faults / "xid").touch()  # on a card that is not the job's
    Path("stop").touch()
    ledger = eventually(lambda: json.loads(Path("ledger.json").read_text()))

    def by(label, query):
        return {one["metric"][label]: float(one["value"][1]) for one in prometheus.query(query)}

    eventually(lambda: by("direction", 'mxnet_copy_bytes_total{direction=~".*gpu.*"}') == ledger["bytes"])
    held = {f"gpu/{gpu}": ledger["used_bytes"][gpu] for gpu in (0, 1)}
    eventually(lambda: by("device", "mxnet_gpu_process_memory_bytes") == held)
    assert by("device", "mxnet_gpu_memory_used_bytes") == held
    arrays = by("device", "mxnet_memory_peak_bytes")
    assert arrays["gpu/1"] == pytest.approx(ledger["peak_bytes"][1], rel=0.02)
    # CUDA counts the cards backward, and no variable says so.
    named = {one["metric"]["device"]: one["metric"]["uuid"] for one in prometheus.query("mxnet_gpu_in_use == 1")}
    assert named == {"gpu/0": uuid_of(3), "gpu/1": uuid_of(2)}
    assert by("gpu", "mxnet_gpu_up") == {"2": 1, "3": 1} and not prometheus.query("mxnet_gpu_xid_timestamp_seconds")
    assert ledger["contexts"] == [1, 1, 0, 0]
    assert ledger["later_polls"][:2] == [0, 0] and min(ledger["later_polls"][2:4]) > 0


def test_a_job_in_a_container_owns_only_the_gpu_that_it_uses(stack, gpu_python, driver_faults, monkeypatch):
    (driver_faults / "container").touch()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,2,0")
    text = """
        import mxnet as mx, standin, sys
        input()
        mx.nd.ones(1, mx.gpu(1)).wait_to_read()
        input()
        print(standin.ledger()["contexts"], flush=True)
        """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    port = free_port()
    command = (gpu_python, "-m", "mxnet_exporter", "run", "--port", port, script(text))
    prometheus = stack.enter_context(servers.prometheus([port], speed=20))
    with running(*command, **pipes) as job:

        def in_use():
            return scrape(f"http://127.0.0.1:{port}").by("gpu_in_use", "uuid")

        eventually(lambda: in_use() == dict.fromkeys(map(uuid_of, range(4)), 0), 60)
        eventually(lambda: len(prometheus.query("gpu:mxnet:unused")) == 4, 30)
        job.stdin.write(b"\n")
        eventually(lambda: in_use() == {uuid_of(1): 1}, 60)
        (driver_faults / "xid").touch()
        (driver_faults / "lost").touch()
        eventually(lambda: scrape(f"http://127.0.0.1:{port}")("gpu_up", device="gpu/1") == 0)
        assert eventually(lambda: scrape(f"http://127.0.0.1:{port}")("gpu_xid_timestamp_seconds", xid="79"))
        job.stdin.write(b"\n")
        assert job.stdout.readline() == b"[0, 1, 0]\n"
