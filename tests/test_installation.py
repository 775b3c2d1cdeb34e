"""Clean installs, other MXNet versions, and `doctor`."""

import os
import re
import shutil
import socket
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

import test_layers
from support.processes import COMMAND, ROOT, child_command, copy_of_the_checkout, need, run, script

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("form", ["wheel", "git", "zip"])
def test_a_clean_install_watches_a_job_and_writes_the_assets(form, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.setenv("CC", "/bin/false")
    source, uv = copy_of_the_checkout("source"), Path(sys.executable).with_name("uv")
    if form == "wheel":
        run(uv, "build", "--python", sys.executable, "-o", "dist", source, timeout=600)  # by way of an sdist
        requirement = next(Path("dist").absolute().glob("*-py3-none-manylinux2014_x86_64.whl")).as_uri()
    else:
        author = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        archive = Path("main.zip").absolute()
        for command in (("init",), ("add", "."), (*author, "commit", "-m", "test")):
            run(need("git"), *command, cwd=source)
        run("git", "archive", "--prefix=main/", "-o", archive, "HEAD", cwd=source)
        requirement = f"git+{source.as_uri()}" if form == "git" else archive.as_uri()
    run(uv, "venv", "--python", sys.executable, "venv")
    run(uv, "pip", "install", "--python", "venv", f"mxnet-exporter @ {requirement}", timeout=600)
    command = "venv/bin/mxnet-exporter"
    assert "pip install mxnet" in run(command, "demo", "--port", "0", status=2).stderr
    assert "dot" in run(command, "report", ROOT / "tests/data/spool-1").stdout
    run(uv, "pip", "install", "--python", "venv", f"mxnet-exporter[mxnet] @ {requirement}", timeout=600)
    shutil.rmtree(source)
    job = ("venv/bin/python", ROOT / "examples/train.py", "--epochs", "2")
    assert "200 steps" in run(command, "watch", "--port", "0", "--report", "job.html", "--", *job).stderr
    assert "FullyConnected" in Path("job.html").read_text()
    assert "Live page" in run(command, "demo", "--port", "0", "--seconds", "2").stdout
    assert "from the timer" in run(command, "doctor", "--port", "0").stdout
    [library] = Path("venv").glob("lib/*/site-packages/mxnet_exporter/job/*.so")
    needed = re.findall(r"GLIBC_2\.(\d+)", run(need("readelf"), "--version-info", library).stdout)
    assert 0 < max(map(int, needed)) <= 17
    run(command, "assets", "out")
    for shipped, written in (("prometheus/rules", "out/prometheus"), ("grafana/dashboards", "out/grafana")):
        assert {p.name: p.read_text() for p in Path(written).iterdir()} == {
            p.name: p.read_text() for p in (ROOT / shipped).iterdir()
        }


def test_where_the_timer_cannot_be_built_the_install_still_works():
    source, uv = copy_of_the_checkout("source"), Path(sys.executable).with_name("uv")
    (source / "exporter/mxnet_exporter/job/c/patch.c").write_text("#error")
    run(uv, "build", "--wheel", "--python", sys.executable, "-o", "dist", source, timeout=600)
    names = ZipFile(next(Path("dist").glob("*.whl"))).namelist()
    assert "mxnet_exporter/job/timer/timer.py" in names and not [name for name in names if name.endswith(".so")]


SMOKE = """
    import sys, time, mxnet_exporter
    from support.scrape import flushed
    exporter = mxnet_exporter.start(port=0, mode="full", interval=0.1)
    import mxnet as mx
    arrays = mx.nd if mx.__version__.startswith("1") else mx.np
    for hybridize in (False, True):
        net = mx.gluon.nn.HybridSequential()
        net.add(*(mx.gluon.nn.Dense(8, in_units=8) for _ in range(3)))
        net.initialize()
        net.hybridize(hybridize)
        trainer = mx.gluon.Trainer(net.collect_params(), "sgd")
        for data in mx.gluon.data.DataLoader(mx.gluon.data.SimpleDataset(arrays.ones((120, 8)).asnumpy()), 4):
            with mx.autograd.record():
                loss = net(data).sum()
            loss.backward()
            trainer.step(4)
            time.sleep(0.02)
    metrics = flushed(exporter)
    for name in ("operator_calls_total", "operator_duration_seconds_count"):
        assert metrics(name, operator="FullyConnected") == 180, metrics
    assert metrics("samples_total", phase="train") == 240 and metrics("memory_peak_bytes", device="cpu/0")
    assert metrics("exporter_judged_calls_total") and not metrics("exporter_source_errors_total")
    assert bool(metrics("layer_attributed_ratio")) == (arrays is mx.nd)
    mx.profiler.set_config(profile_all=True, aggregate_stats=True)
    mx.profiler.set_state("run")
    net(data).wait_to_read()
    mx.profiler.set_state("stop")  # or MXNet 2 may hang at exit, with or without us
    mx.profiler.dump()
    assert "FullyConnected" in mx.profiler.dumps()
    print(mx.__version__, *sys.version_info[:2])
    """


@pytest.mark.parametrize("version", ["1.6.0", "2.0.0b1"])
def test_other_versions_on_python_3_8(version, python_of):
    python = python_of(f"mxnet-{version}")
    assert run(python, script(SMOKE)).stdout.split() == [version.replace("b", "beta"), "3", "8"]
    assert "FullyConnected" in run(python, "-m", "mxnet_exporter", "report", "profile.json").stdout


@pytest.mark.parametrize("mode", ["imperative", "hybridized", "static", "module"])
@pytest.mark.parametrize("version", ["1.6.0", "1.7.0.post2", "1.8.0.post0"])
def test_layers_on_older_versions(mode, version, python_of):
    run(*child_command(test_layers.test_the_graph_its_times_and_its_memory, mode, python=python_of(f"mxnet-{version}")))


def test_doctor_on_a_sound_machine(fake_driver):
    output = run(COMMAND, "doctor", "--port", "0").stdout
    assert "an operator call reached /metrics" in output and "NVML shows 2 GPUs" in output


def test_doctor_explains_the_numpy_crash_and_a_taken_port(monkeypatch):
    # NumPy 1.24 dropped the name that MXNet needs.
    script("import numpy\ndel numpy.__getattr__", "sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", os.getcwd())
    with socket.create_server(("127.0.0.1", 0)) as taken:
        output = run(COMMAND, "doctor", "--port", taken.getsockname()[1], status=1).stdout
    assert "pip install 'numpy<1.24'" in output and "Address already in use" in output
