"""Child processes, and the programs that tests need."""

import functools
import importlib
import inspect
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager, suppress
from http.client import IncompleteRead
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMAND = str(Path(sys.executable).with_name("mxnet-exporter"))
_started = []
_port_turns = itertools.count(os.getpid())


def missing(reason):
    """Skips the test, but not in CI, where a skipped test would pass unnoticed."""
    import pytest

    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(program):
    found = shutil.which(program, path=f"{ROOT / '.tools/kubernetes/bin'}{os.pathsep}{os.environ['PATH']}")
    return found or missing(f"{program} is missing: run scripts/setup-tests")


def free_port():
    """From this worker's own range. The kernel hands out ports from 32768, and multi-model-server refuses those."""
    first = 12000 + 2500 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 8)
    for turn in itertools.islice(_port_turns, 250):
        port = first + 10 * (turn % 250)  # ranks take the ports that follow
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError(f"no port is free from {first} on")


def eventually(check, seconds=20):
    """The first true result of `check`. A connection that is refused or cut off counts as false."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
        except (OSError, IncompleteRead) as error:
            result, last = None, error
        else:
            last = result
        if result:
            return result
        assert time.monotonic() < deadline, f"still {last!r} after {seconds} s{_failed_commands()}"
        time.sleep(0.05)


def _failed_commands():
    return "".join(f"\nexit status {one.returncode} of {one.args}" for one in _started if one.poll())


def run(*command, status=0, timeout=180, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options)
    assert status is None or done.returncode == status, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


@contextmanager
def running(*command, **options):
    process = subprocess.Popen(list(map(str, command)), **options)
    _started.append(process)
    try:
        yield process
    finally:
        _started.remove(process)
        process.kill()
        process.communicate()


@contextmanager
def running_with_children(*command, **options):
    """As `running`, for a command whose children must end with it."""
    with running(*command, **{"start_new_session": True, **options}) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def script(text, name="train.py"):
    Path(name).write_text(inspect.cleandoc(text) + "\n")
    return name


def copy_of_the_checkout(name):
    ignored = shutil.ignore_patterns(
        ".*", "lib", "bdist*", "*.egg-info", "__pycache__", "*.so", "recordings", "node_modules"
    )
    return Path(shutil.copytree(ROOT, name, symlinks=True, ignore=ignored)).absolute()


def child_command(function, *arguments, python=sys.executable):
    return [python, "-m", __name__, function.__module__, function.__name__, json.dumps(arguments)]


def compiled(tmp_path_factory, source, name, *flags):
    library = tmp_path_factory.mktemp("library") / name
    run(need("gcc"), "-shared", "-fPIC", *flags, "-o", library, ROOT / "tests" / source, "-ldl")
    return library


def in_child(test):
    """Runs the test's body in a new interpreter. Parameters that JSON cannot hold arrive as text."""

    @functools.wraps(test)
    def parent(**parameters):
        plain = json.loads(json.dumps(parameters, default=str))
        run(*child_command(test, *(plain[name] for name in inspect.signature(test).parameters)))

    return parent


if __name__ == "__main__":
    module, name, arguments = sys.argv[1:]
    try:
        inspect.unwrap(getattr(importlib.import_module(module), name))(*json.loads(arguments))
    except AssertionError as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        for key, value in frame.f_locals.items():
            print(f"{key} = {value!r}"[:1500], file=sys.stderr)
        raise
