"""What releases wrote and served still reads and is served. Never regenerate the files in data/release-*.

Each spool has two ranks, each a checkpoint and later windows. In release 0.1.0's, one has a slow layer and one a slow
step. In release 0.2.0's, one counted every call and one sampled them. The scrape, the graph and the reports are what
that release made of it.
"""

import json
import lzma
import tarfile
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.processes import ROOT
from support.profiles import reported
from support.scrape import Metrics, get_json, scrape
from support.servers import sidecar

pytestmark = pytest.mark.fast
FIRST, SECOND = (ROOT / f"tests/data/release-{number}" for number in ("0.1.0", "0.2.0"))
of_each_release = pytest.mark.parametrize("release", [FIRST, SECOND], ids=["0.1", "0.2"])


@pytest.fixture
def release():
    return FIRST


def stored(name, release=FIRST):
    return lzma.decompress((release / f"{name}.xz").read_bytes()).decode()


@pytest.fixture
def spool(release):
    with tarfile.open(release / "spool.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            Path(member.name).parent.mkdir(parents=True, exist_ok=True)
            Path(member.name).write_bytes(archive.extractfile(member).read())
    return "spool"


@pytest.fixture
def served(spool):
    """As if the windows had only just been written: old ones lose their GPU readings."""
    for path in Path(spool).glob("*/*.window"):
        path.write_text(json.dumps({**json.loads(path.read_text()), "time": 4e9}))
    with sidecar(spool) as server:
        yield server.url


def assert_holds(new, old, place="report"):
    """Every key and value of `old` is in `new`, which may have more keys."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(new[key], value, f"{place}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), place
        for index, value in enumerate(old):
            assert_holds(new[index], value, f"{place}[{index}]")
    else:
        assert new == (pytest.approx(old) if isinstance(old, float) else old), place


def test_the_golden_list_has_every_name_type_and_label(served):
    lines = (ROOT / "tests/data/metrics.txt").read_text().splitlines()[1:]
    golden = {name: (kind, set(labels)) for name, kind, *labels in map(str.split, lines)}
    found = {}
    for family in text_string_to_metric_families(scrape(served).text):
        labels = {label for sample in family.samples for label in sample.labels} - {"rank", "le"}
        found[family.name + "_total" * (family.type == "counter")] = (family.type, labels)
    found["mxnet_operator_slowdown_info"][1].add("usual_shape")  # only a larger input has one
    for name in (  # that release did not measure them
        *("exporter_overhead_ratio", "step_drift_ratio", "step_part_seconds_total"),
        *("memory_exhaustion_seconds", "process_memory_headroom_bytes", "exporter_former_rank_info", "layer_flops"),
    ):
        del golden[f"mxnet_{name}"]
    assert found == golden


@of_each_release
def test_a_scrape_has_the_releases_series_and_values(served, release):
    def values(metrics):
        return {(sample.name, *sorted(sample.labels.items())): sample.value for sample in metrics.samples}

    def varies(series):
        return series[0].endswith(("_age_seconds", "_source_cpu_seconds_total", "_build_info"))

    old, new = values(Metrics(stored("scrape.txt", release))), values(scrape(served))
    steady = {series: value for series, value in old.items() if not varies(series)}
    assert len(steady) > 900
    # The windows after the checkpoint are judged anew.
    for ending, within in (
        ("_slowdown_ratio", 0.01),
        ("judged_calls_total", 0.05),
        ("slow_calls_total", 0.25),
        ("slow_seconds_total", 0.25),
    ):
        for series in [series for series in steady if series[0].endswith(ending)]:
            assert new[series] == pytest.approx(steady.pop(series), rel=within)
    assert {series: new.get(series) for series in steady} == pytest.approx(steady)


@of_each_release
def test_the_graph_is_the_releases(served, release):
    assert_holds(get_json(f"{served}/graph.json"), json.loads(stored("graph.json", release)))


def test_a_report_of_the_spool_is_the_releases(spool):
    old, new = json.loads(stored("report.json"))["profiles"], reported(spool)
    for before, now in zip(old, new):
        del before["live"]["age_seconds"]
        assert set(before.pop("warnings")) <= set(now["warnings"])
        [told], [verdict] = before["live"].pop("standing"), now["live"]["standing"]
        for key in ("ratio", "lost_seconds"):  # the windows after the checkpoint are judged anew
            assert verdict[key] == pytest.approx(told.pop(key), rel=0.25)
        assert verdict["text"].startswith(told.pop("text").partition(" to ")[0])
        assert_holds(verdict, told)
        assert now["findings"][0].startswith(verdict["text"])
        assert len(now["findings"]) == 1 <= len(before.pop("findings"))  # beside a verdict, no operator dominates
    assert_holds(new, old)


@pytest.mark.parametrize("name", ["report.json", "report.html"])
@of_each_release
def test_a_saved_report_opens_whole(name, release):
    Path(name).write_text(stored(name, release))
    old = json.loads(stored("report.json", release))["profiles"]
    for profile in old:
        del profile["live"]["age_seconds"]  # the two files were written a moment apart
    assert_holds(reported(name), old)


@pytest.mark.parametrize("release", [SECOND])
def test_a_report_of_the_second_releases_spool_is_that_releases(spool):
    old = json.loads(stored("report.json", SECOND))["profiles"]
    for profile in old:
        del profile["live"]["age_seconds"]
        profile["warnings"] = [
            text for text in profile["warnings"] if "over max_overhead" not in text
        ]  # a limit no more
    new = reported(spool)
    for before, now in zip(old, new):  # the spool is diagnosed anew, in today's words
        assert len(before.pop("findings")) == len(now["findings"])
        for was, diagnosis in zip(before["diagnoses"], now["diagnoses"]):
            if "gain_at_most" in was["evidence"]:
                assert diagnosis["share"] == pytest.approx(was.pop("share"), abs=0.02)
                del was["text"], was["advice"], was["evidence"]
    assert_holds(new, old)
