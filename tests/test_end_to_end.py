"""Real training, real Prometheus, real Alertmanager."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

import pytest

import mxnet_exporter
from mxnet_exporter.model.kinds import family_of
from support import servers
from support.processes import COMMAND, ROOT, child_command, eventually, free_port, running
from support.scrape import get, get_json, scrape


def train_and_keep_mxnets_tables(port):
    import mxnet as mx

    from mxnet_exporter.job.profiler.profiler import Profiler

    tables, read = [], Profiler.table
    Profiler.table = lambda *arguments, **named: tables.append(read(*arguments, **named)) or tables[-1]
    exporter = mxnet_exporter.start(port=port, mode="profiler", trace_budget=1)
    import workloads

    step = workloads.steady(workloads.mlp(512, 512), (256, 512))
    for _ in range(200):
        step()
    mx.nd.waitall()
    exporter.flush()
    rows = re.findall(r"^FullyConnected +(\d+) +([\d.]+)", b"".join(tables).decode(), re.MULTILINE)
    print(json.dumps([sum(int(calls) for calls, _ in rows), sum(float(time) for _, time in rows) / 1000]), flush=True)
    sys.stdin.read()


def test_with_the_profiler_as_the_source_the_counters_equal_its_table(stack):
    port = free_port()
    prometheus = stack.enter_context(servers.prometheus([port]))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    job = stack.enter_context(running(*child_command(train_and_keep_mxnets_tables, port), **pipes))
    calls, seconds = json.loads(job.stdout.readline())

    def value(name):
        return prometheus.value(f'mxnet_operator_{name}{{operator="FullyConnected"}}')

    assert scrape(f"http://127.0.0.1:{port}")("operator_calls_total", operator="FullyConnected") == calls
    eventually(lambda: value("calls_total") == 600, 30)
    assert calls == 600 >= value("duration_seconds_count") > 0
    assert value("seconds_total") == pytest.approx(seconds, rel=1e-3)


def rnn_that_spikes_on_the_same_input(port):
    """Every few epochs the network runs its LSTM over 15 times the length. Its input does not change."""
    mxnet_exporter.start(port=port)
    import itertools

    import mxnet as mx

    import workloads

    class Spiking(workloads.Recurrent):
        repeats = 1

        def hybrid_forward(self, F, tokens):
            states = self.lstm(self.embed(F.tile(tokens, reps=(1, self.repeats))))
            return self.out(mx.nd.slice_axis(states, axis=1, begin=0, end=1))

    loop, data = workloads.GluonLoop(Spiking(128)), workloads.batch((16, 20), tokens=True)
    loop.net.out.weight.shape = (10, 128)
    for step in itertools.count(1):
        loop.net.repeats = 1 if step % 300 else 15
        loop.train(*data)


@pytest.mark.parametrize(
    ("fault", "alert", "receiver", "operator", "words"),
    [
        (
            "convolution",
            "MXNetOperatorSlow",
            "page",
            "Convolution",
            "in layer stage1_depthwise0 on cpu/0, input 16×16×32×32",
        ),
        ("rnn", "MXNetOperatorLargerInput", "information", "RNN", "input 16×300 instead of 16×20"),
        ("same input", "MXNetOperatorSpiking", "page", "RNN", "now and then"),
    ],
)
@pytest.mark.alone
def test_a_real_slowdown_reaches_alertmanager_by_name(stack, fault, alert, receiver, operator, words):
    port = free_port()
    alertmanager = stack.enter_context(servers.alertmanager())
    pod = {"namespace": "vision", "pod": "train-x7"}
    stack.enter_context(servers.prometheus([port], speed=10, alertmanager=alertmanager, labels=pod))
    demo = (COMMAND, "demo", "--port", port, "--fault", fault, "--fault-after", "8")
    command = child_command(rnn_that_spikes_on_the_same_input, port) if fault == "same input" else demo
    with open("out", "w") as output:
        stack.enter_context(running(*command, stdout=output))

    def alerts():
        return get_json(f"http://{alertmanager}/api/v2/alerts")

    eventually(lambda: any(item["labels"]["alertname"] == alert for item in alerts()), 240)
    [item] = [item for item in alerts() if item["labels"]["severity"] != "info" or "operator" in item["labels"]]
    named = item["labels"]["operator"]  # on some CPUs float64 slows only the gradient that much
    assert (family_of(named), item["receivers"]) == (operator, [{"name": receiver}])
    assert words in item["annotations"]["summary"]

    def notified():
        return [line for line in Path("notifications").read_text().split("\n")[:-1] if alert in line]

    sent = json.loads(eventually(notified, 30)[0])
    assert sent.items() >= {"receiver": receiver, "operator": named, **pod}.items()
    page, _, entry = sent["runbook_url"].partition("#")
    assert f'<h2 id="{entry}">{alert}</h2>' in get(page)
    if fault != "same input":
        assert "Caught" in Path("out").read_text()
    if fault == "rnn":
        listed = get_json(f"http://127.0.0.1:{port}/report.json")["profiles"][0]["anomalies"]
        steps = [one["step"] for one in reversed(listed) if one["pattern"] == "larger_input"]
        assert len(steps) > 1 and steps == list(range(steps[0], steps[-1] + 1, 150))
    if fault == "convolution":
        url = f"http://127.0.0.1:{port}"
        [anomaly] = [
            item for item in get_json(f"{url}/report.json")["profiles"][0]["anomalies"] if item["pattern"] == "lasting"
        ]

        def advice():
            [verdict] = get_json(f"{url}/report.json")["profiles"][0]["live"]["standing"]
            return verdict["causes"] and verdict["advice"]

        events = get_json(f"{url}/trace.json?anomaly={anomaly['trace']}")["traceEvents"]
        durations = defaultdict(list)
        for event in events:
            if event["name"] == named and "args" in event:
                durations[event["args"]["layer"]].append(event["dur"] / 1e6)
        typical = {layer: median(each) for layer, each in durations.items()}  # a stall can make any one call longest
        assert max(typical, key=typical.get) == anomaly["layer"] == "stage1_depthwise0"
        assert typical["stage1_depthwise0"] > 5 * anomaly["baseline_seconds"]
        assert "from float32 to float64" in eventually(advice, 30)
        get(f"{url}/baseline", data=b"")
        assert "mxnet_operator_slowdown_ratio" not in get(f"{url}/metrics")


def distributed_and_leaking(port, rank):
    """With its peer it gives every metric a value: it has a kvstore, a leak, and a slow operator or a slow step."""
    mxnet_exporter.start(port=port, rank=rank, interval=0.25)
    import time

    import mxnet as mx

    from mxnet_exporter.cli.demo_models import Images
    from test_harm_faults import push_named

    model, kept, began, pause = Images(), [], time.monotonic(), 0
    for steps, _ in enumerate(model.train(), 1):
        # This build has no GPU: an empty operation stands in for its copies, and one for the kvstore.
        push_named([b"CopyCPU2GPU", b"KVStoreDistDefaultPush"])
        while len(kept) < 3 * (time.monotonic() - began):
            kept.append(mx.nd.ones(1_000_000))
        if rank == "1" and time.monotonic() - began > 8:
            model.plant_fault()
        if rank == "0" and time.monotonic() - began > 20:
            pause = pause or 15 * 20 / steps
            time.sleep(pause)


def server_that_slows(port):
    mxnet_exporter.start(port=port, rank="server", interval=0.25)
    import runpy
    import socket
    import time

    predict, began = runpy.run_path(str(ROOT / "tests/programs/serving/app.py"))["predict"], time.monotonic()
    with socket.create_server(("127.0.0.1", 0)):
        while predict(4):
            time.sleep(0.015)
            if time.monotonic() - began > 20:
                Path("slow").touch()


def on_the_profiler(port):
    """Only this source has a budget for traces."""
    mxnet_exporter.start(port=port, rank="profiled", mode="profiler")
    import time

    import mxnet as mx

    while mx.nd.ones(1).asscalar():
        time.sleep(0.1)


@pytest.mark.alone
def test_every_query_of_every_panel_and_rule_returns_data(stack, fake_driver):
    *ports, server, profiled = (free_port() for _ in range(4))
    (fake_driver / "xid").touch()
    # This build cannot put arrays on a GPU, so its memory is relabelled as the fake one's.
    as_gpu = {"source_labels": ["__name__", "device"], "regex": "mxnet_memory_peak_bytes;cpu/0"}
    relabel = [{**as_gpu, "target_label": "device", "replacement": "gpu/0"}]
    targets = [*ports, server, profiled]
    prometheus = stack.enter_context(servers.prometheus(targets, speed=60, metric_relabel_configs=relabel))
    for rank, port in enumerate(ports):
        stack.enter_context(running(*child_command(distributed_and_leaking, port, str(rank))))
    stack.enter_context(running(*child_command(server_that_slows, server)))
    stack.enter_context(running(*child_command(on_the_profiler, profiled)))
    pending = servers.dashboard_queries(60)
    rules = eventually(prometheus.rules)
    pending |= {rule["query"] for rule in rules if rule["type"] == "recording"}
    # An alert's whole query is empty while all is well, so each series that it reads must exist.
    pending |= {name for rule in rules for name in re.findall(r"\b\w*:?mxnet[_:][\w:]+", rule["query"])}
    # test_gpu_jobs.py asks for those of GPUs, and test_rules.py for a drift and a leak.
    on_gpus = "mxnet_diagnosis|mxnet_memory_exhaustion_sec|mxnet_layer_device|mxnet_gpu_in_use.*== 0|gpu:mxnet:unused"
    elsewhere = re.compile(f"{on_gpus}|^mxnet_step_drift|mxnet_exporter_former_rank|^rank:mxnet:given_up")
    servers.wait_for_answers(prometheus, {query for query in pending if not elsewhere.search(query)}, 150)
    assert {rule["health"] for rule in prometheus.rules()} == {"ok"}
