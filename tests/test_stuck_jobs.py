"""Real jobs that grow, hang or die under `watch`, and healthy ones that look like them. Many are recordings."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.processes import COMMAND, ROOT, eventually, run
from support.replays import first_diagnosis, last_profiles, moments
from support.scrape import scrape
from support.watching import watched, watching

CAUSES = ROOT / "tests/programs/causes"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def first_live_diagnoses(*jobs):
    """Each job is a code to wait for, a program and its arguments. Gives the diagnosis, the metrics and the log."""

    def follow(job):
        code, program, *arguments = job
        log = Path(f"{program}{arguments[0]}.log")
        with open(log, "w") as file, watching(
            sys.executable, CAUSES / f"{program}.py", *arguments, stderr=file
        ) as watch:

            def found():
                firsts = [one for profile in watch.profiles() for one in profile["diagnoses"][:1]]
                return next((one for one in firsts if one["code"] == code), None)

            return eventually(found, 130), scrape(watch.url), log.read_text()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(follow, jobs))


def named(name, code):
    diagnosis, moment = first_diagnosis(name, lambda one: one["code"] == code)
    return diagnosis, moment.metrics


@pytest.mark.fast
@pytest.mark.parametrize(
    ("name", "function", "in_stacks"),
    [("deadlock", "write_log", "in upload"), ("worker_hangs", "decode", "Worker "), ("frozen", "hold_the_gil", "")],
)
def test_a_hang_is_explained_with_stacks(name, function, in_stacks):
    diagnosis, metrics = named(name, "hang")
    evidence = diagnosis["evidence"]
    assert evidence["seconds"] < 60 and evidence["last_operators"] and diagnosis["where"].endswith(f"in {function}")
    assert metrics("diagnosis_info", code="hang", where=diagnosis["where"]) == 1
    assert in_stacks in evidence["stacks"] and "mxnet_exporter/" not in evidence["stacks"]


@pytest.mark.slow
def test_live_hangs_and_a_live_leak():
    """For what the reader must ask of the host and of the job, and for what it knows of a peer."""
    worker, peer, frozen, arrays = found = first_live_diagnoses(
        ("hang", "worker_hangs", 120),
        ("hang", "peer_stops", 150),
        ("hang", "variants", "frozen", 200),
        ("array_leak", "kept_arrays", 200),
    )
    assert all("most recent call first" in log for _, _, log in found[:3])
    assert worker[0]["where"].endswith("in decode") and frozen[0]["where"].endswith("in hold_the_gil")
    assert len(peer[0]["evidence"]["waits_for"]) == 1 and "which has finished" in peer[0]["text"]
    assert arrays[0]["where"].startswith("kept_arrays.py:") and "run out in" in arrays[2]


@pytest.mark.fast
def test_kept_arrays_are_told_from_other_memory():
    arrays, host, workers = found = [
        named(*job) for job in (("kept_arrays", "array_leak"), ("host_leak", "host_leak"), ("worker_leak", "host_leak"))
    ]
    for diagnosis, metrics in found:
        assert metrics("memory_exhaustion_seconds", memory=diagnosis["evidence"]["memory"]) > 0
    assert arrays[0]["evidence"]["shape"] == "16×3×32×32" and arrays[0]["where"].startswith("kept_arrays.py:")
    assert host[0]["evidence"]["bytes_per_second"] == pytest.approx(10e6, rel=0.25) and workers[0]["where"] == "workers"


@pytest.mark.fast
def test_skipped_updates():
    diagnosis, _ = named("no_update", "no_update")
    assert diagnosis["evidence"]["usual_passes"] == 1 and "NaN" in diagnosis["advice"]


@pytest.mark.fast
@pytest.mark.parametrize("name", ["backlog", "shape_cache"])
def test_memory_that_mxnet_holds(name):
    [profile] = last_profiles(name)
    assert (profile["diagnoses"][0]["code"], profile["diagnoses"][0]["severity"]) == (name, "warning")


@pytest.mark.fast
@pytest.mark.parametrize("name", ["healthy_cache", "healthy_pauses"])
def test_look_alikes_get_no_warning_at_any_moment(name):
    profiles = [moment.profile for moment in moments(name)]
    assert profiles[-1]["seconds"] > 44 and profiles[-1]["live"]["traced_share"] > 0
    assert not [one for profile in profiles for one in profile["diagnoses"] if one["severity"] != "info"]


@pytest.mark.fast
@pytest.mark.parametrize("name", ["then_serves", "then_attacks"])
def test_what_follows_training_is_no_fault(name):
    profiles = [moment.profile for moment in moments(name)]
    assert profiles[-1]["seconds"] > 42
    assert not {one["code"] for profile in profiles for one in profile["diagnoses"]} & {"hang", "no_update"}


def test_a_segmentation_fault_keeps_its_status_and_leaves_a_stack():
    alone = subprocess.run([sys.executable, CAUSES / "segfault.py", "0"], capture_output=True, timeout=120)
    done = watched(sys.executable, CAUSES / "segfault.py", 3, status=alone.returncode)
    crash = done.profiles[0]["diagnoses"][0]
    assert (crash["code"], crash["evidence"]["signal"]) == ("crash", 11) and crash["where"].endswith("in decode")
    text = run(COMMAND, "report", "report.json").stdout
    assert text.index("SIGSEGV") < text.index("Stacks") < text.index("in decode\n") < text.index("Summary")


@pytest.mark.parametrize("under_a_shell", [False, True])
def test_a_kill(under_a_shell):
    command = [*["sh", "-c", '"$@"; exit $?', "sh"] * under_a_shell, sys.executable, CAUSES / "killed.py", 3]
    crash = watched(*command, status=137 if under_a_shell else -9).profiles[0]["diagnoses"][0]
    assert crash["code"] == "crash" and "SIGKILL" in crash["text"]
    assert crash["evidence"]["resident_bytes"] > 50e6 and len(crash["evidence"]["last_steps"]) == 10


def test_an_exception_leaves_its_traceback_and_no_value():
    crash = watched(sys.executable, CAUSES / "variants.py", "raises", 1, status=1).profiles[0]["diagnoses"][0]
    assert crash["evidence"]["exception"] == "ValueError: the labels are out of range"
    assert crash["where"].endswith("in check") and "hunter" not in Path("report.json").read_text()


def test_a_spool_keeps_how_its_job_ended_once_a_sidecar_has_consumed_it():
    program = [sys.executable, CAUSES / "segfault.py", "3"]
    with subprocess.Popen([COMMAND, "sidecar", "--spool", "spool", "--port", "0", "--linger", "0"]) as sidecar:
        subprocess.run([COMMAND, "watch", "--spool", "spool", "--", *program], timeout=120)
        sidecar.terminate()
    assert list(Path("spool").glob("checkpoint-*"))
    [profile] = json.loads(run(COMMAND, "report", "spool", "--format", "json").stdout)["profiles"]
    assert profile["diagnoses"][0]["where"].endswith("in decode")


def test_the_scripts_own_handlers_and_faulthandler_keep_working():
    assert watched(sys.executable, CAUSES / "variants.py", "own_handler", 1).stdout.split()[-2:] == ["handled", "False"]
    done = watched(sys.executable, CAUSES / "variants.py", "own_faulthandler", 0.3, status=-11)
    assert "Timeout (0:00:06)!" in done.stderr and "Fatal Python error: Segmentation fault" in done.stderr
    assert done.profiles[0]["diagnoses"][0]["evidence"]["signal"] == 11


@pytest.mark.slow
def test_the_demo_shows_a_slow_loader_a_leak_and_a_hang():
    def demo(fault):
        return run(COMMAND, "demo", "--port", "0", "--fault", fault, "--fault-after", "5", "--seconds", "65").stdout

    with ThreadPoolExecutor(3) as pool:
        outputs = pool.map(demo, ("loader", "leak", "hang"))
    for output, function in zip(outputs, ("_read_sample", "_keep_for_later", "_write_checkpoint")):
        assert any("Caught" in line and function in line for line in output.splitlines()), output
