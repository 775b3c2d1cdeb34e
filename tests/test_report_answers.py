"""What `report` says of comparisons, cut tables, NVIDIA's files and other programs' traces."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from mxnet_exporter.analysis.stats.history import History
from mxnet_exporter.model.report import Point
from support import profiles
from support.processes import COMMAND, ROOT, run
from support.profiles import reported

pytestmark = pytest.mark.fast
CASES = ROOT / "tests/data/reports"
OLD = [("Convolution", 100, 6.0), ("relu", 100, 1.0), ("dot", 100, 3.0), ("_zeros", 4, 0.1)]
SUMMARY = (CASES / "nvprof-summary.txt").read_text()


def comparison(*arguments, status=0):
    [found] = json.loads(run(COMMAND, "report", *arguments, "--format", "json", status=status).stdout)["comparisons"]
    return found


@pytest.mark.parametrize(
    "new, status, first",
    [
        ([*OLD, ("transpose", 300, 3.3)], 1, "transpose"),
        ([(name, 5 * calls if calls > 4 else calls, each) for name, calls, each in OLD], 0, None),  # only longer
        ([*OLD[:2], ("dot", 300, 3.0)], 1, "dot"),  # each call is as fast, and there are more
        ([*OLD[1:], ("fast_convolution", 100, 2.0)], 0, "Convolution"),
    ],
)
def test_a_comparison_goes_by_the_total_for_the_same_work(new, status, first):
    Path("old").write_text(profiles.table(OLD))
    Path("new").write_text(profiles.table(new))
    found = comparison("new", "--against", "old", "--fail-over", "20%", status=status)
    assert first in (None, found["changes"][0]["name"]) and found["regression"] == bool(status)
    assert sum(one["added_seconds"] for one in found["changes"]) == pytest.approx(
        found["new_seconds"] - found["old_seconds"]
    )


def test_two_tables_in_one_paste_are_compared():
    found = comparison(CASES / "tables-before-and-after.txt")
    assert (found["changes"][0]["name"], found["changes"][0]["ratio"]) == ("Convolution", pytest.approx(3))
    assert comparison(CASES / "tables-before-and-after.txt", "--fail-over", "2x", status=1)["regression"]


def test_a_cut_table_gets_no_verdict_either_way():
    text = run(COMMAND, "report", CASES / "table-cut.txt").stdout
    assert "Rows are missing" in text and "dominate" not in text and "stands out" not in text


def test_an_idle_gpu():
    [diagnosis] = reported(CASES / "trace-idle-gpu.json")[0]["diagnoses"]
    assert (diagnosis["code"], diagnosis["where"]) == ("gpu_idle", "gpu/0") and "15%" in diagnosis["text"]


def test_memory_by_gpu():
    memory = reported(CASES / "memory-two-gpus.csv")[0]["memory"]
    assert {one["device"]: one["peak_bytes"] for one in memory} == {"gpu/0": 8_192_000, "gpu/1": 4_096_000}


@pytest.mark.parametrize(
    "text, words",
    [
        ((CASES / "horovod-timeline.json").read_text(), "Horovod"),
        ('{"traceEvents": [{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "ts": 1, "dur": 2}]}', "PyTorch"),
        ('{"traceEvents": [{"ph": "X", "cat": "Op", "name": "MatMul", "ts": 1, "dur": 2}]}', "TensorFlow"),
        ('[{"ph": "X", "cat": "build", "name": "link", "ts": 1, "dur": 2}]', "another program"),
        ('[{"ph": "B", "name": "link", "ts": 1}]', "another program"),
    ],
)
def test_other_programs_traces_are_refused_by_name(text, words):
    Path("other.json").write_text(text)
    assert words in run(COMMAND, "report", "other.json", status=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        SUMMARY,
        "".join(f"> [12:00:0{at}] {line}\r\n" for at, line in enumerate(SUMMARY.splitlines())),
        SUMMARY.replace("Type", "").replace("GPU activities:", "").replace("API calls:", "==100== API calls:\n"),
        SUMMARY + '==100== NVTX result:\n Range "step"\n' + SUMMARY.partition("result:")[2],
    ],
    ids=["as printed", "quoted from a log", "with no Type column", "with ranges"],
)
def test_nvprofs_summary(text):
    Path("paste.txt").write_text(text)
    [profile] = reported("paste.txt")
    assert [(one["calls"], one["total_seconds"]) for one in profile["kernels"]] == [(3000, 1.5), (50_000, 0.1)]
    assert [(one["direction"], one["calls"], one["total_seconds"]) for one in profile["copies"]] == [
        ("cpu_to_gpu", 200, 0.4)
    ]
    assert not profile["incomplete"]


def test_a_cut_summary_claims_nothing():
    Path("paste.txt").write_text("\n".join(line for line in SUMMARY.splitlines() if "sgemm" not in line))
    [profile] = reported("paste.txt")
    assert profile["incomplete"] and not profile["findings"]


def test_nsight_systems_export():
    with closing(sqlite3.connect("run.sqlite")) as database:
        database.executescript("""
            CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, demangledName);
            CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end, deviceId, bytes, copyKind);
            INSERT INTO StringIds VALUES (1, 'void map<relu, float>(int)'), (2, 'void map<tanh, float>(int)');
            INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (0, 3000, 1, 1), (5000, 6000, 1, 1), (7000, 8000, 1, 2);
            INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (0, 500, 1, 4096, 2);""")
    [profile] = reported("run.sqlite")
    kernels = [(one["label"], one["device"], one["calls"], one["total_seconds"]) for one in profile["kernels"]]
    assert kernels == [("map<relu>", "gpu/1", 2, 4e-6), ("map<tanh>", "gpu/1", 1, 1e-6)]
    assert [(one["direction"], one["bytes"]) for one in profile["copies"]] == [("gpu_to_cpu", 4096)]


@pytest.mark.parametrize("seed", range(3))
def test_a_whole_runs_history_is_bounded_and_keeps_its_sums_and_peaks(seed):
    dice, history, now, steps, peak = random.Random(seed), History(), 0.0, 0.0, 0
    for _ in range(8000):
        seconds, rate, held = dice.uniform(2, 4), dice.uniform(0, 50), dice.randrange(10**9)
        now, steps, peak = now + seconds, steps + rate * seconds, max(peak, held)
        history._append(seconds, Point(now, rate, None, None, None, None, None, {"cpu/0": held}, {}))
    times = [0.0, *(point.time for point in history.points)]
    assert 150 < len(times) <= 321 and times[1] < now / 50 and times[-1] - times[-2] <= 4
    spans = zip(history.points, times, times[1:])
    assert sum(point.steps_per_second * (end - start) for point, start, end in spans) == pytest.approx(steps)
    assert max(point.memory_bytes["cpu/0"] for point in history.points) == peak
