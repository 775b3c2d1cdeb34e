"""Loops as people write them. Each program's docstring gives its true values."""

import json
from pathlib import Path

import pytest

from support.processes import script
from support.programs import PROGRAMS, Watched


def watched(command, **settings):
    name, *arguments = command.split()
    return Watched(PROGRAMS / f"loops/{name}.py", *arguments, **settings)


COUNTS = {
    "accumulation": {"train": [20, 2560]},
    "two_contexts": {"train": [60, 1920], "validation": [30, 960]},
    "validation_in_record": {"train": [60, 1920], "validation": [30, 960]},
    "warm_up": {"train": [100, 3200]},
    "warm_up cold": {"train": [100, 3200]},
    "wrapper_block": {"train": [61, 1952], "validation": [30, 960]},
    "language_model imperative": {"train": [40, 320], "validation": [10, 40]},
    "language_model hybridized": {"train": [40, 320], "validation": [10, 40]},
    "language_model cell": {"train": [40, 320], "validation": [10, 40]},
    "module_gan": {"train": [50, 1600]},
}


@pytest.mark.parametrize("command", COUNTS)
def test_steps_and_samples(command):
    job = watched(command)
    assert job.counts == COUNTS[command]
    assert job.metrics("exporter_baseline_resets_total") == 0
    assert not any("step(" in line for line in job.log)


def test_a_gan():
    job = watched("gan")
    assert job.counts == {"train": [200, 6400]} and job.metrics("exporter_baseline_resets_total") == 0
    calls = {name: node["calls"] for name, node in job.layers.items() if node["operator"] == "FullyConnected"}
    assert calls == {"generator_dense0": 1, "generator_dense1": 1, "critic_dense0": 3, "critic_dense1": 3}
    assert calls.keys() <= job.metrics.by("layer_seconds", "layer", **{"pass": "forward"}).keys()
    assert job.metrics("exporter_detector_ready") == 1


@pytest.mark.parametrize("command", ["worker_threads", "worker_threads main"])
def test_two_contexts_share_their_layers(command):
    job = watched(command)
    assert job.counts == {"train": [200, 6400]}
    assert {name: node["calls"] for name, node in job.layers.items()} == dict.fromkeys(
        ("dense0", "dense0_relu", "dense1", "square0", "mean0"), 2
    )
    first = job.layers["dense0"]
    assert first["exact"] and first["backward_seconds"] and first["memory_bytes"]["parameters"] == 2 * 4 * 65 * 256


@pytest.mark.parametrize("kind", ["gradient", "weight", "dense"])
def test_sparse_layers(kind):
    job = watched(f"sparse_embedding {kind}")
    embedding = next(iter(job.layers.values()))
    assert job.counts == {"train": [200, 6400]} and len(job.layers) == 5 and embedding["forward_seconds"]
    assert ("gradients" in embedding["memory_bytes"]) == (kind == "dense")  # a sparse array's size is not known


@pytest.mark.parametrize("way", ["builtin", "prefetched", "cycled"])
def test_data_wait(way):
    metrics = watched(f"loaders {way}").metrics
    waited = metrics("data_wait_seconds_total", phase="train")
    # Fifty sleeps of 40 ms, of which a prefetcher hides what the loop spends elsewhere.
    assert (0 if way == "prefetched" else 2) <= waited <= metrics("step_duration_seconds_sum")
    assert waited > metrics("step_duration_seconds_sum") / 2


@pytest.mark.parametrize("way", ["method", "iterable", "wrapped"])
def test_data_wait_that_cannot_be_timed_is_sampled_and_says_so(way):
    job = watched(f"loaders {way}")
    assert job.metrics("data_wait_seconds_total") == pytest.approx(2, rel=0.15)
    assert any("Data wait is" in warning and "sampled" in warning for warning in job.profile["warnings"])


def test_a_custom_operator():
    job = watched("custom_operator", mode="full")
    computing = job.metrics.by("operator_calls_total", "operator", kind="compute")
    assert {name: calls for name, calls in computing.items() if "pause" in name} == {
        "pause": 100,
        "_backward_pause": 100,
    }
    assert not any("Wait" in name or "::" in name for name in computing)
    assert job.metrics("operator_duration_seconds_count", operator="pause") == 100
    assert job.metrics("operator_duration_seconds_bucket", operator="pause", le="0.01") == 0
    calls = [event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["name"] == "pause"]
    assert len(calls) == 100 and min(event["dur"] for event in calls) >= 20_000
    assert job.profile["operators"][0]["name"] == "pause" and job.layers["pause0"]["forward_seconds"] >= 0.02


@pytest.mark.parametrize("order", ["first", "second"])
@pytest.mark.slow
def test_an_input_that_grows(order):
    job = watched(f"second_input {order}")
    [verdict] = job.profile["live"]["standing"]
    assert verdict["pattern"] == "larger_input" and "16×2400×128" in verdict["shape"]
    assert "16×40×128" in verdict["usual_shape"] and "16×128" in verdict["usual_shape"]


@pytest.mark.slow
def test_buckets():
    job = watched("buckets 20")
    steps, ready = int(job.output.splitlines()[-1].split()[0]), job.metrics("exporter_detector_ready")
    assert job.counts == {"train": [steps, 16 * steps]}
    assert bool(ready) != any("detector is not ready" in warning for warning in job.profile["warnings"])
    assert (
        job.metrics("exporter_judged_calls_total") > 10_000 if ready else any("not ready" in line for line in job.log)
    )


@pytest.mark.parametrize("fixed", [False, True])
def test_a_loop_with_its_own_update_says_what_would_fix_it(fixed):
    text = f"""
        import mxnet as mx, mxnet_exporter
        net = mx.gluon.nn.Dense(1, in_units=4)
        net.initialize()
        for _ in range(100):
            with mx.autograd.record():
                loss = net(mx.nd.ones((8, 4))).square()
            loss.backward()
            for parameter in net.collect_params().values():
                parameter.data()[:] -= 0.001 * parameter.grad()
            loss.asnumpy()
            if {fixed}:
                mxnet_exporter.step(samples=8)
        """
    job = Watched(script(text), interval=0.05)
    assert job.counts == ({"train": [100, 800]} if fixed else {})
    for sentences in (job.log, job.profile["warnings"]):
        assert sum("mxnet_exporter.step(samples=" in sentence for sentence in sentences) == (not fixed)
