"""This process never imports MXNet: whatever does runs in a child, under a time limit."""

import os
import signal
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from support.api_server import start_api_server
from support.processes import ROOT, compiled, missing, need, run

# The same examples in every run, and no verdict that depends on the machine's speed.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("MXNET_", "DMLC_", "CUDA_")):
            monkeypatch.delenv(name)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("t")))  # short: a DataLoader puts sockets there
    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'tests'}{os.pathsep}{ROOT / 'benchmarks'}")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def api_server(stack, monkeypatch):
    start_api_server(stack, monkeypatch)


@pytest.fixture
def driver_faults(monkeypatch, tmp_path):
    """A child changes the fake driver's behaviour by making files here."""
    (tmp_path / "nvml").mkdir()
    monkeypatch.setenv("FAKE_NVML", str(tmp_path / "nvml"))
    return tmp_path / "nvml"


@pytest.fixture
def fake_driver(driver_faults, monkeypatch, tmp_path_factory, request):
    """Two GPUs, and no CUDA. An indirect parameter is a flag for the compiler."""
    library = compiled(tmp_path_factory, "standin/nvml.c", "libnvidia-ml.so.1", getattr(request, "param", "-O0"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library.parent))
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    return driver_faults


@pytest.fixture(scope="session")
def standin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standin")
    run(need(str(ROOT / ".venvs/gpu/bin/python")), ROOT / "tests/standin/build.py", folder)
    return folder


@pytest.fixture
def gpu_python(standin, python_of, driver_faults, monkeypatch):
    """MXNet's GPU build, on four stand-in GPUs."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(standin))
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join(map(str, (standin, ROOT / "tests/programs/gpu", os.environ["PYTHONPATH"])))
    )
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return python_of("gpu")


@pytest.fixture
def movable_clock(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", str(compiled(tmp_path_factory, "support/movable_clock.c", "clock.so")))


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
