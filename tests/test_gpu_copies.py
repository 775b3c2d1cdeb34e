"""Bytes copied, against the ledger of the stand-in on which MXNet's real GPU build runs."""

import json

import pytest

from mxnet_exporter.analysis.detect.diagnoses import diagnosed
from mxnet_exporter.model.records import Copy
from mxnet_exporter.model.report import Profile
from support.processes import ROOT, run

PROGRAM = ROOT / "tests/programs/gpu/copies.py"


def measured(python, *scenarios):
    output = run(python, PROGRAM, json.dumps(scenarios)).stdout
    results = json.loads(output)
    for scenario, result in zip(scenarios, results):
        assert {way: size for way, size in result["ours"].items() if "gpu" in way} == result["true"], scenario
        result["reasons"] = {key: size for key, size in result["reasons"].items() if "gpu" in key}
        assert sum(result["reasons"].values()) == sum(result["true"].values()), scenario
    return results


@pytest.mark.parametrize("loop", ["with_gluon", "with_module"])
def test_training_on_one_gpu_and_on_four(gpu_python, loop):
    results = measured(gpu_python, *([loop, gpus, kvstore] for gpus in (1, 4) for kvstore in ("local", "device")))
    assert all(result["complete"] and result["reasons"]["cpu_to_gpu input"] > 2.6e6 for result in results)
    one, _, local, device = (result["reasons"] for result in results)
    parameters = 4 * (1025 * 1024 + 1025 * 256)
    assert not [key for key in one if "gradients" in key]
    assert local["gpu_to_cpu gradients"] == local["cpu_to_gpu gradients"] == 10 * 4 * parameters
    assert device["gpu_to_gpu gradients"] == 10 * 2 * 3 * parameters


def test_any_use_of_a_kvstore(gpu_python):
    results = measured(gpu_python, *(["by_hand", kind, seed] for kind in ("local", "device") for seed in range(6)))
    assert all(sum(result["true"].values()) > 1e7 for result in results)


def test_files_and_graphs(gpu_python):
    names = ("checkpoints", "parameter_files", "within", "split_blocks", "split_symbol", "odds_and_ends", "compressed")
    saved, parameters, within, blocks, symbol, _, compressed = measured(gpu_python, *([name] for name in names))
    assert saved["reasons"] == {"gpu_to_cpu checkpoint": 2e7, "cpu_to_gpu checkpoint": 3e7}
    assert parameters["reasons"]["gpu_to_cpu checkpoint"] == parameters["true"]["gpu_to_cpu"]
    assert within["true"] == {"within_gpu": 1e7}
    activation = 64 * 4096 * 4
    assert symbol["reasons"]["gpu_to_gpu graph"] == 10 * activation
    assert blocks["reasons"]["gpu_to_gpu graph"] == 10 * activation
    assert blocks["reasons"]["gpu_to_cpu results"] == 5 * activation
    assert symbol["complete"] == compressed["complete"] == 1


def test_gradients_given_to_an_executor(gpu_python):
    (result,) = json.loads(run(gpu_python, PROGRAM, json.dumps([["given_gradients"]])).stdout)
    size = 64 * 512 * 4
    assert result["true"] == {"cpu_to_gpu": size, "within_gpu": size}  # the second is an operator's own copy
    assert result["reasons"] == {"cpu_to_gpu graph": size, "within_gpu other": size}


@pytest.mark.fast
@pytest.mark.parametrize(
    ("reasons", "words"),
    [
        ({"gradients": 9, "results": 1}, "larger batch"),
        ({"gradients": 1, "results": 9}, "Call asnumpy() less often"),
        ({"checkpoint": 9}, "Save less often"),
    ],
)
def test_advice_follows_the_reason(reasons, words):
    copies = [Copy("gpu_to_cpu", 1, 2.0, 10, reasons), Copy("cpu_to_gpu", 1, 0.1, 99, {"input": 99})]
    [diagnosis] = diagnosed(Profile("job", copies=copies, seconds_by_kind={"copy": 2.1, "compute": 1})).diagnoses
    assert words in diagnosis.advice
    copies[0].reasons = {}
    [unexplained] = diagnosed(Profile("job", copies=copies, seconds_by_kind={"copy": 2.1, "compute": 1})).diagnoses
    assert not unexplained.advice


@pytest.mark.fast
@pytest.mark.parametrize("direction", ["gpu_to_cpu", "gpu_to_gpu", "cpu_to_cpu"])
def test_another_kvstore_is_advised_only_where_gradients_leave_the_gpus(direction):
    copies = [Copy(direction, 1, 2.0, 10, {"gradients": 10})]
    [diagnosis] = diagnosed(Profile("job", copies=copies, seconds_by_kind={"copy": 2, "compute": 1})).diagnoses
    assert ("kvstore" in diagnosis.advice) == (direction == "gpu_to_cpu")
