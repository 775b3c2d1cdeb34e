"""This process never imports MXNet: whatever does runs in a child, under a time limit."""

import os
import subprocess
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from support.processes import ROOT, missing, need

# The same examples in every run, and no verdict that depends on the machine's speed.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("MXNET_", "DMLC_", "CUDA_")):
            monkeypatch.delenv(name)
    for folder in ("work", "tmp"):
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'tests'}{os.pathsep}{ROOT / 'benchmarks'}")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def compiled(tmp_path_factory, source, name):
    library = tmp_path_factory.mktemp("library") / name
    subprocess.run(
        [need("gcc"), "-shared", "-fPIC", "-o", library, ROOT / "tests/support" / source, "-ldl"], check=True
    )
    return library


@pytest.fixture(scope="session")
def fake_driver_library(tmp_path_factory):
    return compiled(tmp_path_factory, "fake_nvml.c", "libnvidia-ml.so.1")


@pytest.fixture
def fake_driver(fake_driver_library, monkeypatch, tmp_path):
    """Two GPUs. Children change their behaviour by making files in $FAKE_NVML."""
    (tmp_path / "nvml").mkdir()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(fake_driver_library.parent))
    monkeypatch.setenv("FAKE_NVML", str(tmp_path / "nvml"))
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    return tmp_path / "nvml"


@pytest.fixture
def movable_clock(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", str(compiled(tmp_path_factory, "movable_clock.c", "clock.so")))


@pytest.fixture
def python_of(monkeypatch):
    """The Python of another environment under .venvs, which then runs this checkout."""
    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'exporter'}{os.pathsep}{os.environ['PYTHONPATH']}")
    return lambda name: need(str(ROOT / f".venvs/{name}/bin/python"))


@pytest.fixture
def samples():
    folder = ROOT.parent / "shared" / "samples"
    if not folder.is_dir():
        missing("the public sample profiles are not beside this checkout")
    return folder
