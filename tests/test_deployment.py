"""The chart, the Kustomize files and the Compose file."""

import json
import re
from pathlib import Path

import pytest
import yaml

import mxnet_exporter
from support import servers
from support.api_server import apply
from support.manifests import CHART, built, of_kind, templated
from support.processes import ROOT, eventually, free_port, need, run
from support.scrape import get_json

pytestmark = pytest.mark.slow

EVERYTHING = {
    "job": {"enabled": True, "workers": 2, "podSpec": {"nodeSelector": {"gpu": "yes"}}},
    "serving": {"enabled": True, "env": [{"name": "OMP_NUM_THREADS", "value": "1"}]},
    "exporter": {"tls": {"secretName": "certificate", "requireClientCertificate": True}},
}


def test_generated_files_are_current():
    need("helm")
    run(ROOT / "scripts/generate", "--check")


def test_compose_and_the_configurations_that_it_mounts():
    config = yaml.safe_load(run(need("docker-compose"), "-f", ROOT / "docker-compose.yml", "config").stdout)
    for service in config["services"].values():
        assert "build" in service or service["image"].split(":")[1].lstrip("v")[0].isdigit()
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert all(Path(volume["source"]).exists() for volume in service.get("volumes", ()))
    run(need("promtool"), "check", "config", ROOT / "prometheus/prometheus.yml")
    run(need("amtool"), "check-config", ROOT / "prometheus/alertmanager.yml")


def test_the_chart_passes_its_linter_and_has_our_version():
    Path("values.json").write_text(json.dumps(EVERYTHING))
    for flags in ((), ("--values", "values.json")):
        run(need("helm"), "lint", "--strict", CHART, *flags)
    chart, values = (yaml.safe_load((CHART / name).read_text()) for name in ("Chart.yaml", "values.yaml"))
    assert (
        chart["version"]
        == chart["appVersion"]
        == values["exporter"]["image"].split(":")[1]
        == mxnet_exporter.__version__
    )


def test_the_chart_has_the_shipped_rules_and_dashboards_under_the_labels_of_a_stock_stack():
    items = templated(thresholds={"data_wait_ratio": "0.5"}, monitoring={"runbookUrl": "https://wiki.example/r"})
    for item in of_kind(items, "PodMonitor", "PrometheusRule"):
        assert item["metadata"]["labels"] == {"release": "kube-prometheus-stack"}
    groups = []
    for path in sorted((ROOT / "prometheus/rules").iterdir(), reverse=True):
        text = path.read_text().replace("{{ $externalURL }}/user/mxnet-runbooks.html", "https://wiki.example/r")
        groups += yaml.safe_load(re.sub(r"(threshold:data_wait_ratio\s+expr: vector)\(0.3", r"\1(0.5", text))["groups"]
    assert of_kind(items, "PrometheusRule")[0]["spec"] == {"groups": groups}
    dashboards = [item for item in items if item["metadata"].get("labels") == {"grafana_dashboard": "1"}]
    assert {name: json.loads(text) for item in dashboards for name, text in item["data"].items()} == {
        path.name: json.loads(path.read_text()) for path in (ROOT / "grafana/dashboards").iterdir()
    }


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("thresholds.data_wait=0.5", "Use one of: copy_to_compute_ratio"),
        ("thresholds.stale_seconds=5m", "a time in seconds"),
        ("thresholds.data_wait_ratio=50", "is over 1"),
        ("monitoring.runbookUrl=wiki", "Begin with https://"),
        ("job.enabled=true,job.command=python train.py", "command"),
        ("job.command={python train.py}", "command"),
        ("job.imgae=trainer", "imgae"),
        ("job.image.tag=1", "image"),
        ("job.workers=two", "workers"),
        ("job.env[0].name=A,job.env[0].value=4", "value"),
        ("exporter.tls.requireClientCertificate=true", "without TLS"),
        ("job.enabled=true,job.args={--flag,false}", "Put it in quotes"),
    ],
)
def test_the_chart_refuses_wrong_values(setting, words):
    assert words in run(need("helm"), "template", CHART, "--set", setting, status=1).stderr


def test_a_commands_words_stay_as_they_were_written():
    words = ["--steps", 1000000, "--rate", "1.10", "on", "a: 'b' \"c\" <{{ d }}>", ""]
    [job] = of_kind(templated(job={"enabled": True, "args": words}), "Job")
    assert job["spec"]["template"]["spec"]["containers"][0]["args"] == list(map(str, words))


def test_the_pod_monitor_finds_the_pods_and_names_their_jobs(stack):
    items = templated(**EVERYTHING)
    monitor = of_kind(items, "PodMonitor")[0]["spec"]
    [selector], [endpoint], targets = monitor["selector"]["matchExpressions"], monitor["podMetricsEndpoints"], []
    for item in of_kind(items, "Job", "Deployment"):
        pod = item["spec"]["template"]
        containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
        ports = [port["name"] for container in containers for port in container.get("ports", ())]
        assert (pod["metadata"]["labels"][selector["key"]] in selector["values"]) == (endpoint["port"] in ports)
        if endpoint["port"] in ports:
            labels = {
                **pod["metadata"]["labels"],
                **({"batch.kubernetes.io/job-name": item["metadata"]["name"]} if item["kind"] == "Job" else {}),
            }
            labels = {"__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", key): value for key, value in labels.items()}
            targets.append(
                {"targets": [f"127.0.0.1:{free_port()}"], "labels": {**labels, "__meta_kubernetes_namespace": "ml"}}
            )
    relabel = [
        {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in one.items()} for one in endpoint["relabelings"]
    ]
    prometheus = stack.enter_context(servers.prometheus([], static_configs=targets, relabel_configs=relabel))
    found = eventually(lambda: get_json(f"{prometheus.url}/targets")["data"]["activeTargets"])
    assert {target["labels"]["training_job"] for target in found} == {"ml/mine-train", "ml/mine-serve"}


def test_a_real_api_server_accepts_the_chart_and_the_kustomize_files_as_restricted(api_server):
    folders = [path.parent for path in sorted((ROOT / "kubernetes").rglob("kustomization.yaml"))]
    assert len(folders) == 6
    for items in (*map(built, folders), templated(**EVERYTHING)):
        # The level is enforced on pods; on a Job it only warns.
        pods = [
            {"apiVersion": "v1", "kind": "Pod", "metadata": item["metadata"], "spec": item["spec"]["template"]["spec"]}
            for item in of_kind(items, "Job", "Deployment")
        ]
        apply(items + pods, "--dry-run=server")
    del pods[0]["spec"]["securityContext"]
    assert "violates PodSecurity" in apply(pods[:1], "--dry-run=server", status=1).stderr
    [rule] = of_kind(items, "PrometheusRule")
    rule["spec"]["groups"][0]["interval"] = "often"
    assert "spec.groups[0].interval" in apply([rule], "--dry-run=server", status=1).stderr
