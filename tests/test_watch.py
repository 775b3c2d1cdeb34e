"""`watch` leaves the command as it is: its arguments, streams, terminal, signals, status and interpreters."""

import ast
import os
import pty
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from support.processes import COMMAND, ROOT, eventually, need, run, running_with_children, script
from support.watching import watching

pytestmark = pytest.mark.fast
WATCH = (COMMAND, "watch", "--port", "0", "--")
COUNTING = """
    import signal, sys, time
    seen = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP):
        signal.signal(number, lambda number, _: seen.append(number))
    print("ready", sys.stdin.isatty(), flush=True)
    while not seen:
        time.sleep(0.01)
    time.sleep(1)
    print("seen", *seen, flush=True)
    sys.exit(7)
    """


def test_arguments_streams_and_status_are_the_commands_own():
    words = ["--port", "", "a b", "--", "-h", "ü"]
    program = "import sys; print(sys.argv[1:], input()); print('own', file=sys.stderr); sys.exit(3)"
    done = run(*WATCH, sys.executable, "-c", program, *words, input="typed\n", status=3)
    assert done.stdout == f"{words} typed\n" and "\nown\n" in done.stderr
    assert "ended with status 3" in done.stderr and "no process used MXNet" in done.stderr
    assert not os.listdir(os.environ["TMPDIR"])


def test_it_inherits_no_descriptor_mask_or_ignored_signal_of_ours():
    # Of the first 28 signals: the C library keeps 32 and 33 for itself.
    look = ("sh", "-c", "ls /proc/$$/fd; exec sed -nE 's/^(SigBlk|SigIgn).*(.{7})$/\\1 \\2/p' /proc/self/status")
    assert run(*WATCH, *look).stdout == run(*look).stdout
    assert run(COMMAND, "watch", "--spool", "spool", "--", *look).stdout == run(*look).stdout


def test_a_reader_sees_the_command_close_its_output():
    with watching("sh", "-c", "echo last; exec >&-; sleep 600", stdout=subprocess.PIPE) as watch:
        assert watch.stdout.read() == b"last\n" and watch.poll() is None


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV, signal.SIGINT])
def test_it_ends_by_the_signal_that_ended_the_command(number):
    assert f"by signal {int(number)} " in run(*WATCH, "sh", "-c", f"kill -{int(number)} $$", status=-number).stderr


def test_a_command_that_cannot_start():
    assert "Check the name" in run(*WATCH, "no-such-program", status=127).stderr
    assert "watch -- python ./train.py" in run(*WATCH, "./" + script("pass"), status=126).stderr
    assert "name the command" in run(*WATCH, status=2).stderr
    os.chmod(script("echo plain", "job"), 0o755)
    assert run(*WATCH, "./job").stdout == "plain\n"


def test_for_a_sidecar_it_stays_the_parent_and_passes_signals_on():
    command = COMMAND, "watch", "--spool", "spool", "--", sys.executable, script(COUNTING)
    with running_with_children(*command, stdout=subprocess.PIPE, text=True) as watch:
        assert watch.stdout.readline().startswith("ready") and len(psutil.Process(watch.pid).children()) == 2
        watch.terminate()
        assert (watch.stdout.read(), watch.wait(20)) == ("seen 15\n", 7)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_arrives_once(send, number):
    with watching(sys.executable, script(COUNTING), stdout=subprocess.PIPE, text=True) as watch:
        assert watch.stdout.readline().startswith("ready")
        send(watch.pid, number)
        assert (watch.stdout.read(), watch.wait(20)) == (f"seen {int(number)}\n", 7)


def test_ctrl_c_and_ctrl_z_in_a_shell():
    shell, terminal = pty.fork()
    if not shell:
        os.execvp("bash", ["bash", "--norc", "-i"])

    def until(word):
        text = b""
        while word not in text:
            assert select.select([terminal], [], [], 20)[0], text
            text += os.read(terminal, 1000)
        return text

    try:
        os.write(terminal, f"{' '.join(WATCH)} {sys.executable} {script(COUNTING)}\n".encode())
        until(b"ready True")
        os.write(terminal, b"\x1a")
        until(b"Stopped")
        os.write(terminal, b"fg; echo status=$?.\n")
        [watch] = psutil.Process(shell).children()
        eventually(lambda: all(one.status() != "stopped" for one in (watch, *watch.children())))
        os.write(terminal, b"\x03")
        assert b"seen 2\r\n" in until(b"status=7.")
    finally:
        os.close(terminal)
        os.kill(shell, signal.SIGKILL)
        os.waitpid(shell, 0)


def test_as_a_first_process_it_reaps_orphans_and_passes_on_sigterm():
    """A subreaper inherits orphans as a container's first process does, and needs no privilege."""
    adopt = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1); os.execv(sys.argv[1], sys.argv[1:])"
    job = "(sleep 0.3 & echo $!); trap 'exit 5' TERM; while :; do sleep 0.1; done"
    with subprocess.Popen([sys.executable, "-c", adopt, *WATCH, "sh", "-c", job], stdout=subprocess.PIPE) as watch:
        orphan = int(watch.stdout.readline())
        eventually(lambda: not psutil.pid_exists(orphan))
        watch.terminate()
        assert watch.wait(20) == 5


def test_when_it_is_killed_the_command_goes_on_and_the_next_one_tidies_up():
    with watching(
        "sh", "-c", "echo ready; read line; echo $line", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as watch:
        assert watch.stdout.readline()
        children = psutil.Process(watch.pid).children()
        watch.kill()
        time.sleep(0.3)
        assert watch.communicate(b"alive\n", timeout=20)[0] == b"alive\n"
    eventually(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    assert os.listdir(os.environ["TMPDIR"])
    run(*WATCH, "true")
    assert not os.listdir(os.environ["TMPDIR"])


@pytest.mark.parametrize("has_own", [False, True])
def test_a_python_without_mxnet_sees_no_change(has_own, monkeypatch):
    if has_own:
        script("import sys; sys.path.append('own site')", "sitecustomize.py")
        monkeypatch.setenv("PYTHONPATH", os.getcwd())
    look = "import sys; print(sys.path, sys.modules.get('sitecustomize'), [m for m in sys.modules if 'mxnet' in m])"
    alone = run(sys.executable, "-c", look).stdout
    assert run(*WATCH, sys.executable, "-c", look).stdout == alone and ("own site" in alone) == has_own


def test_the_hook_is_written_for_python_2_as_well():
    tree = ast.parse(
        Path(ROOT, "exporter/mxnet_exporter/job/site/sitecustomize.py").read_text(), feature_version=(3, 4)
    )
    assert not [node for node in ast.walk(tree) if getattr(node, "annotation", None) or getattr(node, "returns", None)]


def test_turned_off_it_becomes_the_command():
    with subprocess.Popen(
        [COMMAND, "watch", "--no-enabled", "--", need("sh"), "-c", "echo $$"], stdout=subprocess.PIPE
    ) as job:
        assert int(job.stdout.read()) == job.pid


def test_a_signal_that_only_the_witness_got_is_forgotten():
    with watching(sys.executable, script(COUNTING), stdout=subprocess.PIPE, text=True) as watch:
        assert watch.stdout.readline().startswith("ready")
        [witness] = eventually(lambda: [one for one in psutil.Process(watch.pid).children() if "witness" in one.name()])
        witness.terminate()
        eventually(lambda: "ShdPnd:\t0000000000000000" in Path(f"/proc/{witness.pid}/status").read_text())
        watch.terminate()
        assert watch.stdout.read() == "seen 15\n"


def test_the_command_gets_no_locale_that_it_did_not_have():
    assert "LC_CTYPE" not in run(*WATCH, "env", env={"PATH": os.environ["PATH"]}).stdout
