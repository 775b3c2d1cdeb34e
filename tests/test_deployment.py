"""The dashboards, the Compose file and the Kubernetes manifests."""

import json
import os
import signal
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import yaml

from support.processes import ROOT, eventually, free_port, need, run, running
from support.scrape import get, scrape


def built(folder):
    return list(yaml.safe_load_all(run(need("kustomize"), "build", ROOT / "kubernetes" / folder).stdout))


@pytest.mark.parametrize(
    ("module", "folder"),
    [("grafana/generate", "grafana/dashboards"), ("kubernetes/generate_monitoring", "kubernetes/monitoring")],
)
def test_generated_files_are_current(module, folder):
    path = ROOT / module
    code = f"import json, {path.name}; print(json.dumps({path.name}.generate()))"
    for name, text in json.loads(run(sys.executable, "-c", code, cwd=path.parent).stdout).items():
        assert (ROOT / folder / name).read_text() == text, f"run: python {module}.py"


@pytest.mark.parametrize("name", ["overview", "operators", "devices", "fleet", "serving"])
def test_dashboards_are_described_and_keep_gpu_panels_folded(name):
    dashboard = json.loads((ROOT / f"grafana/dashboards/mxnet-{name}.json").read_text())
    for top in dashboard["panels"]:
        for panel in top.get("panels", [top]):
            assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
            assert top.get("collapsed") or not all("mxnet_gpu" in target["expr"] for target in panel["targets"])
    special = {"fleet": {"training_job"}, "serving": {"job", "instance", "rank", "model"}}
    wanted = special.get(name, {"job", "instance", "rank", "device", "operator"})
    assert {variable["name"] for variable in dashboard["templating"]["list"]} == {"datasource", *wanted}


def test_compose_and_the_configurations_that_it_mounts():
    config = yaml.safe_load(run(need("docker-compose"), "-f", ROOT / "docker-compose.yml", "config").stdout)
    for service in config["services"].values():
        assert "build" in service or service["image"].split(":")[1].lstrip("v")[0].isdigit()
        assert all(port["host_ip"] == "127.0.0.1" for port in service["ports"])
        assert all(Path(volume["source"]).exists() for volume in service.get("volumes", ()))
    run(need("promtool"), "check", "config", ROOT / "prometheus/prometheus.yml")
    run(need("amtool"), "check-config", ROOT / "prometheus/alertmanager.yml")


def test_the_operators_rule_holds_the_same_groups():
    [rule] = [item for item in built("monitoring") if item["kind"] == "PrometheusRule"]
    Path("rules.yml").write_text(yaml.safe_dump(rule["spec"]))
    shipped = sum(
        path.read_text().count("- alert:") + path.read_text().count("- record:")
        for path in (ROOT / "prometheus/rules").iterdir()
    )
    assert f"{shipped} rules found" in run(need("promtool"), "check", "rules", "rules.yml").stdout


def test_a_real_api_server_accepts_the_manifests_as_restricted(stack):
    etcd, peer, port = (free_port() for _ in range(3))
    quiet = {"stderr": subprocess.DEVNULL}
    client, peers = f"http://127.0.0.1:{etcd}", f"http://127.0.0.1:{peer}"
    addresses = (f"--listen-client-urls={client}", f"--advertise-client-urls={client}", f"--listen-peer-urls={peers}")
    stack.enter_context(
        running(
            need("etcd"),
            *addresses,
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            **quiet,
        )
    )
    run(need("openssl"), "genrsa", "-out", "accounts.key", "2048")
    Path("tokens.csv").write_text("token,admin,admin,system:masters\n")
    flags = {
        "etcd-servers": client,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "cert-dir": "certificates",
        "token-auth-file": "tokens.csv",
        "service-account-key-file": "accounts.key",
        "service-account-signing-key-file": "accounts.key",
        "service-account-issuer": "test",
        "disable-admission-plugins": "ServiceAccount",
    }
    stack.enter_context(
        running(need("kube-apiserver"), *(f"--{name}={value}" for name, value in flags.items()), **quiet)
    )
    url = f"https://127.0.0.1:{port}"
    ready = urllib.request.Request(f"{url}/readyz", headers={"Authorization": "Bearer token"})
    eventually(lambda: get(ready, context=ssl.create_default_context(cafile="certificates/apiserver.crt")), 90)

    def apply(items, *more, **options):
        kubectl = (
            need("kubectl"),
            "--server",
            url,
            "--token=token",
            "--certificate-authority=certificates/apiserver.crt",
            "--cache-dir=cache",
        )
        return run(
            *kubectl,
            "apply",
            "-n",
            "training",
            "--warnings-as-errors",
            *more,
            "-f",
            "-",
            input=yaml.safe_dump_all(items),
            **options,
        )

    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "training", "labels": labels}}])
    for folder in ("base", "examples/annotations", "examples/distributed", "monitoring"):
        items = [item for item in built(folder) if "coreos" not in item["apiVersion"]]
        # The level is enforced on pods; on a Job it only warns.
        pods = [
            {"apiVersion": "v1", "kind": "Pod", "metadata": item["metadata"], "spec": item["spec"]["template"]["spec"]}
            for item in items
            if item["kind"] == "Job"
        ]
        apply(items + pods, "--dry-run=server")
        for pod in pods:
            del pod["spec"]["securityContext"]
            assert "violates PodSecurity" in apply([pod], "--dry-run=server", status=1).stderr


@pytest.mark.parametrize("folder", ["base", "examples/distributed"])
def test_the_manifests_own_commands_work(stack, folder):
    """Only what a cluster would supply is replaced: the volume, the addresses, and the length of the job."""
    items = built(folder)
    local = {
        "coordinator-0.coordinator": "127.0.0.1",
        "9000": str(free_port()),
        "0.0.0.0": "127.0.0.1",
        "500": "2",
        "train.py": str(ROOT / "examples/train.py"),
    }
    config_maps = {item["metadata"]["name"]: item["data"] for item in items if item["kind"] == "ConfigMap"}
    finite, sidecars = [], []
    for job in (item for item in items if item["kind"] == "Job"):
        pod = job["spec"]["template"]["spec"]
        for index in range(job["spec"].get("completions", 1)):
            local["/spool"], port = f"{job['metadata']['name']}-{index}", free_port()
            for container in pod.get("initContainers", []) + pod["containers"]:
                variables = {
                    key: value
                    for source in container.get("envFrom", ())
                    for key, value in config_maps[source["configMapRef"]["name"]].items()
                }
                variables.update((variable["name"], variable["value"]) for variable in container.get("env", ()))
                environment = {**os.environ, **{key: local.get(value, value) for key, value in variables.items()}}
                environment.update(
                    PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}",
                    MXNET_EXPORTER_PORT=str(port),
                    DMLC_NODE_HOST="127.0.0.1",
                )
                if job["spec"].get("completionMode") == "Indexed":
                    environment["JOB_COMPLETION_INDEX"] = str(index)
                command = [local.get(word, word) for word in container["command"] + container.get("args", [])]
                process = stack.enter_context(running(*command, env=environment))
                if container.get("restartPolicy") == "Always":
                    sidecars.append((process, f"http://127.0.0.1:{port}", container, str(index)))
                else:
                    finite.append(process)
    assert [process.wait(90) for process in finite] == [0] * len(finite)
    assert len(sidecars) == (1 if folder == "base" else 2)
    for process, url, container, rank in sidecars:
        assert get(url + container["livenessProbe"]["httpGet"]["path"])
        process.send_signal(signal.SIGTERM)
        metrics = eventually(lambda url=url: (seen := scrape(url))("training_state", state="finished") and seen)
        assert metrics("step_duration_seconds_count", rank=rank) == 200
        eventually(lambda url=url, process=process: process.poll() == 0 or not scrape(url), 10)
