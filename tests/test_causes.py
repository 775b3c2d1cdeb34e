"""Real faults in real programs, live or recorded: the verdict, and what it says has changed."""

import sys

import pytest

from mxnet_exporter.job.spool import runs_in
from mxnet_exporter.spool.tape_run import TapeRun
from support.processes import COMMAND, ROOT, eventually, run, script
from support.programs import Watched
from support.replays import moments
from support.scrape import scrape
from support.watching import watching

PROGRAMS = ROOT / "tests/programs"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def first_diagnosis(watch, is_complete, seconds=120):
    def found():
        alarms = [one for profile in watch.profiles() for one in profile["diagnoses"] if "pattern" in one["evidence"]]
        return alarms if any(map(is_complete, alarms)) else None

    [diagnosis] = eventually(found, seconds)
    return diagnosis


def first_recorded_verdict(name, is_complete):
    for moment in moments(name):
        verdicts = [one for one in moment.profile["diagnoses"] if "pattern" in one["evidence"]]
        if any(map(is_complete, verdicts)):
            [verdict] = verdicts
            return verdict
    raise AssertionError("there was none")


@pytest.mark.fast
def test_a_network_that_is_cast_to_float64():
    diagnosis = first_recorded_verdict("stays_slower", lambda one: one["evidence"]["causes"])
    assert "FullyConnected" in diagnosis["text"] or "dense" in diagnosis["text"]
    assert "changed from float32 to float64" in diagnosis["advice"]


@pytest.mark.fast
def test_a_batch_that_grows_with_every_epoch():
    diagnosis = first_recorded_verdict("slower_every_epoch", bool)
    assert (diagnosis["code"], diagnosis["severity"], diagnosis["where"]) == ("drift", "warning", "input")


@pytest.mark.slow
def test_two_updates_of_one_optimizer_do_not_share_a_baseline():
    job = Watched(PROGRAMS / "causes/dense_embedding.py", 12)
    assert job.metrics("exporter_detector_ready") == 1 and not job.profile["live"]["standing"]
    assert job.metrics("operator_slow_calls_total", operator="adam_update") <= 2  # a host's hiccup, of about 100 steps


@pytest.mark.slow
def test_a_loop_with_no_trainer_and_no_network_is_judged():
    loop = script("""
        import time, mxnet as mx
        for dtype, seconds in (("float32", 6), ("float64", 60)):
            images, weights = (mx.nd.ones(shape, dtype=dtype) for shape in ((8, 32, 32, 32), (32, 1, 5, 5)))
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                out = mx.nd.Convolution(images, weights, kernel=(5, 5), num_filter=32, num_group=32, no_bias=True)
                out.wait_to_read()
    """)
    with watching(sys.executable, loop, flags=["--slowdown-factor", "4"]) as watch:
        figures = first_diagnosis(watch, bool, 45)["evidence"]
    assert (figures["pattern"], figures["operator"], figures["step"]) == ("lasting", "Convolution", None)
    assert list(figures["causes"]) == ["dtype"]


def test_denormal_weights_are_seen_in_their_layer():
    """Some CPUs compute them at full speed, so this asks only what the layers were found to hold."""
    run(COMMAND, "run", "--spool", "spool", PROGRAMS / "causes/denormals.py", 0.001, 2)
    follower = TapeRun(runs_in("spool")[0])
    follower.read()
    nodes = follower.run.snapshot.graphs.latest().nodes
    shares = {node.layer: node.denormal_share for node in nodes if node.operator == "Convolution"}
    assert shares == {"conv0": 0, "conv1": 1, "conv2": 0} and {node.dtype for node in nodes} == {"float32"}


@pytest.mark.alone
def test_one_slow_gpu_of_four(gpu_python):
    with watching(gpu_python, PROGRAMS / "gpu/slow_gpu.py") as watch:
        diagnosis = first_diagnosis(watch, bool)
        metrics = scrape(watch.url)
    assert not metrics("operator_slow_calls_total", operator="_backward_Convolution")  # they were not taken for spikes
    figures = diagnosis["evidence"]
    assert (diagnosis["where"], figures["device"], figures["operator"]) == ("gpu/2", "gpu/2", None)
    assert figures["baseline_seconds"] * figures["ratio"] == pytest.approx(0.333, rel=0.3)
    assert (
        metrics("diagnosis_info", code=diagnosis["code"], where="gpu/2") == 1 and "float64" not in diagnosis["advice"]
    )


@pytest.mark.alone
def test_a_slow_gradient_that_shares_four_gpus_with_the_kvstore_has_its_true_figures(gpu_python):
    with watching(gpu_python, PROGRAMS / "gpu/slow_gpu.py", "cudnnConvolutionBackward") as watch:
        diagnosis = first_diagnosis(watch, bool)
    figures = diagnosis["evidence"]
    assert (figures["pattern"], figures["operator"]) == ("lasting", "_backward_Convolution")
    assert figures["ratio"] == pytest.approx(10, rel=0.15) and "with 5 other slow layers" in diagnosis["text"]
    assert figures["lost_seconds"] == pytest.approx(11 * 9 * 0.00148, rel=0.2)  # the first layer has one of two kernels
