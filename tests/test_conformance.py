"""Other people's programs, from their packages: counted right, unchanged in their results, and put on their layers."""

import json
import os
import subprocess

import pytest

from support import servers
from support.processes import eventually, free_port, run, running
from support.programs import PROGRAMS, Watched

pytestmark = pytest.mark.slow


@pytest.fixture
def python(python_of, monkeypatch):
    for name, value in {"OMP_NUM_THREADS": "1", "MPLBACKEND": "Agg", "HOME": os.getcwd()}.items():
        monkeypatch.setenv(name, value)
    return python_of("conformance")


def outcome_in(output):
    return json.loads(output.splitlines()[-1])


@pytest.mark.alone  # a gap in which the sampler gets no core is rightly unknown
@pytest.mark.parametrize(
    "command", ["deepar", "bert", "bert parallel", "estimator", "bucketing", "seq2seq", "keras_cnn"]
)
def test_a_program(python, command, monkeypatch):
    monkeypatch.setenv("TIMES_AS_LONG", "4")  # a gap is unknown until its first sample, which can take a second
    name, *arguments = command.split()
    path = PROGRAMS / f"conformance/{name}.py"
    alone, job = outcome_in(run(python, path, *arguments).stdout), Watched(path, *arguments, python=python)
    share = job.metrics("layer_attributed_ratio")
    print(f"| {command} | {job.counts} | {share:.1%} | {job.profile['graph']['methods']} |")
    assert outcome_in(job.output) == alone
    assert job.counts == alone["counts"]
    assert share >= 0.98  # the benchmarks show over 0.99, but a stall can fall on a call that has no layer
    seconds, unknown = (job.metrics("step_part_seconds_total", **labels) or 0 for labels in ({}, {"part": "unknown"}))
    print(f"{unknown / seconds:.1%} unknown", [(one["code"], one["severity"]) for one in job.profile["diagnoses"]])
    assert seconds == pytest.approx(job.metrics("step_duration_seconds_sum"), rel=0.01) and unknown <= 0.05 * seconds
    assert {one["severity"] for one in job.profile["diagnoses"]} <= {"info"}
    assert job.metrics("exporter_baseline_resets_total") == 0 and not job.profile["live"]["standing"]


def test_deepar_under_run_as_prometheus_sees_it(python, stack):
    port = free_port()
    prometheus = stack.enter_context(servers.prometheus([port]))
    command = (python, "-m", "mxnet_exporter", "run", "--port", port, "--linger", "30")
    job = stack.enter_context(running(*command, PROGRAMS / "conformance/deepar.py", stdout=subprocess.PIPE))
    counts = outcome_in(job.stdout.read().decode())["counts"]
    eventually(lambda: prometheus.value('last_over_time(mxnet_training_state{state="finished"}[1m])'))

    def last(name, label):
        return {item["metric"][label]: float(item["value"][1]) for item in prometheus.query(name)}

    steps, samples = (
        last(f"last_over_time(mxnet_{name}[1m])", "phase") for name in ("step_duration_seconds_count", "samples_total")
    )
    assert (
        {phase: [steps[phase], samples[phase]] for phase in steps}
        == counts
        == {"train": [40, 640], "validation": [4, 64]}
    )
    layers = last("sum by (layer) (last_over_time(mxnet_layer_seconds[1m]))", "layer")
    assert all(name.startswith("deepartrainingnetwork0_") for name in layers)
    assert any("lstm" in name for name in layers)
    # Each scrape has its own slowest layers, so the limit holds at a moment, and not over the minute.
    assert prometheus.value("max_over_time(count(count by (layer) (mxnet_layer_seconds))[1m:100ms])") == 20
