"""Real faults in real programs, under `watch` at its defaults: the verdict, and what it says has changed."""

import json
import sys
from pathlib import Path

import pytest

from support.processes import COMMAND, ROOT, eventually, run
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


@pytest.mark.alone
def test_a_network_that_is_cast_to_float64(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Prescott")  # as on a CPU that OpenBLAS does not know; on others it is 2x
    with watching(sys.executable, PROGRAMS / "causes/stays_slower.py", 10, 200) as watch:
        diagnosis = first_diagnosis(watch, lambda one: one["evidence"]["causes"])
    assert "FullyConnected" in diagnosis["text"] or "dense" in diagnosis["text"]
    assert "changed from float32 to float64" in diagnosis["advice"]


@pytest.mark.alone
def test_a_batch_that_grows_with_every_epoch():
    with watching(sys.executable, PROGRAMS / "causes/slower_every_epoch.py", 200) as watch:
        diagnosis = first_diagnosis(watch, bool)
    assert (diagnosis["code"], diagnosis["severity"], diagnosis["where"]) == ("drift", "warning", "input")


def test_denormal_weights_are_seen_in_their_layer():
    """Some CPUs compute them at full speed, so this asks only what the layers were found to hold."""
    run(COMMAND, "run", "--spool", "spool", PROGRAMS / "causes/denormals.py", 0.001, 5)
    windows = (json.loads(path.read_text()) for path in sorted(Path("spool").glob("*/*.window")))
    nodes = [one["nodes"] for window in windows for one in window["graphs"]][-1]
    shares = {node["layer"]: node["denormal_share"] for node in nodes if node["operator"] == "Convolution"}
    assert shares == {"conv0": 0, "conv1": 1, "conv2": 0} and {node["dtype"] for node in nodes} == {"float32"}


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
