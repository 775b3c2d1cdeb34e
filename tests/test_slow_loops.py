"""Slow loops against their own timers: the parts of their time, and the first diagnosis. Most are recordings."""

import json
import random
import sys

import pytest

import recordings
from support.processes import ROOT
from support.replays import first_diagnosis, last_profiles, moments
from support.watching import watched

CAUSES = ROOT / "tests/programs/causes"
SAMPLING_ERROR = 0.15  # in a short run on a noisy machine; benchmarks/causes.py gives the true figures


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def the_cause(name):
    lines = (CAUSES / f"{name}.py").read_text().splitlines()
    return f"{name}.py:{1 + next(at for at, line in enumerate(lines) if line.endswith('# the cause'))}"


def shares(profile):
    [phase] = profile["phases"]
    assert sum(phase["parts"].values()) == pytest.approx(phase["total_seconds"], rel=0.001)
    return {part: seconds / phase["total_seconds"] for part, seconds in phase["parts"].items()}


@pytest.mark.parametrize(
    "name, code, function",
    [
        ("python_metric", "python_time", "ranked_pairs"),
        ("numpy_targets", "python_time", "assign_targets"),
        ("slow_generator", "data_wait", "read_batches"),
        ("slow_iterator", "data_wait", "next"),
        ("scalar_per_element", "frequent_sync", "predictions"),
        ("tiny_operators", "dispatch_bound", "count_hits"),
        ("frequent_checkpoint", "save_time", "checkpoint"),
        ("slow_peer", "network_wait", "<module>"),
    ],
)
@pytest.mark.fast
def test_the_first_diagnosis_names_the_line_and_its_share(name, code, function):
    profile = next(one for one in last_profiles(name) if name != "slow_peer" or shares(one).get("idle", 0) < 0.5)
    first = profile["diagnoses"][0]
    assert (first["code"], first["where"]) == (code, f"{the_cause(name)} in {function}")
    assert first["share"] == pytest.approx(float(recordings.load(name).output.split()[-1]), abs=SAMPLING_ERROR)
    assert first["evidence"]["gain_at_most"] <= first["share"] and shares(profile).get("unknown", 0) < 0.05
    assert "operator_dominates" not in [one["code"] for one in profile["diagnoses"]]
    assert "DataLoader" not in first["advice"]  # none of them has one


@pytest.mark.parametrize(
    "name, code, function",
    [
        ("next", "data_wait", "batches"),
        ("queue", "data_wait", "timed"),
        ("collects", "gc_time", None),
        (
            "short_python",
            "python_time",
            "sort_values",
        ),  # in this recording, some of its calls outlast a turn of the GIL
        ("overlapped", "operator_dominates", None),  # Python that runs beside a busy engine costs nothing
    ],
)
@pytest.mark.fast
def test_parts_agree_with_the_programs_own_timers(name, code, function):
    [profile], own = last_profiles(name), json.loads(recordings.load(name).output)
    own["python"] = own.get("python", 0) + own.pop("numpy", 0)
    assert {part: shares(profile).get(part, 0) for part in own} == pytest.approx(own, abs=SAMPLING_ERROR)
    first = profile["diagnoses"][0]
    assert (first["code"], first["where"] and first["where"].split()[-1]) == (code, function)


@pytest.mark.fast
@pytest.mark.parametrize("seed", range(3))
def test_windows_that_lack_the_hosts_readings_are_counted_all_the_same(seed):
    readings, dice = recordings.load("slow_iterator").readings, random.Random(seed)
    for reading in readings[: dice.randrange(3, len(readings))]:
        reading.host = None
    *_, last = moments("slow_iterator", readings)
    assert last.profile["phases"] == last_profiles("slow_iterator")[0]["phases"]


def test_a_live_loop_has_its_slow_line_named():
    done = watched(sys.executable, CAUSES / "slow_generator.py", 5)
    first = done.profiles[0]["diagnoses"][0]
    assert (first["code"], first["where"]) == ("data_wait", f"{the_cause('slow_generator')} in read_batches")
    assert first["where"] in done.stderr


@pytest.mark.alone
def test_a_loop_that_runs_ahead_gets_its_true_step_time():
    done = watched(sys.executable, CAUSES / "never_waits.py", 1)
    [profile] = done.profiles
    [phase] = profile["phases"]
    assert 1000 * phase["total_seconds"] / phase["steps"] == pytest.approx(float(done.stdout.split()[0]), rel=0.05)
    assert shares(profile)["engine"] > 0.7 and "backlog" not in [one["code"] for one in profile["diagnoses"]]


@pytest.mark.fast
def test_too_many_threads():
    first, moment = first_diagnosis("too_many_threads", lambda one: one["code"] == "too_many_threads")
    assert first["evidence"]["threads"] >= 16 and moment.metrics("diagnosis_active", code="too_many_threads")
