"""Series per rank, and the rules' evaluation time on a real Prometheus with 256 ranks: fleet.py [RANKS]

One real ResNet-18 run is scraped, then replayed as every rank with its counters rising. An hour of recorded
history is loaded first, since some rules look an hour back.
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

RULES = Path(__file__).resolve().parent.parent / "prometheus" / "rules"
PORT = 19090


def real_scrape():
    import mxnet_exporter

    with mxnet_exporter.start(port=0, mode="full") as exporter:
        import workloads

        step = workloads.make("resnet18")
        for _ in range(30):
            step()
        exporter.flush()
        return urllib.request.urlopen(exporter.url + "/metrics").read().decode()


def main(ranks):
    samples = [line.rsplit(" ", 1) for line in real_scrape().splitlines() if not line.startswith("#")]
    histograms = sum("_duration_seconds_" in series for series, _ in samples)
    print(f"{len(samples)} series for each rank, {histograms} of them histograms", flush=True)
    began = time.time()

    class Rank(BaseHTTPRequestHandler):
        def do_GET(self):
            growth, rank = 1 + (time.time() - began) / 8, self.path.strip("/")
            rising = re.compile(r"_(total|count|sum|bucket)\b").search
            text = "".join(
                f"{series} {float(value) * (growth if rising(series) else 1)}\n" for series, value in samples
            )
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text.replace('rank="0"', f'rank="{rank}"').encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Rank)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    targets = [
        {
            "targets": [f"127.0.0.1:{server.server_port}"],
            "labels": {"__metrics_path__": f"/{rank}", "instance": f"pod{rank}"},
        }
        for rank in range(ranks)
    ]
    config = {
        "global": {"scrape_interval": "15s", "evaluation_interval": "15s"},
        "rule_files": [f"{RULES}/*.yml"],
        "scrape_configs": [{"job_name": "training", "static_configs": targets}],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yml").write_text(json.dumps(config))
        backfill(folder, samples, ranks, began)
        command = [
            "prometheus",
            "--config.file=config.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{PORT}",
        ]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as prometheus:
            try:
                time.sleep(90)
                report(ranks)
            finally:
                prometheus.kill()


def backfill(folder, samples, ranks, now):
    """The two recorded series that rules read an hour of."""
    operators = [
        re.search(r'operator="[^"]*"', series)[0]
        for series, _ in samples
        if re.match(r'mxnet_operator_calls_total.*"compute"', series)
    ]
    wanted = [("operator:mxnet_call_seconds:mean2m", f'{operator},kind="compute"') for operator in operators]
    with open(f"{folder}/history", "w") as file:
        for name, labels in (*wanted, ("device:mxnet_memory_peak_bytes:min10m", 'device="cpu/0"')):
            for rank in range(ranks):
                series = f'{name}{{{labels},job="training",instance="pod{rank}",rank="{rank}"}}'
                file.writelines(f"{series} 1 {int(now) - ago}\n" for ago in range(4500, 0, -15))
        file.write("# EOF\n")
    subprocess.run(
        ["promtool", "tsdb", "create-blocks-from", "openmetrics", "-q", "history", "data"], cwd=folder, check=True
    )


def report(ranks):
    def api(path):
        return json.load(urllib.request.urlopen(f"http://127.0.0.1:{PORT}/api/v1/{path}"))["data"]

    totals = []
    for _ in range(4):
        groups = api("rules")["groups"]
        assert all(rule["health"] == "ok" for group in groups for rule in group["rules"])
        totals.append(sum(group["evaluationTime"] for group in groups))
        time.sleep(15)
    assert len(api("query?query=rank:mxnet_compute:ratio_to_others2m")["result"]) == ranks
    series = api("status/tsdb")["headStats"]["numSeries"]
    print(
        f"{ranks} ranks, {series:,} series: all rules take {statistics.median(totals):.2f} s (median of 4), "
        f"{max(totals):.2f} s (longest)"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 256)
