"""What the layout promises: no reader holds up a fold."""

import itertools
import threading

import pytest
from prometheus_client import parser as plain_parser
from prometheus_client.openmetrics import parser as openmetrics
from prometheus_client.openmetrics import parser as openmetrics_parser

from mxnet_exporter.analysis.live.run import Run
from mxnet_exporter.metrics import exposition
from mxnet_exporter.serve.service import Service
from support.scrape import Metrics
from synthetic import windows

pytestmark = pytest.mark.fast


@pytest.fixture
def folded():
    """A run with 40 histograms, and its further windows."""
    feed = windows(20, 2, 4)
    window, trace = next(feed)
    job = Run(window)
    job.fold(window, [trace])
    return job, feed


def test_a_snapshot_never_changes(folded):
    job, feed = folded
    service, snapshot = Service(lambda: [job]), job.snapshot

    def everything():
        report = service.report([snapshot])
        report.profiles[0].live.age_seconds = 0
        values = {metric.name: series for metric, series in service.gathered([snapshot]).items()}
        return repr((report, values["mxnet_operator_duration_seconds"], snapshot.timeline, snapshot.totals))

    before = everything()
    for window, trace in itertools.islice(feed, 30):
        job.fold(window, [trace])
    assert everything() == before and job.snapshot.totals.calls == 31 * snapshot.totals.calls


@pytest.mark.parametrize("path", ["/metrics", "/report.json", "/trace.json", "/graph.json"])
def test_every_route_answers_while_a_fold_is_stuck(folded, path):
    job, answers = folded[0], []
    reader = threading.Thread(target=lambda: answers.append(Service(lambda: [job]).answer("GET", path, {})))
    with job._lock:
        reader.start()
        reader.join(30)
    assert [answer.status for answer in answers] == [200]


def test_a_scrape_is_made_once_for_each_snapshot_and_in_the_format_asked_for(folded, monkeypatch):
    monkeypatch.setattr("mxnet_exporter.serve.service._SCRAPE_FRESH_SECONDS", 1000)
    job, feed = folded
    service = Service(lambda: [job])
    first = service.answer("GET", "/metrics", {})
    assert service.answer("GET", "/metrics", {}) is first and first.content_type.startswith("text/plain")
    window, trace = next(feed)
    job.fold(window, [trace])
    assert Metrics(service.answer("GET", "/metrics", {}).body.decode())("operator_calls_total") == 320
    newer = service.answer("GET", "/metrics", {}, "application/openmetrics-text; version=1.0.0")
    assert newer.content_type.startswith("application/openmetrics-text")
    assert "mxnet_operator_calls" in [
        one.name for one in openmetrics.text_string_to_metric_families(newer.body.decode())
    ]


@pytest.mark.parametrize(
    ("accept", "parser"), [("", plain_parser), ("application/openmetrics-text; version=1.0.0", openmetrics_parser)]
)
def test_our_own_writer_agrees_with_the_library(folded, monkeypatch, accept, parser):
    gathered = Service(list).gathered([folded[0].snapshot])
    gathered[exposition.DURATIONS][0][0]["operator"] = 'a "name"\\ of %d\nlines'

    def samples(job_pays):
        text = b"".join(exposition.exposition(gathered, accept, job_pays)[1]).decode()
        found = (sample for family in parser.text_string_to_metric_families(text) for sample in family.samples)
        return text, sorted((sample.name, sorted(sample.labels.items()), sample.value) for sample in found)

    monkeypatch.setattr(exposition, "MOST_HISTOGRAMS_FOR_THE_LIBRARY", 1)
    theirs, ours = samples(False), samples(True)
    assert ours[0] != theirs[0] and ours[1] == theirs[1]
