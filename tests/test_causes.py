"""Real faults in real programs, live or recorded: the verdict, and what it says has changed."""

import pytest

from mxnet_exporter.job.spool import runs_in
from mxnet_exporter.spool.tape_run import TapeRun
from support.processes import COMMAND, ROOT, eventually, run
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
        lasting = [one for one in alarms if one["evidence"]["pattern"] != "intermittent"]  # a host's stalls are real
        return lasting if any(map(is_complete, lasting)) else None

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
    figures = diagnosis["evidence"]
    assert (diagnosis["where"], figures["device"], figures["operator"]) == ("gpu/2", "gpu/2", None)
    assert figures["baseline_seconds"] * figures["ratio"] == pytest.approx(0.333, rel=0.3)
    assert (
        metrics("diagnosis_info", code=diagnosis["code"], where="gpu/2") == 1 and "float64" not in diagnosis["advice"]
    )
