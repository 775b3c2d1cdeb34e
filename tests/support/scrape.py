"""Reads an exporter as a client would."""

import json
import urllib.request

from prometheus_client.parser import text_string_to_metric_families


def get(url, **options):
    with urllib.request.urlopen(url, timeout=20, **options) as response:
        return response.read().decode()


def get_json(url):
    return json.loads(get(url))


class Metrics:
    """Names are given less "mxnet_"."""

    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def find(self, name, /, **labels):
        return [s for s in self.samples if s.name == f"mxnet_{name}" and labels.items() <= s.labels.items()]

    def __call__(self, name, /, **labels):
        """The sum of the matching samples; None if there is none."""
        found = self.find(name, **labels)
        return sum(sample.value for sample in found) if found else None

    def by(self, name, label, /, **labels):
        return {sample.labels.get(label): sample.value for sample in self.find(name, **labels)}

    def __repr__(self):
        return repr(
            {"up": self.by("exporter_source_up", "source"), "calls": self.by("operator_calls_total", "operator")}
        )


def scrape(url):
    return Metrics(get(f"{url}/metrics"))


def flushed(exporter):
    exporter.flush()
    return scrape(exporter.url)


def metrics_of(run):
    """With no server in between."""
    from mxnet_exporter.serve.service import Service

    return Metrics(Service(lambda: [run]).answer("GET", "/metrics", {}).body.decode())
