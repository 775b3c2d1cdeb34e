"""Each gets one clear line and status 2, under a memory cap of 1 GB."""

import gzip
import json
import re
import shlex
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from support.processes import COMMAND, ROOT, eventually, run, running

pytestmark = pytest.mark.fast
REPORT = ROOT / "tests/data/report-1.json"
HUGE = "9" * 400


def shell(arguments, status=2):
    done = run("bash", "-c", f"ulimit -v 1000000; exec {COMMAND} {arguments}", status=status, timeout=60)
    assert "Traceback" not in done.stderr and "\x1b" not in done.stderr + done.stdout
    return done


def refusal(arguments):
    [line] = [line for line in shell(arguments).stderr.splitlines() if not line.startswith("See ")]
    return line


@pytest.mark.parametrize("form", ["text", "json", "html"])
def test_an_output_that_is_full_or_closed(form):
    assert "No space left" in refusal(f"report {REPORT} --format {form} > /dev/full")
    assert "No space left" in refusal(f"report {REPORT} --format {form} -o /dev/full")
    assert "closed" in refusal(f"report {REPORT} --format {form} >&-")


def test_other_closed_streams():
    assert "standard input" in refusal("report - <&-")
    assert not shell("report missing 2>&-").stdout
    shell(f"report {REPORT} -o out.txt >&-", status=0)
    assert Path("out.txt").read_text()


@pytest.mark.parametrize("form", ["text", "json", "html"])
def test_a_number_that_overflows_in_a_report(form):
    Path("r.json").write_text(re.sub(r'"calls": \d+', f'"calls": {HUGE}', REPORT.read_text(), count=1))
    assert "r.json: a number" in refusal(f"report r.json --format {form}")


@pytest.mark.parametrize("number", [HUGE, "1e308", "1e999", "9" * 19])
def test_a_number_that_overflows_in_a_trace(number):
    event = '{"name": "dot", "cat": "operator", "ph": "%s", "ts": %s, "pid": 0, "tid": 1}'
    events = [event % pair for pair in (("B", 1), ("E", 5), ("B", 7), ("E", number))]
    Path("t.json").write_text('{"traceEvents": [' + ",\n".join(events) + "]}")
    done = shell("report t.json --format json", status=None)
    assert "t.json" in done.stderr if done.returncode == 2 else json.loads(done.stdout)["profiles"][0]["operators"]


def test_nested_aliases():
    lines = ["list: &a [" + "x," * 1500 + "]", "map: &b {" + "".join(f"k{n}: *a, " for n in range(1500)) + "}"]
    Path("c.yml").write_text("\n".join(lines + [f"key{n}: *b" for n in range(1500)]))
    assert re.search(r"c.yml, line \d+: over 5,000 values", refusal("run --config c.yml /dev/null"))


def test_control_characters_stay_out_of_the_terminal():
    Path("c.yml").write_text('"po\\e]0;x\\art": 1')
    name = shlex.quote("a\x1b]0;x\a\nb")
    assert "po?]0;x?rt" in refusal("run --config c.yml /dev/null")
    for arguments in (f"report {name}", f"run {name}", name, f"report --{name}"):
        assert "a?]0;x??b" in refusal(arguments)


@pytest.mark.parametrize("megabytes", [240, 300])
def test_a_small_file_that_unpacks_to_much_text(megabytes):
    Path("log.gz").write_bytes(gzip.compress("a line of a log, in caf\u00e9s\r\n".encode() * 37_000) * megabytes)
    assert "log.gz" in refusal("report log.gz")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_worker(ending):
    header = '{\n "traceEvents": [\n {"ph": "M", "args": {"name": "cpu/0"}, "pid": 0, "name": "process_name"}'
    event = ',\n    {\n        "name": "dot", "cat": "operator", "ph": "%s", "ts": 1, "pid": 0, "tid": 1\n    }'
    Path("t.json").write_text(header + (event % "B" + event % "E") * 400_000)
    with running(COMMAND, "report", "t.json", stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        workers = eventually(psutil.Process(process.pid).children)
        process.send_signal(ending)
        assert b"Traceback" not in process.stderr.read()  # it ends once the workers have closed it too
    assert eventually(lambda: all(not one.is_running() or one.status() == psutil.STATUS_ZOMBIE for one in workers))
