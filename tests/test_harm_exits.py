"""`run` is transparent, and a job ends as it would without us."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.processes import COMMAND, run, running, script
from support.profiles import reported

UNDER_EXPORTER = (COMMAND, "run", "--port", "0")
SHOW = """
    import pickle, sys
    class Own: pass
    pickle.dumps(Own())
    print(__name__, __file__, __spec__ and __spec__.name, sys.argv, sys.path[0], sorted(globals()), input())
    """
TRAIN = """
    import sys, time, workloads
    step = workloads.make("tiny_mlp")
    for _ in range(300):
        step()
        time.sleep(0.004)
    step()
    print("ready", flush=True)
    while sys.argv[1].startswith("SIG"):  # not in a step: Python drops a Ctrl-C that lands in an NDArray's __del__
        time.sleep(0.1)
    if sys.argv[1] == "exception":
        raise KeyError("mine")
    if sys.argv[1] == "status":
        sys.exit(3)
    """


def without_our_lines(text):
    return [line for line in text.splitlines() if not line.startswith("mxnet-exporter:")]


@pytest.mark.parametrize("target", [("train.py",), ("-m", "train"), ("folder",)])
def test_the_script_sees_what_python_would_show_it(target):
    os.mkdir("folder")
    script(SHOW), script(SHOW, "folder/__main__.py")
    arguments = (*target, "--port", "1", "-m", "two words", "--", "-h")
    expected = run(sys.executable, *arguments, input="typed\n").stdout
    assert "typed" in expected
    assert run(*UNDER_EXPORTER, *arguments, input="typed\n").stdout == expected


@pytest.mark.parametrize(
    "text", ["def f():\n    1 / 0\nf()", "1 +", "raise SystemExit('why')", "raise KeyboardInterrupt"]
)
def test_errors_read_as_without_us(text):
    plain, ours = (run(*command, script(text), status=None) for command in ((sys.executable,), UNDER_EXPORTER))
    assert plain.returncode and ours.returncode == plain.returncode
    assert without_our_lines(ours.stderr) == plain.stderr.splitlines()


@pytest.mark.parametrize(
    ("ending", "status"),
    [("normal", 0), ("exception", 1), ("status", 3), ("SIGINT", -signal.SIGINT), ("SIGTERM", -signal.SIGTERM)],
)
def test_endings(ending, status):
    def end(*command):
        with running(*command, script(TRAIN), ending, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert process.stdout.readline() == b"ready\n"
            if ending.startswith("SIG"):
                process.send_signal(getattr(signal, ending))
            return process.wait(60)

    assert end(*UNDER_EXPORTER) == end(sys.executable) == status
    assert os.listdir() == ["train.py"]
    scratch = Path(os.environ["TMPDIR"])
    assert not list(scratch.iterdir())
    assert end(*UNDER_EXPORTER, "--mode", "profiler") == status
    assert len(list(scratch.iterdir())) == (ending == "SIGTERM")
    run(*UNDER_EXPORTER, "--mode", "profiler", script("pass"))
    assert not list(scratch.iterdir())


def test_no_signal_handler_is_installed():
    text = "import signal, mxnet\nprint([signal.getsignal(number) for number in signal.valid_signals()])"
    assert run(*UNDER_EXPORTER, script(text)).stdout == run(sys.executable, "train.py").stdout


@pytest.mark.parametrize(
    ("ending", "state"),
    [
        ("pass", "finished"),
        ("sys.exit(0)", "finished"),
        ("1 / 0", "failed"),
        ("sys.exit(2)", "failed"),
        ("exit(1)", "failed"),
    ],
)
def test_the_report_at_exit_has_the_final_state(ending, state):
    start = "import sys, mxnet_exporter; mxnet_exporter.start(port=0, report='out/report.txt')"
    run(
        sys.executable,
        script(f"{start}\nimport mxnet as mx; mx.nd.ones(1).exp().wait_to_read()\n{ending}"),
        status=None,
    )
    report = Path("out/report.txt").read_text()
    assert f"(run, {state})" in report and "exp" in report


@pytest.mark.parametrize(("ending", "state"), [("pass", "finished"), ("1 / 0", "failed")])
def test_a_trainer_in_a_multiprocessing_child_ends_with_its_queued_work_counted(ending, state):
    text = f"""
        import multiprocessing, mxnet_exporter
        def train():
            mxnet_exporter.start(port=0, report="report.json")
            import mxnet as mx
            x = mx.nd.ones((300, 300))
            for _ in range(20): x = mx.nd.dot(x, x)
            {ending}
        multiprocessing.Process(target=train).start()
        """
    run(sys.executable, script(text))
    [profile] = reported("report.json")
    assert profile["live"]["state"] == state
    assert state == "failed" or {row["name"]: row["calls"] for row in profile["operators"]}["dot"] == 20


def test_exit_with_work_still_queued():
    text = "import mxnet as mx\nx = mx.nd.ones((100, 100))\nfor _ in range(5000): x = mx.nd.dot(x, x) * 0"
    for _ in range(3):
        assert not without_our_lines(run(*UNDER_EXPORTER, "--mode", "full", script(text)).stderr)
