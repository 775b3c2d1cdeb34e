"""`mxnet-exporter report`, on made-up files whose every figure is known."""

import fcntl
import gzip
import json
import os
import pty
import re
import sqlite3
import struct
import subprocess
import termios
from pathlib import Path

import pytest

from support import profiles
from support.processes import COMMAND, ROOT, run
from support.profiles import profiles_in, reported

pytestmark = pytest.mark.fast


def training_trace(steps, slow):
    time, events = 0, []
    for step in range(steps):
        for name, usual in (
            ("Convolution", 2000),
            ("relu", 900),
            ("Pooling", 900),
            ("_backward_Convolution", 900),
            ("sgd_update", 900),
        ):
            events.append(profiles.call(name, time, usual * slow(step, name)))
            time += usual * slow(step, name) + 5
    return profiles.trace(*events)


@pytest.mark.parametrize(
    ("slow", "words"),
    [
        (lambda step, name: 10 if name == "Pooling" and step > 40 else 1, "Pooling went from 900 µs to 9 ms (10.0x)"),
        (lambda step, name: 10 if name == "relu" and step % 20 == 19 else 1, "relu spikes now and then"),
        (lambda step, name: 500 if name == "Pooling" and not step else 1, "The first call of Pooling skews"),
        (lambda step, name: 3 if name == "Convolution" else 1, "Convolution dominates: 72%"),
    ],
)
def test_findings(slow, words):
    assert any(words in finding for finding in profiles_in(training_trace(80, slow))[0].findings)


def test_an_even_run_has_no_findings():
    assert profiles_in(training_trace(80, lambda step, name: 2 if name == "relu" else 1))[0].findings == []


def test_comparing_can_fail_a_build():
    Path("old").write_text(profiles.table([("dot", 11, 2.0), ("relu", 11, 1.0), ("tiny", 1, 0.001), ("gone", 1, 1.0)]))
    Path("new").write_text(profiles.table([("dot", 33, 3.0), ("relu", 33, 1.0), ("tiny", 1, 0.01)]))
    compare = (COMMAND, "report", "new", "--against", "old")
    changes = json.loads(run(*compare, "--format", "json").stdout)["comparisons"][0]["changes"]
    assert {change["name"]: change["ratio"] for change in changes} == pytest.approx(
        {"dot": 1.5, "relu": 1, "tiny": 10, "gone": None}
    )
    run(*compare, "--fail-over", "1.6")
    failed = run(*compare, "--fail-over", "20%", status=1)
    Path("new").write_text(profiles.table([("dot", 33, 3.0), ("relu", 33, 1.0)]).replace("99.0000", "?"))
    assert "rows missing" in run(*compare, "--fail-over", "20%", status=2).stderr
    assert failed.stdout.count("REGRESSION") == 1 and "'dot' takes 1.50x" in failed.stderr


def test_comparing_does_not_pass_a_trace_that_was_cut_before_an_operator():
    first, second = profiles.call("dot", 0, 100), profiles.call("relu", 100, 100)
    Path("old").write_text(profiles.trace(first, second))
    for events, status in ((first + second, 0), (first, 2)):
        Path("new").write_text(profiles.header() + events)
        done = run(COMMAND, "report", "new", "--against", "old", "--fail-over", "20%", status=status)
    assert "'relu' is in only one profile" in done.stderr


def test_a_cut_trace_says_so_and_the_last_memory_value_holds_to_the_end():
    events = profiles.memory(0, 100) + profiles.memory(10, 200) + profiles.call("dot", 0, 100)
    [whole], [cut] = profiles_in(profiles.trace(events)), profiles_in(profiles.header() + events)
    assert whole.memory[0].mean_bytes == 190 and not whole.warnings
    assert "no end" in cut.warnings[0]


def test_saved_reports_open_again():
    Path("trace").write_text(training_trace(3, lambda *_: 1))
    for name in ("saved.json", "saved.html"):
        run(COMMAND, "report", "trace", "-o", name)
        assert reported(name) == reported("trace")
    stored = ROOT / "tests/data/report-1.json"  # written by the first release; never regenerate it
    [was], [now] = json.loads(stored.read_text())["profiles"], reported(stored)
    assert all(old.items() <= new.items() for old, new in zip(was["operators"], now["operators"])) and now["operators"]


def test_an_nvprof_file():
    with sqlite3.connect("run.nvvp") as database:
        database.executescript("""
            CREATE TABLE StringTable (_id_, value);
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (name, deviceId, start, end);
            CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (copyKind, bytes, start, end);
            INSERT INTO StringTable VALUES (1, '_ZN5cudnn4convIfEEv');
            INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (1, 0, 0, 2000), (1, 0, 5000, 6000);
            INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (2, 64, 0, 9000);
        """)
    [profile] = profiles_in(gzip.compress(Path("run.nvvp").read_bytes()))
    assert [(kernel.calls, kernel.total_seconds) for kernel in profile.kernels] == [(2, 3e-6)]
    assert profile.copies[0].direction == "gpu_to_cpu" and "Copies dominate" in profile.findings[0]
    assert "cudnn::conv " in run(COMMAND, "report", "run.nvvp").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("missing.json",), "missing.json: cannot be read"),
        ((".",), "no trainer has spooled"),
        (("http://127.0.0.1:1",), "Is mxnet-exporter running"),
        (("table", "-o", "table"), "replace its own input"),
        (("table", "--fail-over", "2"), "--against"),
        (("table", "--symbol", "table"), "net.export()"),
    ],
)
def test_errors_have_no_traceback(arguments, words):
    Path("table").write_text(profiles.table([("dot", 1, 1)]))
    errors = run(COMMAND, "report", *arguments, status=2).stderr
    assert words in errors and "Traceback" not in errors


def test_names_cannot_steer_the_terminal():
    Path("trace").write_text(profiles.trace(profiles.call("\x1b[2Jdot", 0, 5)))
    assert "?[2Jdot" in run(COMMAND, "report", "trace").stdout


def test_a_large_trace_reads_the_same_on_several_cores():
    calls = (
        profiles.call(f"op{n % 7}", 10 * n, n % 9, n % 2) + profiles.memory(10 * n, n % 1000) for n in range(45_000)
    )
    Path("trace").write_text(text := profiles.trace(*calls))
    [from_file], [from_pipe] = reported("trace"), reported(input=text)
    assert len(text) > 32e6 and {**from_pipe, "source": "trace"} == from_file
    assert sum(row["calls"] for row in from_file["operators"]) == 45_000 and not from_file["warnings"]


def test_a_report_is_the_same_whatever_the_hash_seed():
    Path("trace").write_text(profiles.trace(*(profiles.call(f"op{n % 7}", 10 * n, 5, n % 2) for n in range(50))))
    reports = [reported("trace", env={**os.environ, "PYTHONHASHSEED": str(seed)})[0] for seed in range(6)]
    assert [device["device"] for device in reports[0]["devices"]] == ["cpu/0", "gpu/0"]
    assert reports == 6 * reports[:1]


def test_a_progress_bar_on_a_terminal_only():
    Path("trace").write_text(profiles.header() + profiles.call("dot", 0, 5) * 200_000)
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    subprocess.run([COMMAND, "report", "trace"], stdout=subprocess.DEVNULL, stderr=theirs, check=True, timeout=60)
    os.close(theirs)  # or a missing bar would leave the read waiting
    assert re.search(rb"trace: +\d+%", os.read(ours, 100_000))
    assert run(COMMAND, "report", "trace").stderr == ""
