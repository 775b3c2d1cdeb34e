"""Runs a whole program under `mxnet-exporter run`, and gives what the exporter had made of it by its end."""

import json
import os
import sys
from pathlib import Path

from .processes import ROOT, run, script
from .scrape import Metrics

PROGRAMS = ROOT / "tests/programs"
# The program runs as __main__, and the exporter is read once it has ended, as Prometheus would read it.
_WATCH = """
    import pathlib, runpy, sys, mxnet_exporter
    from support.scrape import flushed, get
    exporter = mxnet_exporter.start(port=0, report="report.json")
    sys.argv = sys.argv[1:]
    sys.path.insert(0, str(pathlib.Path(sys.argv[0]).parent))
    runpy.run_path(sys.argv[0], run_name="__main__")
    pathlib.Path("metrics.txt").write_text(flushed(exporter).text)
    pathlib.Path("trace.json").write_text(get(exporter.url + "/trace.json"))
    """


class Watched:
    def __init__(self, path, *arguments, python=sys.executable, **settings):
        variables = {f"MXNET_EXPORTER_{name.upper()}": str(value) for name, value in settings.items()}
        environment = {**os.environ, "OMP_NUM_THREADS": "1", **variables}
        done = run(python, script(_WATCH, "watch.py"), path, *arguments, env=environment, timeout=300)
        self.output = done.stdout
        self.log = [line for line in done.stderr.splitlines() if line.startswith("mxnet-exporter:")]
        self.metrics = Metrics(Path("metrics.txt").read_text())
        [self.profile] = json.loads(Path("report.json").read_text())["profiles"]
        assert not self.metrics("exporter_source_errors_total"), done.stderr

    @property
    def counts(self):
        """Steps and samples, by phase."""
        steps, samples = (self.metrics.by(name, "phase") for name in ("step_duration_seconds_count", "samples_total"))
        return {phase: [count, samples.get(phase)] for phase, count in steps.items()}

    @property
    def layers(self):
        return {node["layer"]: node for node in self.profile["graph"]["nodes"]}
