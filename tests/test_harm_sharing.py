"""Forks, the script's own use of the profiler, and contexts that the profiler cannot bear."""

import json
import os
import sys
import time
from pathlib import Path

import pytest

import mxnet_exporter
from support.processes import COMMAND, eventually, in_child, run, script
from support.scrape import flushed
from test_live_metrics import dots


class WorkerFacts:
    """A data set whose items say how the worker that made them fares."""

    def __len__(self):
        return 4

    def __getitem__(self, index):
        import mxnet as mx
        import numpy as np
        import psutil

        process = psutil.Process()
        dots(500)
        mx.nd.waitall()
        before = process.memory_info().rss
        for _ in range(10):
            dots(500)
            mx.nd.waitall()
        # A fork amid our reading of a trace inherits that descriptor, which does no harm.
        files = (file for file in process.open_files() if "mxnet-exporter-run" in file.path)
        ours = [file for file in files if file.mode != "r" or not file.path.endswith("fragment")]
        return np.array([process.memory_info().rss - before, len(process.net_connections("tcp")), len(ours)])


@pytest.mark.parametrize("mode", ["full", "profiler"])
@in_child
def test_forked_workers(mode):
    exporter = mxnet_exporter.start(port=0, mode=mode, interval=0.05)
    import mxnet as mx

    for _ in range(4):
        dots(2000)
        for facts in mx.gluon.data.DataLoader(WorkerFacts(), 1, num_workers=2, timeout=60):
            growth, sockets, files = facts.asnumpy()[0]
            assert growth < 3e6  # recording would add 10 MB
            assert sockets == files == 0
    metrics = flushed(exporter)
    assert metrics("operator_calls_total", operator="dot") == 8000
    assert metrics("operator_duration_seconds_count", operator="dot") == 8000 or mode == "profiler"


@in_child
def test_a_forked_child_that_exits_normally_leaves_the_parent_alone():
    exporter = mxnet_exporter.start(port=0, mode="full", interval=0.05)
    for _ in range(5):
        dots(200)
        pid = os.fork()
        if not pid:
            dots(50)
            sys.exit(0)
        assert os.waitpid(pid, 0)[1] == 0
    metrics = flushed(exporter)
    assert metrics("operator_duration_seconds_count", operator="dot") == 1000
    assert metrics("training_state", state="running") == 1
    assert not os.listdir()


def test_spawned_workers_start_no_exporter():
    text = """
        import multiprocessing, mxnet_exporter
        exporter = mxnet_exporter.start(port=0)
        def show(): print(bool(exporter.url))
        if __name__ == "__main__":
            worker = multiprocessing.get_context("spawn").Process(target=show)
            worker.start(); worker.join(); show()
        """
    assert run(sys.executable, script(text)).stdout.split() == ["False", "True"]


def calls_in(path, name):
    events = json.loads(Path(path).read_text())["traceEvents"]
    devices = {event["pid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    return [devices[event["pid"]] for event in events if event["ph"] == "B" and event["name"] == name]


@pytest.mark.parametrize("continuous", [True, False])
@pytest.mark.parametrize("started", ["before", "amid"])
@in_child
def test_the_profiler_is_handed_to_the_script_for_its_own_dump_and_table(continuous, started):
    exporter = started == "before" and mxnet_exporter.start(port=0, mode="profiler", trace_budget=1, interval=0.05)
    import mxnet as mx

    dots(11)
    mx.nd.waitall()
    mx.profiler.set_config(profile_all=True, aggregate_stats=True, filename="own.json", continuous_dump=continuous)
    mx.profiler.set_state("run")
    exporter = exporter or mxnet_exporter.start(port=0, mode="profiler", trace_budget=1, interval=0.05)
    dots(7)
    mxnet_exporter.step()
    during = flushed(exporter)
    mx.profiler.set_state("stop")
    mx.profiler.dump()
    assert during("exporter_source_up", source="profiler") == 0 and during("memory_used_bytes") is None
    assert during("step_duration_seconds_count") == 1
    eventually(lambda: flushed(exporter)("exporter_source_up", source="profiler") == 1)
    dots(5)
    after = flushed(exporter)
    assert json.loads(mx.profiler.dumps(format="json"))["Time"]["operator"]["dot"]["Count"] == 7
    assert "mxnet_exporter" not in mx.profiler.dumps()
    assert calls_in("own.json", "dot") == ["cpu/0"] * 7
    assert after("operator_calls_total", operator="dot") == (16 if started == "before" else 5)
    traced = (metrics("operator_duration_seconds_count", operator="dot", device="cpu/0") for metrics in (after, during))
    assert next(traced) - (next(traced) or 0) == 5


@pytest.mark.parametrize("started", ["before", "amid"])
@in_child
def test_with_the_timer_the_script_profiles_and_we_miss_nothing(started):
    exporter = started == "before" and mxnet_exporter.start(port=0)
    import mxnet as mx

    mx.profiler.set_config(profile_all=True, aggregate_stats=True, filename="own.json")
    mx.profiler.set_state("run")
    exporter = exporter or mxnet_exporter.start(port=0)
    dots(7)
    mxnet_exporter.step()
    during = flushed(exporter)
    mx.profiler.dump()
    assert during("operator_calls_total", operator="dot") == 7 and during("memory_used_bytes") is not None
    assert set(during.by("exporter_source_up", "source").values()) == {1}
    assert calls_in("own.json", "dot") == ["cpu/0"] * 7 and "mxnet_exporter" not in Path("own.json").read_text()


@pytest.mark.parametrize("mode", ["auto", "profiler"])
@pytest.mark.parametrize(
    "setup",
    [
        "mx.profiler.set_config(profile_imperative=True); mx.profiler.set_state('run')",
        "mx.profiler.set_state('run')",
        "mx.profiler.set_config(profile_imperative=True)",
    ],
)
def test_the_dump_at_exit_is_as_without_us(setup, mode):
    name = script(f"import mxnet as mx\n{setup}\nmx.nd.ones(2).exp().wait_to_read()")

    def dumped(*command):
        run(*command, name)
        calls = calls_in("profile.json", "exp") if os.path.exists("profile.json") else None
        Path("profile.json").unlink(missing_ok=True)
        return calls

    assert dumped(COMMAND, "run", "--port", "0", "--mode", mode) == dumped(sys.executable)


@in_child
def test_the_script_can_profile_after_stop():
    import mxnet as mx

    with mxnet_exporter.start(port=0, mode="profiler"):
        dots(2)
    mx.profiler.set_config(profile_all=True, filename="own.json")
    mx.profiler.set_state("run")
    dots(3)
    mx.nd.waitall()
    mx.profiler.dump()
    assert len(calls_in("own.json", "dot")) == 3


@pytest.mark.parametrize("mode", ["auto", "profiler"])
@pytest.mark.parametrize("context_first", [True, False])
@in_child
def test_a_cpu_past_the_cores(context_first, mode):
    import mxnet as mx

    context = context_first and mx.cpu(300)
    exporter = mxnet_exporter.start(port=0, interval=0.05, mode=mode)
    dots(100)
    context = context or mx.cpu(300)
    for _ in range(5):
        assert (mx.nd.ones(3, ctx=context) * 2).sum().asscalar() == 6
        mxnet_exporter.step()
        time.sleep(0.05)
    metrics = flushed(exporter)
    assert metrics("exporter_source_up", source="profiler") == (0 if mode == "profiler" else None)
    assert metrics("operator_duration_seconds_count", operator="sum", device="cpu/300") == (
        5 if mode == "auto" else None
    )
    assert metrics("step_duration_seconds_count") == 5
