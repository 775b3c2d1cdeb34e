"""The pods' own commands, as local processes with a network between them."""

import os
import re
import shutil
import signal
import ssl
import sys
from pathlib import Path

import pytest

from support.cluster import Cluster, in_a_private_network
from support.manifests import built, of_kind, templated
from support.processes import COMMAND, ROOT, eventually, need, run, script
from support.scrape import Metrics, get, scrape

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group(__name__)]  # one worker makes its fixture

OURS, OLD, THEIRS = ROOT / ".venvs/test", ROOT / ".venvs/image-3.6", ROOT / ".venvs/image-3.8"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """For the Pythons of the images that lack the exporter, and no other."""
    need(str(OLD / "bin/python"))
    need(str(THEIRS / "bin/python"))
    folder = tmp_path_factory.mktemp("bundle")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    run(ROOT / "kubernetes/bundle/build", folder, "3.6", "3.8", env={**os.environ, "PATH": path}, timeout=600)
    return str(folder)


def cluster_of(items, bundle=None, server=THEIRS, **options):
    images = {"mxnet-exporter": OURS, "mxnet-trainer": OLD if bundle else OURS, "mxnet-server": server}
    return Cluster(items, images, {"/opt/bundle": bundle, "500": "2"}, **options)


def last_metrics(pod, read=scrape):
    """Kubernetes tells the sidecar to stop once the trainer has. It stays for one more scrape."""
    assert pod.processes["trainer"].wait(120) == 0 and len(list(pod.probes())) == 2
    sidecar, url = pod.processes["exporter"], f"http://{pod.address}:10042"
    sidecar.send_signal(signal.SIGTERM)
    metrics = eventually(lambda: (seen := read(url))("training_state", state="finished") and seen)
    eventually(lambda: sidecar.poll() == 0 or not read(url), 10)
    return metrics


def job_is_counted(folder, bundle):
    with cluster_of(built(folder), bundle) as cluster:
        cluster.start()
        metrics = last_metrics(cluster.pods[0])
    assert metrics("step_duration_seconds_count", rank="0") == 200 and not metrics("exporter_source_errors_total")
    assert metrics("operator_calls_total", operator="FullyConnected") and metrics("process_resident_memory_bytes")


def test_the_base_job():
    shutil.copy(ROOT / "examples/train.py", ".")
    in_a_private_network(job_is_counted, "base", None)


def test_an_image_that_lacks_the_exporter_is_watched_and_keeps_its_own_libraries(bundle):
    ending = """
        import importlib.util, sys
        print(sys.path, importlib.util.find_spec("psutil"), importlib.util.find_spec("mxnet_exporter"))
        """
    Path("train.py").write_text((ROOT / "examples/train.py").read_text() + Path(script(ending)).read_text())
    assert "No module" in run(THEIRS / "bin/python", "-c", "import mxnet_exporter", status=1).stderr
    alone = run(OLD / "bin/python", "train.py", "--epochs", "0", env={}).stdout
    in_a_private_network(job_is_counted, "examples/injected", bundle)
    assert Path("train-0-trainer.out").read_text().endswith(alone)


def test_an_image_with_no_python_that_fits_runs_its_command_all_the_same(bundle):
    command = (f"{bundle}/mxnet-exporter", "watch", "--spool", "spool", "--", "sh", "-c", 'echo "$0"; exit 3', "-- a b")
    done = run(*command, env={"PATH": f"{OURS}/bin:/bin"}, status=3)
    assert done.stdout == "-- a b\n" and "runs unwatched" in done.stderr and "python3.6" in done.stderr
    Path("python-train.sh").write_text('#!/bin/sh\necho "$@" >> runs\n')
    Path("python-train.sh").chmod(0o755)
    run(*command[:5], "./python-train.sh", "once", env={"PATH": f"{THEIRS}/bin:/bin"})
    assert Path("runs").read_text() == "once\n"
    job = (THEIRS / "bin/python", ROOT / "examples/train.py", "--epochs", "1")  # one that fits, but is not on the PATH
    run(*command[:5], *job, env={"PATH": "/bin"})
    assert "100 train steps" in run(COMMAND, "report", "spool").stdout


def workers_have_their_kvstores_ranks(bundle):
    arguments = ["--epochs", "2", "--kvstore", "dist_sync"]
    job = {"enabled": True, "workers": 2, "parameterServers": 2, "args": arguments}
    with cluster_of(templated(job=job) if bundle else built("examples/distributed"), bundle) as cluster:
        cluster.start()
        workers = [pod for pod in cluster.pods if "trainer" in pod.processes]
        for pod in workers:
            steps = last_metrics(pod).by("step_duration_seconds_count", "rank")
            [rank] = re.findall(r"kvstore (\d)", Path(f"{pod.name}-trainer.out").read_text())
            assert steps == {rank: 200}
        assert len(workers) == 2
        assert all(process.wait(30) == 0 for pod in cluster.pods for process in pod.processes.values())


@pytest.mark.parametrize("tool", ["kustomize", "helm"])
def test_a_distributed_job_with_each_role_on_a_network_of_its_own(tool, request):
    Path("train.py").write_text((ROOT / "examples/train.py").read_text() + 'print("kvstore", trainer._kvstore.rank)\n')
    in_a_private_network(workers_have_their_kvstores_ranks, tool == "helm" and request.getfixturevalue("bundle"))


def scheduler_fails_without_its_variable():
    items = [item for item in built("examples/distributed") if item["metadata"]["name"] in ("coordinator", "dist-sync")]
    del of_kind(items, "ConfigMap")[0]["data"]["DMLC_USE_KUBERNETES"]
    with cluster_of(items) as cluster:
        cluster.start()
        assert cluster.pods[0].processes["scheduler"].wait(60) != 0


def test_this_network_shows_what_a_scheduler_needs_in_a_cluster():
    shutil.copy(ROOT / "examples/train.py", ".")
    in_a_private_network(scheduler_fails_without_its_variable)


def tls_passes_the_probes_and_the_pod_monitor(bundle):
    tls = {"secretName": "certificate", "requireClientCertificate": True}
    serving = {"enabled": True, "replicas": 1}
    items = templated(job={"enabled": True, "args": ["--epochs", 2]}, serving=serving, exporter={"tls": tls})
    [endpoint] = of_kind(items, "PodMonitor")[0]["spec"]["podMetricsEndpoints"]
    config = endpoint["tlsConfig"]

    def file_of(key):
        return f"{key['name']}/{key['key']}"

    context = ssl.create_default_context(cafile=file_of(config["ca"]["secret"]))
    context.load_cert_chain(file_of(config["cert"]["secret"]), file_of(config["keySecret"]))
    wrap = context.wrap_socket
    context.wrap_socket = lambda connection, **_: wrap(connection, server_hostname=config["serverName"])

    def read(url):
        return Metrics(get(url.replace("http", endpoint["scheme"]) + "/metrics", context=context))

    with cluster_of(items, bundle, secrets={"certificate": "certificate"}) as cluster:
        cluster.start()
        for pod in cluster.pods:
            assert list(pod.probes()) and eventually(lambda pod=pod: read(f"http://{pod.address}:10042"))
            with pytest.raises(OSError):
                scrape(f"http://{pod.address}:10042")
        [job] = [pod for pod in cluster.pods if "trainer" in pod.processes]
        assert last_metrics(job, read)("step_duration_seconds_count") == 200


def test_tls_with_client_certificates(bundle):
    for path in ("examples/train.py", "examples/app.py"):
        shutil.copy(ROOT / path, ".")
    Path("certificate").mkdir()
    subject = ("-subj", "/CN=test", "-addext", "subjectAltName=DNS:mxnet-exporter")
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "tls.key")
    run(need("openssl"), "req", "-x509", *key, *subject, "-out", "tls.crt", cwd="certificate")
    shutil.copy("certificate/tls.crt", "certificate/ca.crt")
    in_a_private_network(tls_passes_the_probes_and_the_pod_monitor, bundle)


def server_is_counted(bundle, is_old):
    items = templated(serving={"enabled": True, "sidecar": True}) if is_old else built("examples/serving")
    with cluster_of(items, bundle, OLD if is_old else THEIRS) as cluster:
        cluster.start()
        assert len(cluster.pods) == 2
        for pod in cluster.pods:
            address, port = list(pod.probes())[-1]
            for _ in range(20):
                get(f"http://{address}:{port}")
            eventually(lambda address=address: scrape(f"http://{address}:10042")("inference_samples_total") == 20)
            pod.processes["server"].send_signal(signal.SIGTERM)
            assert pod.processes["server"].wait(60) == 0


@pytest.mark.parametrize("is_old", [False, True])
def test_the_serving_deployment(bundle, is_old):
    shutil.copy(ROOT / "examples/app.py", ".")
    in_a_private_network(server_is_counted, bundle, is_old)


def test_an_old_image_without_a_sidecar_runs_its_command_all_the_same(bundle):
    done = run(f"{bundle}/mxnet-exporter", "watch", "--", OLD / "bin/python", "-c", "print(7)")
    assert done.stdout == "7\n" and "runs unwatched: before Python 3.8" in done.stderr
