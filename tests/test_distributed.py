"""Many ranks, short jobs and TLS."""

import os
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

import mxnet_exporter
from support import servers
from support.processes import COMMAND, child_command, eventually, free_port, need, run, running, script
from support.scrape import Metrics, get


def dist_sync_rank():
    """Rank 1 really does more: its convolution runs in float64."""
    mxnet_exporter.start()
    import mxnet as mx

    from mxnet_exporter.cli.demo_models import Images

    trainer = mx.gluon.Trainer
    mx.gluon.Trainer = lambda *arguments: trainer(*arguments, kvstore="dist_sync")
    model = Images()
    if os.environ["DMLC_TASK_ID"] == "1":
        model.plant_fault()
    for _ in model.train():
        pass


def consecutive_free_ports(count):
    while True:
        ports = range(first := free_port(), first + count)
        try:
            for port in ports:
                socket.create_server(("127.0.0.1", port)).close()
        except (OSError, OverflowError):
            continue
        return ports


def test_the_straggler_alert_names_the_slow_rank_only(stack):
    ports = consecutive_free_ports(3)
    cluster = {
        **os.environ,
        "DMLC_PS_ROOT_URI": "127.0.0.1",
        "DMLC_NODE_HOST": "127.0.0.1",
        "DMLC_PS_ROOT_PORT": str(free_port()),
        "DMLC_NUM_SERVER": "1",
        "DMLC_NUM_WORKER": "3",
        "DMLC_JOB_CLUSTER": "local",
        "MXNET_EXPORTER_PORT": str(ports[0]),
    }
    for role, task in (("scheduler", 0), ("server", 0), ("worker", 0), ("worker", 1), ("worker", 2)):
        stack.enter_context(
            running(*child_command(dist_sync_rank), env={**cluster, "DMLC_ROLE": role, "DMLC_TASK_ID": str(task)})
        )
    prometheus = stack.enter_context(servers.prometheus(ports, speed=12))

    def stragglers():
        alerts = (alert for rule in prometheus.rules() if rule["name"] == "MXNetStraggler" for alert in rule["alerts"])
        return [alert for alert in alerts if alert["state"] == "firing"]

    [alert] = eventually(stragglers, 150)
    assert (alert["labels"]["rank"], alert["labels"]["instance"]) == ("1", f"127.0.0.1:{ports[1]}")
    assert alert["annotations"]["summary"].endswith("Convolution")
    waits = {
        item["metric"]["rank"]: float(item["value"][1])
        for item in prometheus.query('kind:mxnet_seconds:per_step2m{kind="network"}')
    }
    assert waits["1"] < min(waits["0"], waits["2"])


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
