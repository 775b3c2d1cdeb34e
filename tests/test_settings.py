from pathlib import Path

import pytest

from mxnet_exporter import InputError
from mxnet_exporter.host.limits import quota_cores
from mxnet_exporter.job import launcher
from mxnet_exporter.settings import load
from support.processes import COMMAND, ROOT, run

pytestmark = pytest.mark.fast


def from_file(content):
    Path("exporter.yml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load({"config": "exporter.yml"}, {})


def test_arguments_win_over_the_environment_and_that_over_the_file():
    Path("exporter.yml").write_text("port: 1\nhost: file\nmode: light\n")
    environ = {"MXNET_EXPORTER_CONFIG": "exporter.yml", "MXNET_EXPORTER_PORT": "2", "MXNET_EXPORTER_HOST": "env"}
    settings = load({"port": 0}, environ)
    assert (settings.port, settings.host, settings.mode) == (0, "env", "light")


def test_units():
    settings = load({"config": ROOT / "examples/exporter.yml", "spool_limit": "1 GiB", "interval": "250ms"}, {})
    assert (settings.max_overhead, settings.baseline_hold) == (0.02, 43200)
    assert (settings.spool_limit, settings.interval) == (2**30, 0.25)


@pytest.mark.parametrize(
    ("line", "allowance"),
    [
        ("", 0.01),
        ("max_overhead: 2 %", 0.02),
        ("max_overhead: 0.005", 0.005),
        ("max_overhead: off", None),
        ("mode: full", None),
        ("mode: light", 0.01),
    ],
)
def test_what_timing_a_gpu_may_cost(line, allowance):
    assert from_file(line).for_a_job()["allowance"] == allowance


CLEAN = "port: 9000\nlayers: off\nc_api: yes\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("# café\n" + CLEAN).encode("cp1252"),
        "---\n  port:\t9000  # a comment\n  layers: “off”\n  c-api:\u00a0True\n  rank:\n---\n",
    ],
)
def test_a_file_as_people_save_it(content):
    settings = from_file(content)
    assert (settings.port, settings.layers, settings.c_api, settings.rank) == (9000, "off", True, None)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("host: x\nprot: 1", ["line 2", "'prot'", "Did you mean 'port'"]),
        ("mode: ful", ["line 1", "mode", "Did you mean 'full'"]),
        ("max_overhead: 1", ["max_overhead", "0.1% to 50%"]),
        ("max_overhead: 0", ["max_overhead", "or off"]),
        ("port: 70000", ["port", "0 to 65535"]),
        ("interval: .nan", ["interval", "seconds"]),
        ("port: [1, 2]", ["one plain value"]),
        ("port: 1\nport: 2", ["line 2", "also on line 1"]),
        ("spool: false", ["Give a path"]),
        ("host: localhost:80", ["address alone"]),
        ("port=1", ["key: value"]),
        ("a: b: c", ["line 1", "not valid YAML"]),
        ("port: &a [*a]", ["nested"]),
        pytest.param("[" * 5000, ["YAML"], id="deep"),
        pytest.param("#" * 300_000, ["256 kB"], id="large"),
    ],
)
def test_mistakes_name_the_file_the_place_and_the_fix(content, words):
    with pytest.raises(InputError) as raised:
        from_file(content)
    assert all(word in str(raised.value) for word in ["exporter.yml", *words])


def test_other_origins_are_named():
    with pytest.raises(InputError, match=r"MXNET_EXPORTER_MODE.*'light'"):
        load({}, {"MXNET_EXPORTER_MODE": "lite"})
    with pytest.raises(InputError, match=r"start\(\).*'spool'"):
        load({"spol": "x"}, {})
    assert "Did you mean '--port'" in run(COMMAND, "run", "--prot", "1", "x.py", status=2).stderr
    assert "Did you mean 'report'" in run(COMMAND, "reprot", status=2).stderr
    assert "--port" in run(COMMAND, "sidecar", "--port", "http", status=2).stderr


@pytest.mark.parametrize("command", ["watch", "demo", "run", "sidecar", "report", "assets", "doctor"])
def test_every_command_has_its_help(command):
    assert run(COMMAND, command, "--help").stdout.startswith(f"usage: mxnet-exporter {command}")


def test_variables_that_kubernetes_injects_for_a_service_are_ignored(caplog):
    environ = {"MXNET_EXPORTER_PORT": "tcp://127.0.0.1:80", "MXNET_EXPORTER_SERVICE_PORT": "80"}
    assert load({}, environ).port == 10042 and not caplog.records


@pytest.mark.parametrize(
    ("environ", "rank", "local"),
    [
        ({}, None, 0),
        ({"OMPI_COMM_WORLD_RANK": "9", "OMPI_COMM_WORLD_LOCAL_RANK": "1", "JOB_COMPLETION_INDEX": "2"}, "9", 1),
        ({"HOROVOD_RANK": "3", "HOROVOD_LOCAL_RANK": "3"}, "3", 3),
        ({"DMLC_TASK_ID": "2", "DMLC_JOB_CLUSTER": "local"}, "2", 2),
        ({"JOB_COMPLETION_INDEX": "4", "RANK": ""}, "4", 0),
        ({"SM_HOSTS": '["algo-1","algo-2","algo-3"]', "SM_CURRENT_HOST": "algo-3"}, "2", 0),
        ({"SM_HOSTS": '["algo-1", "algo-2"]', "SM_CURRENT_HOST": "algo-2", "OMPI_COMM_WORLD_RANK": "5"}, "5", 0),
        ({"SM_HOSTS": '["algo-1"]', "SM_CURRENT_HOST": "algo-1"}, None, 0),
    ],
)
def test_ranks(environ, rank, local):
    assert (launcher.rank(environ), launcher.local_rank(environ)) == (rank, local)


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/pod/box", {"pod/cpu.max": "150000 100000", "pod/box/cpu.max": "max 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("4:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 0.5),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_container_limits(membership, files, cores):
    for name, text in {**files, "membership": membership}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    assert quota_cores("membership", Path()) == cores
