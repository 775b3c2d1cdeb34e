"""Many ranks, short jobs and TLS."""

import base64
import os
import socket
import ssl
import subprocess
import sys
from pathlib import Path
from urllib.request import Request

import pytest

import mxnet_exporter
from mxnet_exporter.credentials import authorization, without_credentials
from support import servers
from support.processes import COMMAND, child_command, eventually, free_port, need, run, running, script
from support.scrape import Metrics, get
from support.watching import watched

pytestmark = pytest.mark.slow

HASHED_PASSWORD = "$2b$04$sGb5SvpbUPFrfhwtsPOdze6OkZZ2n/RuA6VOOolf0uKuBOR0q.yEu"  # s3cr/et@#1


def dist_sync_rank():
    """Rank 1 really does more: its convolution runs in float64."""
    mxnet_exporter.start()
    import mxnet as mx

    from mxnet_exporter.cli.demo_models import Images

    trainer, kvstore = mx.gluon.Trainer, mx.kv.create("dist_sync")
    mx.gluon.Trainer = lambda *arguments: trainer(*arguments, kvstore=kvstore)
    model = Images()
    if kvstore.rank == 1:
        model.plant_fault()
        Path("slow-task").write_text(os.environ["DMLC_TASK_ID"])
    for _ in model.train():
        pass


def consecutive_free_ports(count):
    while True:
        ports = range(first := free_port(), first + count)
        try:
            for port in ports:
                socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return ports


def cluster_of_three():
    return {
        **os.environ,
        "DMLC_PS_ROOT_URI": "127.0.0.1",
        "DMLC_NODE_HOST": "127.0.0.1",
        "DMLC_PS_ROOT_PORT": str(free_port()),
        "DMLC_NUM_SERVER": "1",
        "DMLC_NUM_WORKER": "3",
    }


@pytest.mark.alone
def test_the_straggler_alert_names_the_slow_rank_only(stack):
    ports = consecutive_free_ports(3)
    cluster = {**cluster_of_three(), "DMLC_JOB_CLUSTER": "local", "MXNET_EXPORTER_PORT": str(ports[0])}
    for role, task in (("scheduler", 0), ("server", 0), ("worker", 0), ("worker", 1), ("worker", 2)):
        stack.enter_context(
            running(*child_command(dist_sync_rank), env={**cluster, "DMLC_ROLE": role, "DMLC_TASK_ID": str(task)})
        )
    prometheus = stack.enter_context(servers.prometheus(ports, speed=12))

    def stragglers():
        alerts = (alert for rule in prometheus.rules() if rule["name"] == "MXNetStraggler" for alert in rule["alerts"])
        return [alert for alert in alerts if alert["state"] == "firing"]

    [alert] = eventually(stragglers, 150)
    port = ports[int(Path("slow-task").read_text())]
    assert (alert["labels"]["rank"], alert["labels"]["instance"]) == ("1", f"127.0.0.1:{port}")
    assert alert["annotations"]["summary"].endswith("Convolution")
    waits = {
        item["metric"]["rank"]: float(item["value"][1])
        for item in prometheus.query('kind:mxnet_seconds:per_step2m{kind="network"}')
    }
    assert waits["1"] < min(waits["0"], waits["2"])


WORKER = """
    import sys, time, mxnet as mx
    square = mx.nd.ones((8, 8))
    time.sleep(2.5)  # by now it is shown under its launcher's number
    kvstore = mx.kv.create("dist_sync")
    if sys.argv[1:]:
        import mxnet_exporter
        mxnet_exporter.start()
    for _ in range(100 + kvstore.rank):
        mx.nd.dot(square, square).wait_to_read()
    time.sleep(3)
    """


@pytest.mark.parametrize("way", ["one watch", "pushed", "started late", "with a rank of its own"])
def test_the_rank_is_the_kvstores(stack, way):
    """The scheduler sorts workers of one host by their ports, so these numbers are never the launcher's."""
    gateway, ports = stack.enter_context(servers.pushgateway()), consecutive_free_ports(3)
    cluster = {**cluster_of_three(), "MXNET_EXPORTER_PORT": "0", "MXNET_EXPORTER_PUSHGATEWAY": gateway}
    for role in ("scheduler", "server"):
        stack.enter_context(running(sys.executable, "-c", "import mxnet", env={**cluster, "DMLC_ROLE": role}))
    python, worker = f"{sys.executable} {script(WORKER)}", f"{COMMAND} run --push-interval 0.2"
    command = {
        "one watch": python,
        "pushed": f"{worker} train.py",
        "started late": f"{python} late",
        "with a rank of its own": f"{worker} --rank mine$task train.py",
    }[way]
    tasks = (f"task={task}; PORT={port} DMLC_TASK_ID=$task {command} &" for task, port in zip((1, 2, 0), ports))
    launcher = ("sh", "-c", f"{' '.join(tasks)} wait")
    run(*(COMMAND, "watch", "--") * (way == "one watch"), *launcher, env={**cluster, "DMLC_ROLE": "worker"})
    metrics = Metrics(get(f"http://{gateway}/metrics"))
    calls = metrics.by("operator_calls_total", "rank", operator="dot")
    assert calls == ({"mine1": 100, "mine2": 101, "mine0": 102} if "own" in way else {"0": 100, "1": 101, "2": 102})
    assert (metrics("training_state", state="finished"), metrics("training_state", state="running")) == (3, 0)
    if way == "one watch":
        assert metrics("exporter_former_rank_info", rank="2", former_rank="0") == 1


def test_a_job_that_starts_again_goes_on_from_the_counts_of_its_kvstores_ranks():
    """The launcher's numbers differ from the kvstore's, as above."""
    helpers = (f"DMLC_ROLE={role} {sys.executable} -c 'import mxnet' &" for role in ("scheduler", "server"))
    worker, helpers = f"DMLC_ROLE=worker {sys.executable} {script(WORKER)}", " ".join(helpers)

    def launch():
        tasks = zip((1, 2, 0), consecutive_free_ports(3))
        workers = " ".join(f"PORT={port} DMLC_TASK_ID={task} {worker} &" for task, port in tasks)
        return f"export DMLC_PS_ROOT_PORT={free_port()}; {helpers} {workers} wait"

    done = watched("sh", "-c", f"{launch()}; {launch()}", env=cluster_of_three())
    calls = {
        profile["live"]["rank"]: sum(one["calls"] for one in profile["operators"] if one["name"] == "dot")
        for profile in done.profiles
    }
    assert calls == {"0": 200, "1": 202, "2": 204}


def test_a_workers_next_process_goes_on_from_its_counts():
    job = f"{sys.executable} {script(SHORT_JOB)}"
    [profile] = watched("sh", "-c", f"{job}; {job}", env={**os.environ, "DMLC_ROLE": "worker"}).profiles
    assert [one["calls"] for one in profile["operators"] if one["name"] == "dot"] == [2000]


SHORT_JOB = """
    import time, mxnet as mx
    square = mx.nd.ones((8, 8))
    for _ in range(1000):
        mx.nd.dot(square, square).wait_to_read()
        time.sleep(0.002)
    """


def test_a_pushgateway_holds_the_exact_final_counts(stack):
    gateway = stack.enter_context(servers.pushgateway())
    for rank in (0, 1):
        run(
            COMMAND,
            "run",
            "--port",
            "0",
            "--rank",
            rank,
            "--pushgateway",
            gateway,
            "--push-interval",
            "0.5",
            "--push-job",
            "a/b",
            script(SHORT_JOB),
        )
    metrics = Metrics(get(f"http://{gateway}/metrics"))
    assert metrics.by("operator_calls_total", "rank", operator="dot", job="a/b") == {"0": 1000, "1": 1000}
    assert metrics("training_state", state="finished") == 2
    assert metrics("exporter_source_age_seconds", source="push") is not None  # there was a push before the last


@pytest.mark.parametrize("typed", ["s3cr%2Fet%40%231", "s3cr/et@#1", "wrong-s3cr"])
def test_a_gateway_with_a_password(stack, typed):
    Path("gateway.yml").write_text(f"basic_auth_users: {{trainer: '{HASHED_PASSWORD}'}}")
    header = {"Authorization": "Basic " + base64.b64encode(b"trainer:s3cr/et@#1").decode()}
    gateway = stack.enter_context(servers.pushgateway("--web.config.file=gateway.yml", headers=header))
    flags = ("--port", "0", "--pushgateway", f"http://trainer:{typed}@{gateway}", "--report", "report.html")
    said = run(COMMAND, "run", *flags, script(SHORT_JOB)).stderr
    pushed = Metrics(get(Request(f"http://{gateway}/metrics", headers=header)))("operator_calls_total", operator="dot")
    assert (pushed, "HTTP Error 401" in said) == ((None, True) if "wrong" in typed else (1000, False))
    assert "s3cr" not in said + Path("report.html").read_text()


@pytest.mark.parametrize("rest", ["127.0.0.1:port", "127.0.0.1:0", "", "[::1"])
def test_no_error_shows_a_password(rest):
    for command in (("sidecar", "--pushgateway", f"http://me:s3cr/et@{rest}"), ("report", f"http://me:s3cret@{rest}")):
        said = run(COMMAND, *command, status=2).stderr
        assert f"http://{rest}" in said and "s3cr" not in said


def test_an_at_sign_in_a_path_names_no_user():
    for address in ("http://gateway:9091/team@vision", "gateway/a:b@c"):
        assert (without_credentials(address), authorization(address)) == (address, {})


def test_a_gateway_that_never_answers_is_given_up_on(stack):
    silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    done = run(
        COMMAND,
        "run",
        "--port",
        "0",
        "--pushgateway",
        f"127.0.0.1:{silent.getsockname()[1]}",
        "--push-timeout",
        "1",
        script(SHORT_JOB),
    )
    assert done.stderr.count("'push' is off") == 1


@pytest.fixture
def certificates():
    for name in ("server", "client", "stranger"):
        subject = ("-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1")
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", f"{name}.key")
        run(need("openssl"), "req", "-x509", *key, *subject, "-out", f"{name}.crt")


def web_config(**keys):
    Path("web.yml").write_text("tls_server_config:\n" + "".join(f"  {key}: {value}\n" for key, value in keys.items()))
    return "web.yml"


def test_tls_and_client_certificates(stack, certificates):
    port = free_port()
    config = web_config(
        cert_file="server.crt",
        key_file="server.key",
        client_ca_file="client.crt",
        client_auth_type="RequireAndVerifyClientCert",
    )
    stack.enter_context(
        running(COMMAND, "run", "--port", port, "--web-config", config, script("input()"), stdin=subprocess.PIPE)
    )

    def fetch(client):
        context = ssl.create_default_context(cafile="server.crt")
        if client:
            context.load_cert_chain(f"{client}.crt", f"{client}.key")
        return get(f"https://127.0.0.1:{port}/metrics", context=context)

    stack.enter_context(eventually(lambda: socket.create_connection(("127.0.0.1", port))))  # and stays silent
    assert "mxnet_training_state" in fetch("client")
    for refused in (lambda: fetch(None), lambda: fetch("stranger"), lambda: get(f"http://127.0.0.1:{port}/metrics")):
        with pytest.raises(OSError):
            refused()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"cert_file": "server.crt"}, "'key_file' is missing"),
        ({"key_file": "server.key"}, "'cert_file' is missing"),
        ({"cert_file": "server.crt", "key_file": "client.key"}, "matches the certificate"),
        ({"cert_file": "server.crt", "key_file": "server.key", "client_ca_file": "client.crt"}, "checks nobody"),
        (
            {"cert_file": "server.crt", "key_file": "server.key", "client_auth_type": "RequireAndVerifyClientCert"},
            "'client_ca_file' is missing",
        ),
        ({"certfile": "server.crt"}, "Did you mean 'cert_file'"),
        ({}, "give 'tls_server_config:'"),
    ],
)
def test_half_given_tls_is_an_error(certificates, keys, words):
    errors = run(
        COMMAND, "sidecar", "--spool", "spool", "--port", "0", "--web-config", web_config(**keys), status=2
    ).stderr
    assert "web.yml, line" in errors and words in errors
