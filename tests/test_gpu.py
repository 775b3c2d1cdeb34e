"""The real pynvml, on a fake driver library."""

import os
import time
from pathlib import Path
from unittest import mock

import pytest

import mxnet_exporter
from mxnet_exporter.host.nvml.mapping import visible_gpus
from support.processes import COMMAND, eventually, in_child, need, run, script
from support.scrape import flushed
from test_live_metrics import dots


def once(exporter, name, value, **labels):
    def check():
        metrics = flushed(exporter)
        return metrics(name, **labels) == value and metrics

    return eventually(check)


@pytest.mark.parametrize("fake_driver", ["-DNEW_DRIVER", "-DOLD_DRIVER"], indirect=True)
@in_child
def test_two_gpus(fake_driver):
    exporter = mxnet_exporter.start(port=0)
    once(exporter, "gpu_pcie_receive_bytes_per_second", 18e6)
    Path(fake_driver, "xid").touch()
    eventually(lambda: flushed(exporter)("gpu_xid_timestamp_seconds"))
    metrics = eventually(lambda: (seen := flushed(exporter))("gpu_observed_seconds_total", gpu="0") and seen)
    first = {"gpu": "0", "uuid": "GPU-aaaa", "device": "gpu/0"}
    for name, value in {
        "utilization_ratio": 0.9,
        "memory_used_bytes": 15.6e9,
        "memory_total_bytes": 16e9,
        "process_memory_bytes": 1.5e9,
        "power_watts": 215.5,
        "power_limit_watts": 300,
        "energy_joules_total": 7200.5,
        "temperature_celsius": 71,
        "sm_clock_hertz": 1410e6,
        "memory_clock_hertz": 877e6,
        "pcie_transmit_bytes_per_second": 2e6,
    }.items():
        assert metrics(f"gpu_{name}", **first) == value
    assert {reason for reason, on in metrics.by("gpu_throttled", "reason", **first).items() if on} == {
        "thermal",
        "power_cap",
    }
    assert metrics("gpu_throttled", gpu="1") == 0
    assert metrics.by("gpu_ecc_errors_total", "kind", **first) == {"corrected": 4, "uncorrected": 0}
    assert metrics("gpu_xid_timestamp_seconds", gpu="1", xid="79") == pytest.approx(time.time(), abs=10)
    assert metrics("gpu_busy_seconds_total", **first) / metrics("gpu_observed_seconds_total", **first) == pytest.approx(
        0.9
    )
    assert metrics("gpu_info", model='Fake "A" 16GB') == 2
    run(need("promtool"), "check", "metrics", input=metrics.text)
    Path(fake_driver, "idle").touch()
    assert once(exporter, "gpu_utilization_ratio", 0, gpu="1")("gpu_utilization_peak_ratio", gpu="1") == 0.2
    with mock.patch("mxnet_exporter.analysis.stats.snapshot.Snapshot.is_stale", True):
        left = {sample.name for sample in flushed(exporter).samples if sample.name.startswith("mxnet_gpu_")}
    assert left == {"mxnet_gpu_in_use", "mxnet_gpu_ecc_errors_total", "mxnet_gpu_xid_timestamp_seconds"}


@in_child
def test_mig_omits_what_it_cannot_know(fake_driver):
    Path(fake_driver, "mig").touch()
    os.environ["CUDA_VISIBLE_DEVICES"] = "MIG-1234"
    metrics = once(mxnet_exporter.start(port=0), "gpu_temperature_celsius", 71, gpu="1")
    assert metrics("gpu_up", gpu="1") == 1
    assert not any(metrics.find(f"gpu_{name}", gpu="1") for name in ("utilization_ratio", "busy_seconds_total"))
    assert "device" not in metrics.find("gpu_up", gpu="1")[0].labels
    assert (metrics("gpu_memory_total_bytes", gpu="1"), metrics("gpu_memory_used_bytes", gpu="1")) == (5e9, 1.5e9)


@in_child
def test_one_field_that_fails_is_only_left_out(fake_driver):
    Path(fake_driver, "power_unknown").touch()
    metrics = once(mxnet_exporter.start(port=0), "gpu_pcie_receive_bytes_per_second", 18e6)
    assert metrics.by("gpu_power_watts", "gpu") == {"0": 215.5}
    assert (metrics("gpu_up"), metrics("exporter_source_up", source="gpu")) == (2, 1)


@pytest.mark.parametrize("fault", ["lost", "hung", "all_unknown"])
@in_child
def test_a_failing_gpu_shows_and_recovers(fake_driver, fault):
    exporter = mxnet_exporter.start(port=0)
    once(exporter, "gpu_up", 2)
    Path(fake_driver, fault).touch()
    dots(4)
    metrics = once(exporter, "gpu_up", 0, gpu="1")
    assert metrics.by("gpu_utilization_ratio", "gpu") == {"0": 0.9}
    assert metrics("operator_calls_total", operator="dot") == 4
    once(exporter, "exporter_source_up", 0, source="gpu")
    Path(fake_driver, fault).unlink()
    assert once(exporter, "exporter_source_up", 1, source="gpu")("gpu_up") == 2


def test_a_hung_driver_does_not_hold_up_exit(fake_driver):
    (fake_driver / "hung").touch()
    run(COMMAND, "run", "--port", "0", script("import time; time.sleep(1)"), timeout=20)


def test_no_driver_is_one_line():
    if os.path.exists("/dev/nvidiactl"):
        pytest.skip("this machine has a driver")
    errors = run(COMMAND, "run", "--port", "0", script("import time; time.sleep(1.5)")).stderr
    assert errors.count("no GPU metrics: no NVIDIA driver") == 1


@pytest.mark.parametrize(
    ("visible", "order", "expected"),
    [
        (None, None, {0: None, 1: None, 2: None}),
        (None, "PCI_BUS_ID", {0: "gpu/0", 1: "gpu/1", 2: "gpu/2"}),
        ("2,0", "PCI_BUS_ID", {2: "gpu/0", 0: "gpu/1"}),
        ("2,0", None, {0: None, 1: None, 2: None}),
        ("GPU-cc, GPU-ab", None, {2: "gpu/0", 1: "gpu/1"}),
        ("GPU-a", None, {}),
        ("1,-1,0", "PCI_BUS_ID", {1: "gpu/0"}),
        ("", None, {}),
    ],
)
def test_mapping_is_claimed_only_when_certain(visible, order, expected):
    environ = {"CUDA_VISIBLE_DEVICES": visible, "CUDA_DEVICE_ORDER": order}
    assert visible_gpus(["GPU-aa", "GPU-ab", "GPU-cc"], {k: v for k, v in environ.items() if v is not None}) == expected


def test_a_single_gpu_needs_no_order():
    assert visible_gpus(["GPU-aa"], {}) == {0: "gpu/0"}
